//go:build linux

package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/pelletier/go-toml/v2"
	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"github.com/robustgd/robustgd/transport"
)

const model = "bench"

// server is a running `robustgd serve`.
type server struct {
	binary, config string
	process        *os.Process
	ready          time.Duration
	warnings       atomic.Int64
	exited         chan struct{}
	exitErr        error // set before exited closes
}

func startServer(ctx context.Context, f flags, dir string, size int) (*server, error) {
	type table = map[string]any
	s := &server{binary: f.Binary, config: filepath.Join(dir, "robustgd.toml"), exited: make(chan struct{})}
	text, err := toml.Marshal(table{
		"sync":  f.Sync,
		"nats":  table{"listen": "127.0.0.1:0", "tls": f.TLS},
		"model": table{model: table{"size": size, "clients": f.Clients, "aggregator": f.Aggregator, "optimizer": table{"step": 0.01}}},
	})
	if err != nil {
		return nil, err
	}
	if err := os.WriteFile(s.config, text, 0o600); err != nil {
		return nil, err
	}

	cmd := exec.Command(s.binary, "serve", "--config", s.config)
	log, err := cmd.StderrPipe()
	if err != nil {
		return nil, err
	}
	started := time.Now()
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	s.process = cmd.Process
	ready := make(chan time.Duration, 1)
	go func() {
		defer close(s.exited)
		var last string
		for lines := bufio.NewScanner(log); lines.Scan(); {
			var line struct {
				Event string `json:"event"`
				Level string `json:"level"`
			}
			last = lines.Text()
			switch err := json.Unmarshal(lines.Bytes(), &line); {
			case err == nil && line.Event == "ready":
				ready <- time.Since(started)
			case line.Level == "warn" || line.Level == "error":
				s.warnings.Add(1)
				fmt.Fprintln(os.Stderr, last)
			}
		}
		if err := cmd.Wait(); err != nil {
			s.exitErr = fmt.Errorf("the daemon ended with %w: %s", err, last)
		}
	}()
	select {
	case s.ready = <-ready:
		return s, nil
	case <-s.exited:
	case <-ctx.Done():
	}
	return nil, errors.Join(errors.New("the daemon did not start"), s.stop())
}

func (s *server) stop() error {
	_ = s.process.Signal(syscall.SIGTERM) // fails if it has exited, which exitErr explains
	<-s.exited
	return s.exitErr
}

// command runs a robustgd command against this daemon, and decodes what it prints.
func (s *server) command(ctx context.Context, into any, args ...string) error {
	var complaint strings.Builder
	cmd := exec.CommandContext(ctx, s.binary, append(args, "--config", s.config)...)
	cmd.Stderr = &complaint
	output, err := cmd.Output()
	if err != nil {
		return fmt.Errorf("robustgd %s: %w: %s", args[0], err, &complaint)
	}
	return json.Unmarshal(output, into)
}

func (s *server) enrol(ctx context.Context, name string) (creds transport.Credentials, err error) {
	err = s.command(ctx, &creds, "client", "add", name)
	return creds, err
}

// gradientsPerRound scales up from the clients that status lists, which in a large fleet are not all.
func (s *server) gradientsPerRound(ctx context.Context, clients int) (float64, error) {
	var status struct {
		Steps   float64 `json:"steps"`
		Clients map[string]struct {
			Accepted float64 `json:"accepted"`
		} `json:"clients"`
	}
	err := s.command(ctx, &status, "status", model, "--json")
	accepted := 0.0
	for _, c := range status.Clients {
		accepted += min(c.Accepted, status.Steps) // the last round may have closed without its step being done
	}
	return accepted / float64(len(status.Clients)) * float64(clients) / status.Steps, err
}

// usage is a reading of what the daemon has used so far, and of this program's CPU time.
type usage struct {
	at           time.Time
	cpu, ownCPU  time.Duration
	rss, peakRSS float64 // bytes
}

func (s *server) usage() (usage, error) {
	proc, err := procfs.NewProc(s.process.Pid)
	if err != nil {
		return usage{}, err
	}
	status, err := proc.NewStatus()
	// This is clock_getcpuclockid(3). The ticks in /proc are too coarse for an idle daemon.
	const schedulerClock = 2
	var cpu, own unix.Timespec
	err = errors.Join(err,
		unix.ClockGettime(^int32(s.process.Pid)<<3|schedulerClock, &cpu),
		unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &own))
	return usage{
		at: time.Now(), cpu: time.Duration(cpu.Nano()), ownCPU: time.Duration(own.Nano()),
		rss: float64(status.VmRSS), peakRSS: float64(status.VmHWM),
	}, err
}
