package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/robustgd/robustgd/daemon/trainer"
	"github.com/robustgd/robustgd/internal/cluster"
	"github.com/robustgd/robustgd/internal/logs"
	"github.com/robustgd/robustgd/internal/store"
	"github.com/robustgd/robustgd/transport"
)

const (
	// gatherFor is how long a cluster that may be starting has to offer three servers.
	gatherFor = 10 * time.Second
	// restFor keeps a daemon that cannot lead a model from taking it again and again.
	restFor = 10 * time.Second
)

var errSurplus = errors.New("another daemon leads fewer models")

// useJetStream has the daemon keep its models in JetStream, and run only those that it leads.
func (d *daemon) useJetStream() {
	stream := cluster.New(d.link.main)
	d.store, d.stream = stream, stream
	d.member = cluster.NewMember(stream, func(err error) {
		d.noise.Warn(fmt.Sprintf("JetStream: %.300v", err), logs.Event("nats_error"))
	})
}

// join waits for JetStream, and loads every model once, so that a wrong config shows now and not at a takeover.
func (d *daemon) join(ctx context.Context) (loaded []*trainer.Trainer, err error) {
	cfg := d.cfg.Load()
	if cfg.SyncAlways {
		d.log.Warn(`sync = "always" does not reach JetStream: set sync_interval to "always" on its servers`, logs.Event("store_at_risk"))
	}
	var shortSince time.Time
	for said := ""; ; {
		var copies int
		if copies, err = d.stream.Prepare(ctx, !shortSince.IsZero() && time.Since(shortSince) > gatherFor); err == nil {
			loaded, err = d.load(cfg, cfg.Models)
		}
		switch {
		case err == nil && copies > 0 && copies < cluster.Replicas:
			d.log.Warn(fmt.Sprintf("the state has %d of %d copies, since %v; the next daemon to start tries again",
				copies, cluster.Replicas, cluster.ErrFewServers), logs.Event("store_at_risk"))
			return loaded, nil
		case errors.Is(err, cluster.ErrFewServers):
			if shortSince.IsZero() {
				shortSince = time.Now()
			}
		case !errors.Is(err, store.ErrUnreachable):
			return loaded, err
		}
		if why := "not ready: " + err.Error(); why != said && ctx.Err() == nil {
			said = why
			d.noise.Warn(why+"; trying again", logs.Event("not_ready"))
			notifyStatus(why)
		}
		select {
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-time.After(250 * time.Millisecond):
		}
	}
}

// standBy gives each model a job that contends for it. It waits a moment for each to lead or stand by, so that
// a lone daemon is not ready before it leads.
func (d *daemon) standBy(loaded []*trainer.Trainer) {
	placed := make(chan struct{}, len(loaded))
	for _, t := range loaded {
		name := t.Name()
		d.models.launch(name, func(ctx context.Context) error {
			d.contend(ctx, name, sync.OnceFunc(func() { placed <- struct{}{} }))
			return nil
		})
	}
	timeout := time.After(flushTimeout)
	for range loaded {
		select {
		case <-placed:
		case <-timeout:
			return
		}
	}
}

// contend leads a model whenever this daemon can, until ctx ends. It calls placed once it leads or stands by.
func (d *daemon) contend(ctx context.Context, name string, placed func()) {
	log := d.log.With(zap.String("model", name))
	defer d.member.Leave(name)
	waiting := sync.OnceFunc(func() {
		log.Info(name+" is another daemon's to lead, and this one stands by", logs.Event("standing_by"))
		placed()
	})
	for {
		lease, err := d.member.Await(ctx, name, waiting)
		if err != nil {
			return
		}
		waiting = placed
		err = d.lead(ctx, name, lease, placed)
		lease.Release()
		switch {
		case ctx.Err() != nil:
			return
		case errors.Is(err, errSurplus):
			log.Info(fmt.Sprintf("handed %s over: %v", name, err), logs.Event("standing_by"))
		case errors.Is(err, store.ErrUnreachable), errors.Is(err, cluster.ErrTaken):
			log.Warn(fmt.Sprintf("no longer leading %s: %v", name, err), logs.Event("deposed"))
		default:
			d.leadFailures.Add(1)
			log.Error(fmt.Sprintf("cannot lead %s, and will try again in %s: %v", name, restFor, err), logs.Event("lead_failed"))
			placed()
			select {
			case <-ctx.Done():
			case <-time.After(restFor):
			}
		}
	}
}

// lead runs a model for one term, and returns why that ended.
func (d *daemon) lead(ctx context.Context, name string, lease *cluster.Lease, leading func()) error {
	cfg := d.cfg.Load()
	model, stays := cfg.Model(name)
	if !stays { // a reload has removed it, and is about to end this job
		<-ctx.Done()
		return ctx.Err()
	}
	t, err := trainer.Load(cfg, model, lease.Model(), d.log)
	if err == nil {
		err = d.enlist(t, leasedBus{d.link, lease})
	}
	if err != nil {
		return cmp.Or(context.Cause(lease.Context()), err)
	}

	var running sync.WaitGroup
	training, stopTraining := context.WithCancel(lease.Context())
	defer running.Wait()
	defer stopTraining()
	defer d.link.stopIntake(name)
	running.Go(func() { _ = d.train(training, t) }) // every round is committed already, so the last save holds only counts
	d.refresh(t)
	if err := errors.Join(
		d.link.listen(name, transport.Grad, d.handler(transport.Grad)), d.link.makeRoom(name, roundBytes(model)), d.subscribeModelOperators(name),
	); err != nil {
		return fmt.Errorf("%w: %w", store.ErrUnreachable, err)
	}
	if d.link.up() { // or else the reconnect publishes
		t.Publish()
	}
	d.log.Info("leading "+name, logs.Event("leading"), zap.String("model", name), zap.Uint64("term", lease.Term()))
	leading()

	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-lease.Surplus():
		return errSurplus
	case <-lease.Context().Done():
		return context.Cause(lease.Context())
	}
}

// leasedBus falls silent with its lease, so that a deposed leader neither publishes nor answers.
type leasedBus struct {
	*link
	lease *cluster.Lease
}

func (b leasedBus) Publish(subject string, data []byte) error {
	if !b.lease.Held() {
		return store.ErrDeposed
	}
	return b.link.Publish(subject, data)
}
