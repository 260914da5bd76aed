package main

import (
	"context"
	"errors"
	"io"
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/term"

	"github.com/robustgd/robustgd/config"
	"github.com/robustgd/robustgd/demo"
)

type demoCommand struct {
	Method string `default:"advgd" enum:"advgd,ra-tmm,ra-agd,gd,heavy-ball,agd,tmm" help:"The optimizer: ${enum}."`
	HTTP   string `help:"Also show the run on the daemon's page, slowly enough to watch." name:"http" placeholder:"ADDRESS"`
	jsonFlag
}

func (demoCommand) Help() string {
	return `Starts a daemon on a free port and ten clients, which train a classifier of handwritten digits. Two of them turn hostile part-way. It needs no config, and leaves no files. In a terminal it slows down, so that you can follow.

Examples:

	robustgd demo
	robustgd demo --http 127.0.0.1:9642
	robustgd demo --method ra-tmm --json`
}

func (c demoCommand) Run(ctx context.Context) error {
	// A closed pipe or terminal would otherwise end the process before it has removed its state folder.
	signal.Ignore(syscall.SIGPIPE)
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGHUP)
	defer stop()

	options := demo.Options{Method: c.Method, Out: io.Discard}
	if !c.JSON {
		options.Out, options.Terminal = os.Stdout, term.IsTerminal(int(os.Stdout.Fd())) && os.Getenv("TERM") != "dumb"
	}
	if c.HTTP != "" {
		if err := config.CheckHTTPAddress("--http", c.HTTP); err != nil {
			return usageError{err}
		}
		options.Page = demo.Page{Listen: c.HTTP, Out: os.Stdout, Stay: options.Terminal}
		if c.JSON {
			options.Page.Out = os.Stderr
		}
	}
	result, err := demo.Run(ctx, options)
	switch {
	case err != nil && ctx.Err() != nil:
		return errors.New("the demo was interrupted")
	case err == nil && c.JSON:
		return printJSON(result)
	}
	return err
}
