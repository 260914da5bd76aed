package main

import (
	"context"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	"github.com/robustgd/robustgd/daemon"
	"github.com/robustgd/robustgd/daemon/logs"
)

type serveCommand struct {
	configFlag
}

func (serveCommand) Help() string {
	return `The log goes to standard error. SIGTERM or Ctrl-C saves the state and stops.

Examples:

	robustgd serve
	robustgd serve --config /etc/robustgd/robustgd.toml`
}

func (c serveCommand) Run(ctx context.Context) error {
	log := logs.Stderr()
	// Neither a closed terminal nor a log reader that went away is a reason to stop training.
	signal.Ignore(syscall.SIGHUP, syscall.SIGPIPE)

	cfg, err := c.load()
	if err == nil {
		if os.Getenv("GOGC") == "" {
			debug.SetGCPercent(daemon.GCPercent(cfg))
		}
		err = daemon.Run(ctx, cfg, log, daemon.ShedStartup)
	}
	if err != nil {
		log.Error(err.Error(), logs.Event("failed"))
		return loggedError{err}
	}
	return nil
}
