package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/robustgd/robustgd/config"
	"github.com/robustgd/robustgd/daemon/internal/runner"
	"github.com/robustgd/robustgd/internal/admin"
	"github.com/robustgd/robustgd/internal/cluster"
	"github.com/robustgd/robustgd/internal/logs"
	"github.com/robustgd/robustgd/internal/store"
)

const (
	// gatherFor is how long a cluster that may be starting has to offer three servers.
	gatherFor = 10 * time.Second
	// restFor keeps a daemon that cannot lead a model from taking it again and again.
	restFor = 10 * time.Second
	// placeWithin is how long a start waits for its models to lead or stand by.
	placeWithin = 5 * time.Second
)

var errSurplus = errors.New("another daemon leads fewer models")

// elected is the leadership of a daemon that keeps its models in JetStream, and runs only those whose lease it holds.
type elected struct {
	d        *daemon
	stream   *cluster.Stream
	member   *cluster.Member
	failures atomic.Uint64
}

func (e *elected) begin(ctx context.Context) error {
	d := e.d
	e.stream = admin.Stream(d.link.Conn(), d.cfg.Load())
	e.member = cluster.NewMember(e.stream, func(err error) {
		d.noise.Warn(fmt.Sprintf("JetStream: %.300v", err), logs.Event("nats_error"))
	})
	d.helpers.Go(func() { d.fail(e.member.Run(ctx)) })
	loaded, err := e.join(ctx)
	if err != nil {
		return err
	}
	return e.start(loaded)
}

// load logs nothing, since each term loads its model again.
func (e *elected) load(cfg *config.Config, models []config.Model) ([]*runner.Runner, error) {
	return load(cfg, models, e.stream, zap.NewNop())
}

func (e *elected) elsewhere(model string) (known, vacant bool) {
	known, vacant = e.member.Find(model)
	_, own := e.d.cfg.Load().Model(model)
	return known || own, vacant
}

func (e *elected) store() store.Store     { return e.stream }
func (e *elected) id() string             { return e.member.ID() }
func (e *elected) health() (bool, uint64) { return e.member.Connected(), e.failures.Load() }
func (*elected) close() error             { return nil }

// join waits for JetStream, and loads every model once, so that a wrong config shows now and not at a takeover.
func (e *elected) join(ctx context.Context) (loaded []*runner.Runner, err error) {
	d, cfg := e.d, e.d.cfg.Load()
	if cfg.SyncAlways {
		d.log.Warn(`sync = "always" does not reach JetStream: set sync_interval to "always" on its servers`, logs.Event("store_at_risk"))
	}
	var shortSince time.Time
	for said := ""; ; {
		var copies int
		if copies, err = e.stream.Prepare(ctx, !shortSince.IsZero() && time.Since(shortSince) > gatherFor); err == nil {
			loaded, err = e.load(cfg, cfg.Models)
		}
		switch {
		case err == nil && copies > 0 && copies < cluster.Replicas:
			d.log.Warn(fmt.Sprintf("the state has %d of %d copies, since %v; it gets the others once they do",
				copies, cluster.Replicas, cluster.ErrFewServers), logs.Event("store_at_risk"))
			d.helpers.Go(func() { e.awaitCopies(ctx) })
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

// awaitCopies asks for the copies that the stream lacks, until it has them or ctx ends.
func (e *elected) awaitCopies(ctx context.Context) {
	for ticks := time.Tick(gatherFor); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		if copies, _ := e.stream.Prepare(ctx, true); copies >= cluster.Replicas {
			e.d.log.Info(fmt.Sprintf("the state has all its %d copies", copies), logs.Event("store_replicated"))
			return
		}
	}
}

// start gives each model a job that contends for it. It waits a moment for each to lead or stand by, so that
// a lone daemon is not ready before it leads.
func (e *elected) start(loaded []*runner.Runner) error {
	placed := make(chan struct{}, len(loaded))
	for _, r := range loaded {
		name := r.Name()
		e.d.models.launch(name, func(ctx context.Context) error {
			e.contend(ctx, name, sync.OnceFunc(func() { placed <- struct{}{} }))
			return nil
		})
	}
	timeout := time.After(placeWithin)
	for range loaded {
		select {
		case <-placed:
		case <-timeout:
			return nil
		}
	}
	return nil
}

// contend leads a model whenever this daemon can, until ctx ends. It calls placed once it leads or stands by.
func (e *elected) contend(ctx context.Context, name string, placed func()) {
	log := e.d.log.With(zap.String("model", name))
	defer e.member.Leave(name)
	waiting := sync.OnceFunc(func() {
		log.Info(name+" is another daemon's to lead, and this one stands by", logs.Event("standing_by"))
		placed()
	})
	for {
		lease, err := e.member.Await(ctx, name, waiting)
		if err != nil {
			return
		}
		waiting = placed
		if lease.AfterLoss() {
			log.Error("JetStream has lost writes that it had acknowledged, so the latest rounds, alerts and operator actions of any model may be undone. "+
				`Check each status, and set sync_interval to "always" on its servers`, logs.Event("store_went_back"))
		}
		err = e.lead(ctx, name, lease, placed)
		lease.Release()
		switch {
		case ctx.Err() != nil:
			return
		case errors.Is(err, errSurplus):
			log.Info(fmt.Sprintf("handed %s over: %v", name, err), logs.Event("standing_by"))
		case errors.Is(err, store.ErrUnreachable), errors.Is(err, cluster.ErrTaken):
			log.Warn(fmt.Sprintf("no longer leading %s: %v", name, err), logs.Event("deposed"))
		default:
			e.failures.Add(1)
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
func (e *elected) lead(ctx context.Context, name string, lease *cluster.Lease, leading func()) error {
	d, cfg := e.d, e.d.cfg.Load()
	model, stays := cfg.Model(name)
	if !stays { // a reload has removed it, and is about to end this job
		<-ctx.Done()
		return ctx.Err()
	}
	r, err := runner.Load(cfg, model, lease.Model(), d.log)
	if err == nil {
		err = d.enlist(r, lease)
	}
	if err != nil {
		return cmp.Or(context.Cause(lease.Context()), err)
	}

	var running sync.WaitGroup
	training, stopTraining := context.WithCancel(lease.Context())
	defer running.Wait()
	defer stopTraining()
	defer d.link.StopIntake(name)
	running.Go(func() { _ = d.train(training, r) }) // every round is committed already, so the last save holds only counts
	d.refresh(r)
	if err := errors.Join(d.takeMessages(name), d.link.MakeRoom(name, model)); err != nil {
		return fmt.Errorf("%w: %w", store.ErrUnreachable, err)
	}
	if d.link.Up() { // or else the reconnect announces
		r.Announce()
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
