package daemontest

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
)

var binary struct {
	once sync.Once
	dir  string
	err  error
}

// Binary returns the path of the real program, which it builds once. A package that calls it runs its tests by [Main].
func Binary(t testing.TB) string {
	t.Helper()
	binary.once.Do(func() {
		if binary.dir, binary.err = os.MkdirTemp("", "robustgd-test"); binary.err != nil { //nolint:usetesting // it outlives the test
			return
		}
		// Unlike go build, go run caches what it links, for the next package. Here it copies that instead of running it.
		build := exec.Command("go", "run", "-exec", "cp", "github.com/robustgd/robustgd/cmd/robustgd", binary.dir)
		if out, err := build.CombinedOutput(); err != nil {
			binary.err = fmt.Errorf("%w: %s", err, out)
		}
	})
	if binary.err != nil {
		t.Fatal(binary.err)
	}
	return filepath.Join(binary.dir, "robustgd")
}

// Main runs a package's tests, and then removes what [Binary] built. Such tests mostly wait, so more of them run at
// once than there are cores, unless -parallel says otherwise.
func Main(m *testing.M) {
	_ = flag.Set("test.parallel", "16")
	m.Run()
	_ = os.RemoveAll(binary.dir)
}

// Process is the daemon as a process of its own, for tests that kill, freeze or measure it.
type Process struct {
	*os.Process
	ended chan struct{}
	err   error
}

// Spawn starts the built binary on the daemon's config, with extra environment, and does not wait for it.
// The config's ports are used as they are written.
func (d *Daemon) Spawn(env ...string) *Process {
	d.t.Helper()
	cmd := d.command("serve")
	cmd.Stderr, cmd.Env = &d.Log, append(os.Environ(), env...)
	if err := cmd.Start(); err != nil {
		d.t.Fatal(err)
	}
	p := &Process{Process: cmd.Process, ended: make(chan struct{})}
	go func() {
		defer close(p.ended)
		p.err = cmd.Wait()
	}()
	d.t.Cleanup(func() { _ = p.End(syscall.SIGKILL) })
	return p
}

func (d *Daemon) command(args ...string) *exec.Cmd {
	d.t.Helper()
	if err := os.WriteFile(d.Config.Path, []byte(d.toml), 0o600); err != nil {
		d.t.Fatal(err)
	}
	return exec.Command(Binary(d.t), append(args, "--config", d.Config.Path)...)
}

// Command runs the built binary on the daemon's config, and returns what it printed. It must succeed.
func (d *Daemon) Command(args ...string) string {
	d.t.Helper()
	out, err := d.command(args...).CombinedOutput()
	if err != nil {
		d.t.Fatalf("%v: %s", err, out)
	}
	return string(out)
}

// Serve is Spawn, and returns once the process is ready.
func (d *Daemon) Serve(env ...string) *Process {
	d.t.Helper()
	from := len(d.Log.String())
	p := d.Spawn(env...)
	Eventually(d.t, "the daemon is ready", func() bool {
		select {
		case <-p.ended:
			d.t.Fatalf("the daemon ended: %v", p.err)
		default:
		}
		return strings.Contains(d.Log.String()[from:], `"event":"ready"`)
	})
	return p
}

// End sends a signal, and returns how the process ended.
func (p *Process) End(signal syscall.Signal) error {
	_ = p.Signal(signal) // it may have ended already
	<-p.ended
	return p.err
}

// FreeAddress returns a loopback address that nothing listens on, for a server that must come back on the same one.
// It lies below the ports that the kernel hands to outgoing connections, any of which could take it meanwhile.
func FreeAddress(t testing.TB) string {
	t.Helper()
	for range 100 {
		address := fmt.Sprint("127.0.0.1:", 10000+rand.IntN(20000))
		// Holding the UDP port of that number keeps other tests, in any process, from picking it while the server is away.
		claim, err := net.ListenPacket("udp", address)
		if err != nil {
			continue
		}
		t.Cleanup(func() { claim.Close() })
		if l, err := net.Listen("tcp", address); err == nil {
			l.Close()
			return address
		}
	}
	t.Fatal("no port is free")
	return ""
}
