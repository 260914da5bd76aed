// Package daemon joins the library, the transport and the config into the running service.
package daemon

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"go.uber.org/zap"

	"github.com/robustgd/robustgd/config"
	"github.com/robustgd/robustgd/daemon/logs"
	"github.com/robustgd/robustgd/daemon/store"
	"github.com/robustgd/robustgd/daemon/trainer"
)

// daemon is what the handlers share.
type daemon struct {
	cfg       *config.Config
	log       *zap.Logger
	noise     *zap.Logger // for trouble that can repeat without end
	trainers  map[string]*trainer.Trainer
	names     []string
	link      *link
	access    *access // nil with an existing NATS server, whose users are its own business
	downloads downloads
	site      *site
}

// Run serves a config until ctx ends, and then stops cleanly. It calls ready, which may be nil, once
// clients can take part.
func Run(ctx context.Context, cfg *config.Config, log *zap.Logger, ready func()) (err error) {
	unlock, err := store.Folder(cfg.StateDir).Lock()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, unlock()) }()

	d := &daemon{cfg: cfg, log: log, noise: logs.Throttled(log), trainers: map[string]*trainer.Trainer{}}
	for _, model := range cfg.Models {
		if d.trainers[model.Name], err = trainer.Load(cfg, model, log); err != nil {
			return err
		}
		d.names = append(d.names, model.Name)
	}
	if cfg.NATS.URL == "" {
		if d.access, err = startBroker(cfg, log); err != nil {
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
	for _, name := range d.names {
		if err := d.trainers[name].Start(d.link); err != nil {
			return err
		}
	}
	if err := errors.Join(d.subscribeClients(), d.subscribeOperators()); err != nil {
		return fmt.Errorf("subscribing: %w", err)
	}
	if err = d.serve(serving, ready); ctx.Err() == nil {
		err = errors.Join(context.Cause(serving), err)
	}
	return err
}

func (d *daemon) serve(ctx context.Context, ready func()) error {
	training, stopTraining := context.WithCancel(context.WithoutCancel(ctx))
	var running sync.WaitGroup
	failures := make([]error, len(d.names))
	for i, name := range d.names {
		running.Go(func() {
			if err := d.trainers[name].Run(training); err != nil {
				failures[i] = fmt.Errorf("model %s: the last save failed: %w", name, err)
			}
		})
	}
	running.Go(func() { d.feedWatchdog(ctx) })
	running.Go(func() { d.site.serve(ctx) })

	d.watchLink(ctx, ready)

	notifyStopping()
	d.link.stopIntake()
	stopTraining()
	running.Wait()
	d.log.Info("stopped", logs.Event("stopped"))
	return errors.Join(failures...)
}

// watchLink publishes the open rounds each time that the link comes up, and says so, until ctx ends.
func (d *daemon) watchLink(ctx context.Context, ready func()) {
	for wasUp, first := false, true; ; first = false {
		up := d.link.up()
		if up {
			for _, t := range d.trainers {
				t.Publish()
			}
		}
		switch {
		case up && !wasUp:
			d.log.Info("ready on "+d.url(), logs.Event("ready"), zap.String("url", d.url()), d.mqttField(), d.site.field(), zap.Strings("models", d.names), zap.String("version", Version()))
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
		return d.access.localURL
	}
	return d.link.main.ConnectedUrlRedacted()
}
