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
	"golang.org/x/time/rate"

	"github.com/robustgd/robustgd/config"
	"github.com/robustgd/robustgd/daemon/trainer"
	"github.com/robustgd/robustgd/internal/cluster"
	"github.com/robustgd/robustgd/internal/logs"
	"github.com/robustgd/robustgd/internal/store"
	"github.com/robustgd/robustgd/transport"
)

// Hooks tie a daemon to the program around it. Each may be nil.
type Hooks struct {
	Ready  func()           // called once clients can take part
	Reload <-chan os.Signal // each one has the config read again
}

// daemon is what the handlers share.
type daemon struct {
	cfg       atomic.Pointer[config.Config] // in force
	hooks     Hooks
	log       *zap.Logger
	noise     *zap.Logger   // for trouble that can repeat without end
	strays    *rate.Limiter // for the answers that no trainer's allowance covers
	store     store.Store
	models    models
	link      *link
	access    *access // nil with an existing NATS server, whose users are its own business
	downloads downloads
	site      *site
	begun     atomic.Bool // the models have their jobs

	// These are nil unless the store is JetStream.
	stream *cluster.Stream
	member *cluster.Member

	leadFailures atomic.Uint64
}

// Run serves a config until ctx ends, and then stops cleanly.
func Run(ctx context.Context, cfg *config.Config, log *zap.Logger, hooks Hooks) (err error) {
	d := &daemon{hooks: hooks, log: log, noise: logs.Throttled(log), strays: rate.NewLimiter(1000, 1000)}
	d.cfg.Store(cfg)
	var loaded []*trainer.Trainer
	if !cfg.JetStream {
		folder := store.Folder(cfg.StateDir)
		unlock, lockErr := folder.Lock()
		if lockErr != nil {
			return lockErr
		}
		defer func() { err = errors.Join(err, unlock()) }()
		if d.store, err = folder, folder.CheckWhole(); err == nil {
			loaded, err = d.load(cfg, cfg.Models)
		}
		if err != nil {
			return err
		}
	}

	if cfg.NATS.URL == "" {
		if d.access, err = startBroker(&d.cfg, log); err != nil {
			return err
		}
		defer d.access.broker.Stop()
	}
	if d.site, err = d.listenHTTP(); err != nil {
		return err
	}
	defer d.site.close()
	serving, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	if d.link, err = d.connect(fail); err != nil {
		return err
	}
	defer d.link.close()
	if cfg.JetStream {
		d.useJetStream()
	}

	var helpers sync.WaitGroup
	helpers.Go(func() { d.feedWatchdog(serving) })
	helpers.Go(func() { d.site.serve(serving) })
	if d.member != nil {
		helpers.Go(func() { fail(d.member.Run(serving)) })
	}
	if err := d.begin(serving, loaded); err != nil {
		fail(err)
	} else {
		helpers.Go(func() { d.watchLink(serving) })
		d.serve(serving)
	}

	notifyStopping()
	d.link.stopIntake(wholeDaemon)
	d.downloads.dropAll()
	err = d.models.stopAll()
	helpers.Wait()
	if ctx.Err() == nil {
		return errors.Join(context.Cause(serving), err)
	}
	d.log.Info("stopped", logs.Event("stopped"))
	return err
}

// begin starts the models, which are loaded already unless they are in JetStream, and lets messages in.
func (d *daemon) begin(ctx context.Context, loaded []*trainer.Trainer) (err error) {
	if d.member != nil {
		if loaded, err = d.join(ctx); err != nil {
			return err
		}
	}
	if err := d.start(loaded); err != nil {
		return err
	}
	if err := errors.Join(d.subscribeClients(), d.subscribeOperators()); err != nil {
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

// watchLink publishes the open rounds each time that the link comes up, and says so, until ctx ends.
func (d *daemon) watchLink(ctx context.Context) {
	var reconnects uint64
	for wasUp, first, ready := false, true, d.hooks.Ready; ; first = false {
		before := reconnects
		reconnects = d.Link().Reconnects
		up := d.link.up()
		if up && (!wasUp || reconnects != before) {
			for _, t := range d.models.running() {
				t.Publish()
			}
			_ = d.link.Flush() // a link that is down again comes round here again
		}
		switch {
		case up && !wasUp:
			d.log.Info("ready on "+d.url(), logs.Event("ready"), zap.String("url", d.url()), d.mqttField(), d.site.field(),
				zap.Strings("models", d.cfg.Load().ModelNames()), zap.String("version", Version()))
			notifyStatus("ready on " + d.url())
			if ready != nil {
				ready()
				ready = nil
			}
		case !up && (wasUp || first):
			d.log.Warn("not ready: there is no connection to the NATS server; trying until there is", logs.Event("not_ready"))
			notifyStatus("not ready: waiting for the NATS server")
		}
		wasUp = up

		select {
		case <-ctx.Done():
			return
		case <-d.link.changed:
		}
	}
}

// url returns where clients find the broker. It holds no password.
func (d *daemon) url() string {
	if d.access != nil {
		return d.access.local().URL
	}
	return transport.ConnectedURL(d.link.main)
}
