package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/robustgd/robustgd/daemon"
	"github.com/robustgd/robustgd/internal/logs"
)

type serveCommand struct {
	configFlag
}

func (serveCommand) Help() string {
	return `The log goes to standard error. SIGTERM or Ctrl-C saves the state and stops. SIGHUP reloads the config and the certificate.

Examples:

	robustgd serve
	robustgd serve --config /etc/robustgd/robustgd.toml`
}

func (c serveCommand) Run(ctx context.Context) error {
	log := logs.Stderr()
	signal.Ignore(syscall.SIGPIPE) // a log reader that went away is no reason to stop training
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)

	cfg, err := c.load()
	if err == nil {
		if err = daemon.HideSecrets(cfg, log); err != nil {
			err = usageError{err}
		}
	}
	if err == nil {
		err = daemon.Run(ctx, cfg, log, daemon.Hooks{Reload: hangups, Configured: daemon.FitCollector})
	}
	if err != nil {
		log.Error(err.Error(), logs.Event("failed"))
		return loggedError{err}
	}
	return nil
}
