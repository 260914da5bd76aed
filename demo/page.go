package demo

import (
	"context"
	"fmt"
	"io"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/robustgd/robustgd/config"
	"github.com/robustgd/robustgd/internal/admin"
	"github.com/robustgd/robustgd/internal/logs"
	"github.com/robustgd/robustgd/transport"
)

// pagePace holds each round back, so that there is time to open the page before the attack.
const pagePace = 120 * time.Millisecond

// Page shows the run on the daemon's page too.
type Page struct {
	Listen string    // "" for no page
	Out    io.Writer // is told how to open it
	Stay   bool      // go on serving it after the run, until the context ends
}

// daemonLog returns a logger for the daemon, and a function that finds the page's address in it once the daemon is ready.
func daemonLog() (*zap.Logger, func() string) {
	core, lines := observer.New(zap.InfoLevel)
	return zap.New(core), func() string {
		address, _ := lines.FilterField(logs.Event("ready")).All()[0].ContextMap()["http"].(string)
		return address
	}
}

func (p Page) announce(ctx context.Context, cfg *config.Config, address string) error {
	fmt.Fprintf(p.Out, "Watch at %s/#%s\n", address, defended)
	if cfg.HTTP.Public {
		operator, err := admin.Dial(cfg)
		if err != nil {
			return err
		}
		defer operator.Close()
		login, err := operator.Enrol(ctx, admin.ClientsRequest{Action: admin.Add, Name: "demo", Role: transport.RoleMonitor})
		if err != nil {
			return err
		}
		fmt.Fprintf(p.Out, "The browser will not know its certificate. Log in as %s, with the password\n%s\n", login.User, login.Password)
	}
	fmt.Fprintln(p.Out)
	return nil
}

// compareOnPage is compare for someone who watches the page at address.
func compareOnPage(ctx context.Context, cfg *config.Config, f *fleet, o Options, address string) (Result, error) {
	if err := o.Page.announce(ctx, cfg, address); err != nil {
		return Result{}, err
	}
	result, err := compare(ctx, cfg, f, o)
	if err == nil && o.Page.Stay {
		fmt.Fprintln(o.Page.Out, "\nThe page has all three runs, and stays up until you press Ctrl-C.")
		<-ctx.Done()
	}
	return result, err
}
