package e2e

import (
	"bufio"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/eclipse/paho.mqtt.golang/packets"

	"github.com/robustgd/robustgd/daemon"
	"github.com/robustgd/robustgd/internal/admin"
	"github.com/robustgd/robustgd/internal/daemontest"
	"github.com/robustgd/robustgd/internal/must"
	"github.com/robustgd/robustgd/transport"
)

// subscribeAndStop opens a connection that takes the parameters, and never reads them.
func subscribeAndStop(t *testing.T, url string) {
	scheme, address, _ := strings.Cut(url, "://")
	conn, err := net.Dial("tcp", address)
	must.OK(t, err)
	t.Cleanup(func() { conn.Close() })
	must.OK(t, conn.(*net.TCPConn).SetReadBuffer(4096))
	in := bufio.NewReader(conn)
	if scheme == "nats" {
		fmt.Fprint(conn, "CONNECT {\"verbose\":false}\r\nSUB robustgd.m.params 1\r\nPING\r\n")
		for line := ""; line != "PONG\r\n"; must.OK(t, err) {
			line, err = in.ReadString('\n')
		}
		return
	}
	for _, p := range []packets.ControlPacket{
		&packets.ConnectPacket{FixedHeader: packets.FixedHeader{MessageType: packets.Connect}, ProtocolName: "MQTT", ProtocolVersion: 4, CleanSession: true},
		&packets.SubscribePacket{FixedHeader: packets.FixedHeader{MessageType: packets.Subscribe, Qos: 1}, MessageID: 1, Topics: []string{"robustgd/m/params"}, Qoss: []byte{0}},
	} {
		must.OK(t, p.Write(conn))
		_, err := packets.ReadPacket(in)
		must.OK(t, err)
	}
}

func checkMemory(t *testing.T, d *daemontest.Daemon, p *daemontest.Process) {
	_, most := daemon.Memory(d.Config)
	peak := int64(measure(t, p).peakRSS)
	if t.Logf("%d MB at the peak, where check says %d", peak/1e6, most/1e6); peak > most {
		t.Fail()
	}
}

func TestSubscribersThatStopReadingHoldUpNeitherMemoryNorAStop(t *testing.T) {
	t.Parallel()
	const size, rounds = 60_000, 120
	for _, listener := range []string{"url", "mqtt"} {
		t.Run(listener, func(t *testing.T) {
			t.Parallel()
			d := prepare(t, fmt.Sprintf("anonymous = true\nmqtt = '%s'", daemontest.FreeAddress(t)), fmt.Sprintf("size = %d\nclients = 1\noptimizer.step = 0.01", size))
			process := d.Serve()
			for range 40 {
				subscribeAndStop(t, d.Await("ready")[listener].(string))
			}
			p := dial(t, d)
			params := p.Watch("m.params")
			for round := range uint64(rounds) {
				must.OK(t, send(p, "c", round, slices.Repeat([]float32{1}, size)))
				p.AwaitRound(params, round+1)
			}
			checkMemory(t, d, process)
			if !p.IsConnected() || p.Stats().Reconnects > 0 || len(d.Log.Events("slow_consumer")) == 0 {
				t.Error("the client that reads was cut, or the others were not")
			}
			began := time.Now()
			must.OK(t, process.End(syscall.SIGTERM))
			// The write deadline, which a stop used to wait for, is three times this.
			if t.Log("stopped in", time.Since(began)); time.Since(began) > 10*time.Second {
				t.Fail()
			}
		})
	}
}

func TestClientsThatAskAndNeverReadStayWithinTheMemory(t *testing.T) {
	t.Parallel()
	d := prepare(t, "anonymous = true", "size = 65536\nclients = 1\noptimizer.step = 0.01")
	process := d.Serve()
	const clients, requests = 40, 64
	for i := range clients {
		conn, err := net.Dial("tcp", strings.TrimPrefix(d.URL(), "nats://"))
		must.OK(t, err)
		defer conn.Close()
		fmt.Fprintf(conn, "CONNECT {\"verbose\":false}\r\nSUB robustgd.m.reply.c%d 1\r\n", i)
		fmt.Fprint(conn, strings.Repeat(fmt.Sprintf("PUB robustgd.m.get.c%d 0\r\n\r\n", i), requests), fmt.Sprintf("PUB robustgd.m.grad.c%d 1\r\n?\r\n", i))
	}
	daemontest.Eventually(t, "each client's last message is handled", func() bool {
		handled := 0
		for _, c := range d.Status("m").Clients {
			handled += min(len(c.Refused), 1)
		}
		return handled == clients
	})
	checkMemory(t, d, process)
}

func TestExportsTakeTurns(t *testing.T) {
	t.Parallel()
	d := prepare(t, "", "size = 2_000_000\nclients = 1\noptimizer.step = 1")
	process := d.Serve()
	var exporting sync.WaitGroup
	for range 6 {
		conn := d.Admin()
		defer conn.Close()
		exporting.Go(func() {
			if snapshot, err := conn.Export(t.Context(), "m"); err != nil || snapshot.Layout.Size() != 2_000_000 {
				t.Error(err)
			}
		})
	}
	exporting.Wait()
	checkMemory(t, d, process)
}

