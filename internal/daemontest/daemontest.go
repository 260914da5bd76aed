// Package daemontest runs the real daemon inside a test, on a free port and a temporary folder.
package daemontest

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/robustgd/robustgd/config"
	"github.com/robustgd/robustgd/daemon"
	"github.com/robustgd/robustgd/internal/admin"
	"github.com/robustgd/robustgd/internal/logs"
	"github.com/robustgd/robustgd/internal/store"
	"github.com/robustgd/robustgd/transport"
)

// Daemon is a daemon under test. It stops when the test ends.
type Daemon struct {
	Config *config.Config
	Log    Log

	t       testing.TB
	toml    string
	stop    func() error
	reloads chan os.Signal
}

// Start runs a config, whose listeners are moved to free ports, and returns once the daemon is ready.
func Start(t testing.TB, toml string) *Daemon {
	t.Helper()
	d := New(t, toml)
	d.Start()
	return d
}

// New prepares a daemon without starting it.
func New(t testing.TB, toml string) *Daemon {
	t.Helper()
	d := &Daemon{t: t, reloads: make(chan os.Signal), Config: &config.Config{Path: filepath.Join(t.TempDir(), "robustgd.toml")}}
	d.Configure(toml)
	t.Cleanup(func() {
		if d.Stop(); t.Failed() {
			t.Logf("the daemon's log:\n%s", d.Log.String())
		}
	})
	return d
}

// Configure replaces the config for the next start. The port and the state folder stay.
func (d *Daemon) Configure(toml string) {
	d.t.Helper()
	cfg, err := config.Parse(d.Config.Path, []byte(toml))
	if err != nil {
		d.t.Fatal(err)
	}
	if cfg.NATS.URL == "" {
		cfg.NATS.Listen = cmp.Or(d.Config.NATS.Listen, "127.0.0.1:0")
	}
	if cfg.NATS.MQTT != "" {
		cfg.NATS.MQTT = "127.0.0.1:0"
	}
	d.Config, d.toml = cfg, toml
}

// Launch starts the daemon, and returns a channel that gets nil once it is ready, or else why it ended.
func (d *Daemon) Launch() <-chan error {
	ctx, cancel := context.WithCancel(context.Background())
	outcome, ended, cfg := make(chan error, 1), make(chan error, 1), d.Config
	go func() {
		wasReady := false
		err := daemon.Run(ctx, cfg, logs.New(&d.Log, logs.JSON), daemon.Hooks{Ready: func() { wasReady = true; outcome <- nil }, Reload: d.reloads})
		if !wasReady {
			outcome <- err
			err = nil
		}
		ended <- err
	}()
	d.stop = func() error { cancel(); return <-ended }
	return outcome
}

// Start starts the daemon, on the port that it had before if it had one, and waits until it is ready.
func (d *Daemon) Start() {
	d.t.Helper()
	var err error
	// A child process that another test is starting shares every socket for a moment, so an old listener can outlast its daemon.
	Eventually(d.t, "the daemon's ports are free", func() bool {
		err = <-d.Launch()
		return err == nil || !strings.Contains(err.Error(), syscall.EADDRINUSE.Error())
	})
	if err != nil {
		d.t.Fatal(err)
	}
	if d.Config.NATS.URL == "" {
		address, _ := url.Parse(d.URL())
		cfg := *d.Config
		cfg.NATS.Listen = address.Host
		d.Config = &cfg
	}
}

// Stop stops the daemon cleanly, if it is running.
func (d *Daemon) Stop() {
	d.t.Helper()
	if stop := d.stop; stop != nil {
		d.stop = nil
		if err := stop(); err != nil {
			d.t.Error(err)
		}
	}
}

// URL returns where the embedded broker listens.
func (d *Daemon) URL() string {
	d.t.Helper()
	creds, err := store.Folder(d.Config.StateDir).Admin()
	if err != nil {
		d.t.Fatal(err)
	}
	return creds.URL
}

// Admin returns a connection with the daemon's own credential, which the caller closes.
func (d *Daemon) Admin() *admin.Conn {
	d.t.Helper()
	conn, err := admin.Dial(d.Config)
	if err != nil {
		d.t.Fatal(err)
	}
	return conn
}

// Enrol adds a user, for all models unless some are given.
func (d *Daemon) Enrol(name string, role transport.Role, models ...string) transport.Credentials {
	d.t.Helper()
	conn := d.Admin()
	defer conn.Close()
	creds, err := conn.Enrol(d.t.Context(), admin.ClientsRequest{Action: admin.Add, Name: name, Role: role, Models: models})
	if err != nil {
		d.t.Fatal(err)
	}
	return creds
}

// Status returns a model's status.
func (d *Daemon) Status(model string) admin.Status {
	d.t.Helper()
	conn := d.Admin()
	defer conn.Close()
	status, _, err := conn.Status(d.t.Context(), model)
	if err != nil {
		d.t.Fatal(err)
	}
	return status
}

// Await returns the first line of the log that has this event, waiting for it if need be.
func (d *Daemon) Await(event string) map[string]any {
	d.t.Helper()
	Eventually(d.t, "the log has "+event, func() bool { return len(d.Log.Events(event)) > 0 })
	return d.Log.Events(event)[0]
}

// Eventually fails the test unless a condition comes true, allowing for a very busy machine.
func Eventually(t testing.TB, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !condition(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("it never came true that " + what)
		}
	}
}

// Log collects a daemon's JSON lines.
type Log struct {
	mu   sync.Mutex
	text []byte
}

func (l *Log) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.text = append(l.text, p...)
	return len(p), nil
}

func (l *Log) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return string(l.text)
}

// Events returns the lines that have this event.
func (l *Log) Events(event string) (lines []map[string]any) {
	for text := range bytes.Lines([]byte(l.String())) {
		var line map[string]any
		if err := json.Unmarshal(text, &line); err != nil && bytes.HasSuffix(text, []byte("\n")) {
			panic(fmt.Sprintf("the log line %q is no JSON: %v", text, err))
		}
		if line["event"] == event {
			lines = append(lines, line)
		}
	}
	return lines
}
