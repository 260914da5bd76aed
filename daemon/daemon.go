// Package daemon joins the library, the transport and the config into the running service.
package daemon

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/robustgd/robustgd/config"
	"github.com/robustgd/robustgd/daemon/internal/access"
	"github.com/robustgd/robustgd/daemon/internal/natsbus"
	"github.com/robustgd/robustgd/internal/logs"
)

// Hooks tie a daemon to the program around it. Each may be nil.
type Hooks struct {
	Ready      func()               // called once clients can take part
	Reload     <-chan os.Signal     // each one has the config read again
	Configured func(*config.Config) // called with each config before it comes into force
}

// daemon is what the handlers share.
type daemon struct {
	cfg         atomic.Pointer[config.Config] // in force
	configuring sync.Mutex                    // held by a reload or a reset
	hooks       Hooks
	log         *zap.Logger
	noise       *zap.Logger // for trouble that can repeat without end

	// The deployment, which is picked at the start.
	leadership leadership
	server     access.Server
	link       *natsbus.Link
	site       site

	models    models
	downloads natsbus.Downloads
	helpers   sync.WaitGroup
	fail      context.CancelCauseFunc // stops the daemon
	begun     atomic.Bool             // the models have their jobs
}

// Run serves a config until ctx ends, and then stops cleanly.
func Run(ctx context.Context, cfg *config.Config, log *zap.Logger, hooks Hooks) (err error) {
	serving, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	d := &daemon{hooks: hooks, log: log, noise: logs.Throttled(log), fail: fail}
	if err := d.checkMemory(cfg); err != nil {
		return err
	}
	d.configure(cfg)

	if d.leadership, err = d.pickLeadership(cfg); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, d.leadership.close()) }()
	if d.server, err = access.Start(cfg, log); err != nil {
		return err
	}
	defer d.server.Stop()
	if d.site, err = d.listenHTTP(); err != nil {
		return err
	}
	defer d.site.Close()
	if d.link, err = natsbus.Connect(serving, d.server, d, d.noise, fail); err != nil {
		return err
	}
	defer d.link.Close()
	if connected, _ := d.link.State(); !connected { // subscribing takes long while a server is silent
		notifyStatus(waitingForNATS)
	}

	d.helpers.Go(func() { d.feedWatchdog(serving) })
	d.helpers.Go(func() { d.site.Serve(serving) })
	if err := d.begin(serving); err != nil {
		fail(err)
	} else {
		d.helpers.Go(func() { d.watchLink(serving) })
		d.serve(serving)
	}

	notifyStopping()
	d.link.StopIntake(natsbus.WholeDaemon)
	d.downloads.DropAll()
	err = d.models.stopAll()
	d.helpers.Wait()
	if ctx.Err() == nil {
		return errors.Join(context.Cause(serving), err)
	}
	d.log.Info("stopped", logs.Event("stopped"))
	return err
}

func (d *daemon) configure(cfg *config.Config) {
	if d.hooks.Configured != nil {
		d.hooks.Configured(cfg)
	}
	d.cfg.Store(cfg)
}

// begin starts the models, and lets messages in.
func (d *daemon) begin(ctx context.Context) error {
	if err := d.leadership.begin(ctx); err != nil {
		return err
	}
	if err := errors.Join(
		d.link.ListenShared(),
		d.link.MakeRoom(natsbus.WholeDaemon, d.cfg.Load().Models...), d.serveOperators(),
	); err != nil {
		return fmt.Errorf("subscribing: %w", err)
	}
	d.begun.Store(true)
	return nil
}

// serve keeps the models up to date until ctx ends.
func (d *daemon) serve(ctx context.Context) {
	d.refreshAll()
	for hourly := time.Tick(time.Hour); ctx.Err() == nil; {
		select {
		case <-ctx.Done():
		case <-d.hooks.Reload:
			d.reload()
		case <-hourly: // the certificate is getting older
			d.refreshAll()
		}
	}
}
