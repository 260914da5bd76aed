package recovery

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/robustgd/robustgd/internal/daemontest"
	"github.com/robustgd/robustgd/internal/jsonx"
	"github.com/robustgd/robustgd/internal/must"
	"github.com/robustgd/robustgd/internal/testneed"
	"github.com/robustgd/robustgd/transport"
)

// site is a running client program.
type site struct {
	t        *testing.T
	commands io.Writer
	lines    chan string // closed when the program ends
	log      daemontest.Log
}

func python(args ...string) *exec.Cmd {
	cmd := exec.Command("python3", args...)
	cmd.Env = append(os.Environ(), "PYTHONPATH=../../python/src", "OPENBLAS_NUM_THREADS=1")
	return cmd
}

var pythonWorks = sync.OnceValue(func() error { return python("-c", "import robustgd").Run() })

func needPython(t *testing.T) {
	t.Helper()
	if err := pythonWorks(); err != nil {
		testneed.Missing(t, fmt.Errorf("python3 cannot import the client, which needs numpy: %w", err))
	}
}

func writeCredentials(t *testing.T, creds transport.Credentials) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "credentials.json")
	must.OK(t, os.WriteFile(path, jsonx.Marshal(creds), 0o600))
	return path
}

// startSite runs a site in a language, with extra environment, until the test ends.
func startSite(t *testing.T, language string, creds transport.Credentials, env ...string) *site {
	t.Helper()
	cmd := python("testdata/python_site.py")
	if language == "go" {
		cmd = exec.Command(os.Args[0])
		cmd.Env = append(os.Environ(), goSiteVariable+"=1", "GORACE=atexit_sleep_ms=0")
	}
	s := &site{t: t, lines: make(chan string, 16)}
	cmd.Args, cmd.Env, cmd.Stderr = append(cmd.Args, writeCredentials(t, creds)), append(cmd.Env, env...), &s.log
	var err error
	s.commands, err = cmd.StdinPipe()
	must.OK(t, err)
	output, err := cmd.StdoutPipe()
	must.OK(t, err)
	must.OK(t, cmd.Start())
	go func() {
		defer close(s.lines)
		for lines := bufio.NewScanner(output); lines.Scan(); {
			s.lines <- lines.Text()
		}
		_ = cmd.Wait() // the site has printed its error
	}()
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		for range s.lines { //nolint:revive // wait for the end
		}
		if log := s.log.String(); t.Failed() || strings.Contains(log, "DATA RACE") {
			t.Errorf("the log of %s:\n%s", creds.User, log)
		}
	})
	return s
}

func (s *site) say(commands ...string) { fmt.Fprintln(s.commands, strings.Join(commands, "\n")) }

// line returns what the site prints next, or "" if it has ended.
func (s *site) line() string {
	s.t.Helper()
	select {
	case line := <-s.lines:
		return line
	case <-time.After(time.Minute):
		s.t.Fatal("the site is silent")
		return ""
	}
}

func (s *site) expect(words ...any) {
	s.t.Helper()
	if got, want := s.line(), strings.TrimSpace(fmt.Sprintln(words...)); got != want {
		s.t.Fatalf("the site prints %q, want %q", got, want)
	}
}

// send answers the round, and stays in it.
func (s *site) send(gradient string) {
	s.t.Helper()
	s.say(gradient)
	s.expect("sent")
}

// answer answers the round, and goes on.
func (s *site) answer(gradient string) {
	s.t.Helper()
	s.send(gradient)
	s.say("next")
}

func (s *site) expectError(text string) {
	s.t.Helper()
	if line := s.line(); !strings.HasPrefix(line, "error") || !strings.Contains(line, text) {
		s.t.Fatalf("the site prints %q, want an error with %q", line, text)
	}
}

func (s *site) awaitLog(text string) {
	s.t.Helper()
	daemontest.Eventually(s.t, "the site logs "+text, func() bool { return strings.Contains(s.log.String(), text) })
}

// keepAnswering answers every round in the background, after computing for a while.
func (s *site) keepAnswering(computing time.Duration) {
	go func() {
		for line := range s.lines {
			if strings.HasPrefix(line, "round") {
				time.Sleep(computing)
				s.say("noise", "next")
			} else if line != "sent" {
				fmt.Fprintln(&s.log, line)
			}
		}
	}()
}
