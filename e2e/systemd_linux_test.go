package e2e

import (
	"bufio"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/robustgd/robustgd/internal/daemontest"
	"github.com/robustgd/robustgd/internal/must"
	"github.com/robustgd/robustgd/transport"
)

const watchdogLimit = 200 * time.Millisecond

// service is the daemon with a test in the place of systemd and journald.
type service struct {
	*daemontest.Daemon
	t       *testing.T
	cmd     *exec.Cmd
	notices *net.UnixConn
	journal *bufio.Scanner
}

// startService runs two models, m and other, and returns once the daemon has said that it is ready.
func startService(t *testing.T) *service {
	const model = "size = 1\nclients = 1\noptimizer.step = 1\n"
	toml := "[nats]\nlisten = '127.0.0.1:0'\nanonymous = true\n[model.m]\n" + model + "[model.other]\n" + model
	s := &service{Daemon: daemontest.New(t, toml), t: t}
	must.OK(t, os.WriteFile(s.Config.Path, []byte(toml), 0o600))

	var err error
	socket := fmt.Sprintf("@robustgd-test-%d-%s", os.Getpid(), t.Name()) // abstract, since a path may be too long
	s.notices, err = net.ListenUnixgram("unixgram", &net.UnixAddr{Name: socket})
	must.OK(t, err)
	t.Cleanup(func() { must.OK(t, s.notices.Close()) })
	journal, stderr, err := os.Pipe()
	must.OK(t, err)
	t.Cleanup(func() { must.OK(t, journal.Close()) })
	defer stderr.Close()
	var stream syscall.Stat_t
	must.OK(t, syscall.Fstat(int(stderr.Fd()), &stream))

	s.cmd = exec.CommandContext(t.Context(), daemontest.Binary(t), "serve", "--config", s.Config.Path)
	s.cmd.Stderr, s.journal = stderr, bufio.NewScanner(journal)
	s.cmd.Env = append(os.Environ(), "NOTIFY_SOCKET="+socket,
		fmt.Sprintf("JOURNAL_STREAM=%d:%d", stream.Dev, stream.Ino), fmt.Sprint("WATCHDOG_USEC=", watchdogLimit.Microseconds()))
	must.OK(t, s.cmd.Start())
	t.Cleanup(func() { _ = s.cmd.Wait() }) // the test's context has killed it, unless it had ended
	must.OK(t, journal.SetReadDeadline(time.Now().Add(time.Minute)))
	s.await("READY=1")
	return s
}

// hears reports whether the daemon sends this notice within a time.
func (s *service) hears(notice string, within time.Duration) bool {
	must.OK(s.t, s.notices.SetReadDeadline(time.Now().Add(within)))
	for datagram := make([]byte, 4096); ; {
		n, err := s.notices.Read(datagram)
		if errors.Is(err, os.ErrDeadlineExceeded) {
			return false
		}
		must.OK(s.t, err)
		if slices.Contains(strings.Split(string(datagram[:n]), "\n"), notice) {
			return true
		}
	}
}

func (s *service) await(notice string) {
	s.t.Helper()
	if !s.hears(notice, time.Minute) {
		s.t.Fatal("systemd never got " + notice)
	}
}

// logs reads on to an event's line, which must be a JSON object after that priority.
func (s *service) logs(event string, priority int) {
	s.t.Helper()
	for s.journal.Scan() {
		if line := s.journal.Text(); strings.Contains(line, `"event":"`+event+`"`) {
			if !strings.HasPrefix(line, fmt.Sprintf("<%d>{", priority)) {
				s.t.Fatalf("want priority %d: %s", priority, line)
			}
			return
		}
	}
	s.t.Fatalf("the journal never got %s: %v", event, s.journal.Err())
}

func TestSystemdHearsOfStartReloadTroubleAndStop(t *testing.T) {
	t.Parallel()
	s := startService(t)
	p := dial(t, s.Daemon) // ready means that clients can take part
	s.logs("ready", 6)
	for range 3 {
		s.await("WATCHDOG=1")
	}

	must.OK(t, s.cmd.Process.Signal(syscall.SIGHUP))
	s.await("RELOADING=1")
	s.await("READY=1")

	for range 20 {
		p.Say("m.grad.a", "[1, 2]")
	}
	s.logs("client_suspect", 4)

	slots := s.slots()
	for _, slot := range slots {
		must.OK(t, errors.Join(os.RemoveAll(slot), os.Mkdir(slot, 0o700)))
	}
	p.Say("m.grad.b", "[1]")
	s.logs("state_write_failed", 3)
	for _, slot := range slots {
		must.OK(t, os.Remove(slot))
	}

	must.OK(t, s.cmd.Process.Signal(syscall.SIGTERM))
	s.await("STOPPING=1")
	s.logs("stopped", 6)
	must.OK(t, s.cmd.Wait())
}

func TestTheWatchdogStarvesWhileOneModelIsStuck(t *testing.T) {
	t.Parallel()
	s := startService(t)
	p := dial(t, s.Daemon)
	s.await("WATCHDOG=1")

	// Opening a pipe that nobody reads blocks, as a write to a dead disk does. Here that is the write of an alert.
	must.OK(t, syscall.Mkfifo(filepath.Join(s.Config.StateDir, "models", "m", "alerts.jsonl"), 0o600))
	for range 20 {
		must.OK(t, p.Publish(transport.Grad.ClientSubject("m", "a"), []byte("[1, 2]")))
	}
	daemontest.Eventually(t, "the pings stop", func() bool { return !s.hears("WATCHDOG=1", 5*watchdogLimit) })

	// So it is not that the whole daemon has died.
	params := p.Watch("other.params")
	p.Say("other.grad.a", "[1]")
	if round := p.NextFrame(params).Round; round != 1 {
		t.Fatalf("the other model published round %d", round)
	}
}

// slots returns the files in which m is saved.
func (s *service) slots() (paths []string) {
	for i := range 3 {
		paths = append(paths, filepath.Join(s.Config.StateDir, "models", "m", fmt.Sprint("slot-", i)))
	}
	return paths
}
