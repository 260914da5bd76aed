package trainer

import (
	"context"
	"fmt"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/robustgd/robustgd/config"
	"github.com/robustgd/robustgd/daemon/internal/uplink"
	"github.com/robustgd/robustgd/internal/admin"
	"github.com/robustgd/robustgd/internal/logs"
	"github.com/robustgd/robustgd/robustgd"
	"github.com/robustgd/robustgd/robustgd/round"
	"github.com/robustgd/robustgd/transport"
)

// gateway is the part of a trainer that serves an uplink. Without an upstream it is nil, and does nothing.
//
// A step saves its aggregate with its charges, and only then does the aggregate go up. So after a restart the same
// one goes up again, and no device is asked twice. Parameters are the upstream's to keep, and go down unsaved.
type gateway struct {
	t        *Trainer
	settings config.Upstream
	uplink   *uplink.Uplink

	// Only the loop touches these.
	done             func(uplink.Answer) // nil unless the uplink is waiting for the round
	late             bool                // the upstream has left the round behind
	lateSince        time.Duration
	giveUpAt, lostAt time.Duration
	logged           string // the uplink's condition
}

func newGateway(t *Trainer, model config.Model) *gateway {
	if !model.Gateway {
		return nil
	}
	g := &gateway{t: t, settings: model.Upstream, giveUpAt: round.Never, lostAt: round.Never, logged: admin.UplinkDown}
	g.uplink = uplink.New(model.Upstream, model.Size, g, t.wakeLoop)
	return g
}

func (g *gateway) learner() *robustgd.Gateway { return g.t.engine.(*robustgd.Gateway) }

// run starts the uplink, and returns how to end it once the loop has stopped.
func (g *gateway) run(ctx context.Context) (stop func()) {
	if g == nil {
		return func() {}
	}
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() { g.uplink.Run(ctx) })
	return func() {
		cancel()
		running.Wait()
	}
}

// start corrects the round that a start has opened, if there are no parameters yet or it has had its step.
func (g *gateway) start() {
	if g == nil {
		return
	}
	state := g.learner().Upstream()
	if !state.HasParams {
		g.t.published.params = nil
	}
	if !state.HasParams || state.Aggregated > 0 {
		g.t.collector.Rest(state.Aggregated)
	}
}

// rest follows a step. The next round is for the upstream to open, which may take long, so no message waits for it.
func (g *gateway) rest() {
	if g == nil || g.learner().Aggregate() == nil {
		return
	}
	t := g.t
	t.mu.Lock()
	defer t.mu.Unlock()
	t.collector.Rest(g.learner().Upstream().Aggregated)
	t.drain()
}

// Follow implements [uplink.Gateway].
func (g *gateway) Follow(r uplink.Round, done func(uplink.Answer)) error {
	t := g.t
	return t.onLoop(func() error {
		finishes := r.Finished != t.engine.Finished()
		move, err := g.learner().Follow(r.Number, r.Params, r.Finished)
		if err != nil {
			return err
		}
		g.done, g.late = done, false
		t.saver.mustSync = t.saver.mustSync || finishes || move == round.Afresh
		if move == round.Afresh {
			t.log.Info(fmt.Sprintf("following the upstream from its round %d", r.Number), logs.Event("upstream_joined"), zap.Uint64("round", r.Number))
		}
		if finishes && r.Finished {
			t.progress.note(t.log, t.now(), t.engine)
		}

		t.mu.Lock()
		defer t.mu.Unlock()
		if r.Layout != nil {
			t.layout = *r.Layout
		}
		if move != round.Stay || finishes {
			gate := t.engine.Gate()
			t.collector.Follow(t.now(), r.Number, move, gate)
			t.serveRound(gate)
		}
		return nil
	})
}

// Hurry implements [uplink.Gateway].
func (g *gateway) Hurry() {
	_ = g.t.onLoop(func() error { // a loop that has stopped has no round to hurry
		g.late, g.lateSince = true, g.t.now()
		return nil
	})
}

// advance gives the uplink what it is waiting for, if it can, and turns the uplink's state into alerts.
func (g *gateway) advance() {
	if g == nil {
		return
	}
	t := g.t
	g.watchUplink()
	g.giveUpAt = round.Never
	answer := uplink.Answer{Values: g.learner().Aggregate(), Loss: t.engine.Vitals().Loss}
	if g.done == nil || t.stepped || answer.Values == nil && !g.late {
		return
	}
	if answer.Values == nil {
		t.mu.Lock()
		giveUpAt := t.collector.Hurry(t.now(), g.lateSince)
		t.mu.Unlock()
		if t.now() < giveUpAt {
			g.giveUpAt = giveUpAt
			return
		}
	}
	g.done(answer)
	g.done = nil
}

func (g *gateway) watchUplink() {
	t, state := g.t, g.uplink.State()
	g.lostAt = round.Never
	switch lostAt := state.Since.Sub(t.started) + g.settings.LostAfter; {
	case state.Trouble == "":
		g.learner().NoteUplink("")
	case t.engine.Finished(): // the upstream is free to go
	case t.now() >= lostAt:
		g.learner().NoteUplink(state.Trouble)
	default:
		g.lostAt = lostAt
	}
	if state.Admitted || state.Quarantined {
		g.learner().NoteQuarantine(state.Quarantined)
	}
	t.outbox.raise(t.engine.TakeAlerts())

	if s := g.status(); s.State != g.logged {
		g.logged = s.State
		t.log.Info("the uplink is "+s.State, logs.Event("uplink"), zap.String("state", s.State), zap.String("reason", s.Reason))
	}
}

// due returns when advance next has something to do.
func (g *gateway) due() time.Duration {
	if g == nil {
		return round.Never
	}
	return min(g.giveUpAt, g.lostAt)
}

// holdsUp returns the state in which the upstream keeps the model, or "" if it lets it train.
func (g *gateway) holdsUp() string {
	if g == nil {
		return ""
	}
	switch state := g.uplink.State(); {
	case state.Trouble != "" || state.Quarantined || g.t.published.params == nil:
		return transport.StateWaiting
	case state.Paused:
		return transport.StatePaused
	}
	return ""
}

func (g *gateway) status() *admin.Upstream {
	if g == nil {
		return nil
	}
	state, known := g.uplink.State(), g.learner().Upstream()
	s := &admin.Upstream{Model: g.settings.Model, State: admin.UplinkUp, HasParams: known.HasParams, Aggregated: known.Aggregated > 0}
	switch {
	case state.Trouble != "":
		s.State, s.Reason = admin.UplinkDown, state.Trouble
	case known.Quarantined:
		s.State = admin.UplinkQuarantined
	case state.Paused:
		s.State = admin.UplinkPaused
	}
	return s
}
