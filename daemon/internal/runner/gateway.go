package runner

import (
	"context"
	"errors"
	"time"

	"github.com/robustgd/robustgd/daemon/internal/model"
	"github.com/robustgd/robustgd/daemon/internal/uplink"
)

// gateway is the [tier] of a model with an upstream. It joins the model to its uplink.
type gateway struct {
	runner *Runner
	model  *model.Gateway
	uplink *uplink.Uplink
	done   func(uplink.Answer) // nil unless the uplink is waiting for the round; only the loop touches it
}

func (g *gateway) run(ctx context.Context) { g.uplink.Run(ctx) }

// advance tells the model how the uplink stands, and gives the uplink what it is waiting for, if it can.
func (g *gateway) advance() {
	var values []float32
	var ready bool
	s := g.uplink.State()
	g.runner.update(func(now time.Duration) {
		g.model.NoteUplink(now, s)
		if g.done != nil {
			values, ready = g.model.Answer(now)
		}
	})
	if ready {
		g.done(uplink.Answer{Values: values, Loss: g.model.Learner().Vitals().Loss, Examples: g.model.Examples()})
		g.done = nil
	}
}

func (*gateway) rollback(*uint64) (uint64, error) {
	return 0, errors.New("a gateway has no model of its own to roll back: roll back its upstream, and it follows")
}

// Follow implements [uplink.Gateway].
func (g *gateway) Follow(r model.UpstreamRound, done func(uplink.Answer)) error {
	return g.runner.onLoop(func() (err error) {
		g.runner.settled(func(now time.Duration) { err = g.model.Follow(now, r) })
		if err == nil {
			g.done = done
		}
		return err
	})
}

// Hurry implements [uplink.Gateway].
func (g *gateway) Hurry() {
	_ = g.runner.onLoop(func() error { // a loop that has stopped has no round to hurry
		g.runner.update(g.model.Hurry)
		return nil
	})
}