func TestACommandEndsWithTheDaemon(t *testing.T) {
	t.Parallel()
	d := prepare(t, "", "size = 1\nclients = 1\noptimizer.step = 1")
	process := d.Serve()
	conn := d.Admin()
	defer conn.Close()
	must.OK(t, process.Signal(syscall.SIGSTOP))
	defer time.AfterFunc(100*time.Millisecond, func() { _ = process.Kill() }).Stop()
	if _, err := conn.Control(t.Context(), "m", admin.ControlRequest{Action: admin.Pause}); err == nil || !strings.Contains(err.Error(), "went away") {
		t.Fatal(err)
	}
}

func TestAConfigBeyondTheMemoryIsRefused(t *testing.T) {
	t.Parallel()
	const small, huge = "size = 1\nclients = 1\noptimizer.step = 1\n", "[model.huge]\nsize = 268_435_456\nclients = 4096\noptimizer.step = 1\n"
	d := prepare(t, "", small)
	process := d.Serve()
	config, err := os.ReadFile(d.Config.Path)
	must.OK(t, err)
	must.OK(t, os.WriteFile(d.Config.Path, append(config, huge...), 0o600))
	must.OK(t, process.Signal(syscall.SIGHUP))
	if message := d.Await("reload_failed")["msg"].(string); !strings.Contains(message, "MB of memory, and") {
		t.Error(message)
	}
	checkMemory(t, d, process)
	must.OK(t, process.End(syscall.SIGTERM))
	for _, command := range []string{"check", "serve"} {
		if out, err := exec.Command(daemontest.Binary(t), command, "--config", d.Config.Path).CombinedOutput(); err == nil || !strings.Contains(string(out), "MB of memory, and") {
			t.Errorf("%s: %v: %s", command, err, out)
		}
	}
}

// The cgroup is a folder of the test's own, which only the command sees in place of the kernel's.
func TestAConfigBeyondTheCgroupIsRefused(t *testing.T) {
	t.Parallel()
	membership, err := os.ReadFile("/proc/self/cgroup")
	must.OK(t, err)
	cgroups := t.TempDir()
	for line := range strings.Lines("::\n" + string(membership)) {
		for _, mount := range []string{"", "unified", "memory"} {
			folder := filepath.Join(cgroups, mount, strings.SplitN(strings.TrimSpace(line), ":", 3)[2])
			must.OK(t, os.MkdirAll(folder, 0o700))
			for name, text := range map[string]string{"memory.max": "200000000\n", "memory.limit_in_bytes": "200000000\n", "memory.stat": ""} {
				must.OK(t, os.WriteFile(filepath.Join(folder, name), []byte(text), 0o600))
			}
		}
	}
	inCgroup := func(command ...string) ([]byte, error) {
		args := []string{"--map-root-user", "--mount", "sh", "-c", `mount --bind "$0" /sys/fs/cgroup && exec "$@"`, cgroups}
		return exec.CommandContext(t.Context(), "unshare", append(args, command...)...).CombinedOutput()
	}
	if out, err := inCgroup("grep", "-q", " /sys/fs/cgroup", "/proc/self/mountinfo"); err != nil {
		t.Skipf("this needs a mount namespace: %v: %s", err, out)
	}
	fits, beyond := prepare(t, "", "size = 1\nclients = 1\noptimizer.step = 1"), prepare(t, "", "size = 5_000_000\nclients = 10\noptimizer.step = 1")
	fits.Command("check")
	beyond.Command("check") // the machine has room for both
	if out, err := inCgroup(daemontest.Binary(t), "check", "--config", fits.Config.Path); err != nil {
		t.Errorf("%v: %s", err, out)
	}
	for _, command := range []string{"check", "serve"} {
		if out, err := inCgroup(daemontest.Binary(t), command, "--config", beyond.Config.Path); err == nil || !strings.Contains(string(out), "the container's) is 200 MB") {
			t.Fatalf("%s: %v: %s", command, err, out)
		}
	}
}

func TestAHistoryThatCannotBeWrittenIsReported(t *testing.T) {
	t.Parallel()
	d := daemontest.Start(t, "[model.m]\nsize = 1\nclients = 1\noptimizer.step = 1")
	history := filepath.Join(d.Config.StateDir, "models", "m", "alerts.jsonl")
	must.OK(t, os.Mkdir(history, 0o700))
	conn := d.Admin()
	defer conn.Close()
	_, err := conn.Control(t.Context(), "m", admin.ControlRequest{Action: admin.Pause})
	must.OK(t, err)
	d.Await("history_write_failed")
	if s := d.Status("m"); s.State != transport.StatePaused || !strings.Contains(s.WriteError, "alert history") {
		t.Fatalf("%s, with the write error %q", s.State, s.WriteError)
	}
	must.OK(t, os.Remove(history))
	daemontest.Eventually(t, "the history is written", func() bool { return d.Status("m").WriteError == "" })
	if kept, err := os.ReadFile(history); !strings.Contains(string(kept), "training_paused") {
		t.Fatalf("%v: %s", err, kept)
	}
}
