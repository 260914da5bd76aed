// Package uplink is a gateway's client of its upstream. Parameters come down it and one aggregate a round goes up.
// It is a connection of its own, not a bridge between brokers, so no other message can cross in either direction.
package uplink

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"time"

	"github.com/robustgd/robustgd/config"
	"github.com/robustgd/robustgd/daemon/internal/model"
	"github.com/robustgd/robustgd/modelfile"
	"github.com/robustgd/robustgd/refusal"
	"github.com/robustgd/robustgd/transport"
	"github.com/robustgd/robustgd/transport/client"
)

const (
	firstRetry, slowestRetry = 250 * time.Millisecond, 30 * time.Second
	// finishedPoll is how often a finished upstream is asked whether it trains on, as it does after a rollback.
	finishedPoll = 5 * time.Second
)

// Answer is a gateway's gradient. It has no Values if the gateway gave the round up.
type Answer struct {
	Values   []float32 // unchanged until the next round is followed
	Loss     float64   // NaN if no device reported one
	Examples int       // the claim; 0 for none
}

// Gateway is the model below an uplink.
type Gateway interface {
	// Follow opens a round to the devices. It calls done at most once, and not after the next Follow.
	Follow(r model.UpstreamRound, done func(Answer)) error
	// Hurry says that the upstream has left the round behind.
	Hurry()
}

// Uplink joins one model to its upstream.
type Uplink struct {
	settings config.Upstream
	size     int
	gateway  Gateway
	health
}

// New returns an uplink for a model of size values. It calls changed, from any goroutine, when its state does.
func New(settings config.Upstream, size int, gateway Gateway, started time.Time, changed func()) *Uplink {
	return &Uplink{settings: settings, size: size, gateway: gateway, health: newHealth(started, changed)}
}

// Run keeps the uplink going until ctx ends. What is final for another client, such as a revoked password,
// is here a reason to read the credentials again and start over, since nobody is there to restart a gateway.
func (u *Uplink) Run(ctx context.Context) {
	for wait := firstRetry; ; wait = min(2*wait, slowestRetry) {
		began := time.Now()
		err := u.session(ctx)
		if ctx.Err() != nil {
			return
		}
		if u.noteFailure(err); time.Since(began) > slowestRetry {
			wait = firstRetry
		}
		if sleep(ctx, wait) != nil {
			return
		}
	}
}

// session ends only with an error.
func (u *Uplink) session(ctx context.Context) error {
	c, err := client.ConnectFile(ctx, u.settings.Model, u.settings.Creds, &client.Options{
		URL: u.settings.URL, Logger: slog.New(slog.DiscardHandler), Observe: u.observe,
	})
	if err != nil {
		return err
	}
	defer c.Close()
	for {
		if err := u.train(ctx, c); err != nil {
			return err
		}
		if err := awaitMoreTraining(ctx, c); err != nil {
			return err
		}
	}
}

// train returns nil once the gateway has the final parameters.
func (u *Uplink) train(ctx context.Context, c *client.Client) error {
	known, err := c.Info(ctx)
	if err != nil {
		return err
	}
	layout, err := u.describe(known) // before a model of any other size is fetched
	if err != nil {
		return err
	}
	for round, err := range c.Rounds(ctx) {
		if err != nil {
			return err
		}
		// Only info tells of a rollback.
		info, err := c.Info(ctx)
		if err == nil && info.Lineage != known.Lineage { // the upstream may have restarted on another config
			layout, err = u.describe(info)
		}
		if err != nil {
			return err
		}
		down := model.UpstreamRound{Number: round.Number, Oldest: info.Oldest, Params: round.Params, Difference: round.Difference, Layout: layout}
		if layout != nil { // the rounds before may be of another history
			down.Oldest = round.Number
		}
		if err := u.relay(ctx, round, down); err != nil {
			return err
		}
		known, layout = info, nil
	}
	return u.gateway.Follow(model.UpstreamRound{Number: c.LastRound(), Oldest: c.LastRound(), Params: c.Params(), Finished: true, Layout: layout}, nil)
}

// describe returns the upstream's tensors, in the type in which they travel.
func (u *Uplink) describe(info transport.ModelInfo) (*modelfile.Layout, error) {
	if info.Size != u.size {
		return nil, fmt.Errorf("the upstream's model %s has %d values, but this gateway's size is %d", u.settings.Model, info.Size, u.size)
	}
	layout := modelfile.Layout{KeptUpstream: info.Checksums}
	statistics := make(map[string]bool)
	for _, t := range info.Tensors {
		layout.Tensors = append(layout.Tensors, modelfile.Tensor{Name: t.Name, Shape: t.Shape, Offset: t.Offset, Type: "float32"})
		if t.Statistic {
			statistics[t.Name] = true
		}
	}
	if layout.Check() != nil || layout.Size() != u.size {
		return nil, fmt.Errorf("the upstream's tensors do not make up its %d values", u.size)
	}
	layout, err := layout.WithStatistics(statistics)
	if err != nil {
		return nil, err
	}
	u.noteJoined()
	return &layout, nil
}

// relay passes one round down, and its aggregate up.
func (u *Uplink) relay(ctx context.Context, round *client.Round, down model.UpstreamRound) error {
	collecting, stop := context.WithCancel(ctx)
	defer stop()
	answers := make(chan Answer, 1)
	err := u.gateway.Follow(down, func(a Answer) {
		answers <- a
		stop()
	})
	if err != nil {
		return err
	}
	if err := round.Watch(collecting, u.gateway.Hurry); len(answers) == 0 || err == nil {
		return err
	}
	a := <-answers
	round.Examples = a.Examples
	switch {
	case a.Values == nil:
		return nil
	case math.IsNaN(a.Loss):
		err = round.Send(ctx, a.Values)
	default:
		err = round.SendWithLoss(ctx, a.Values, a.Loss)
	}
	if errors.Is(err, refusal.NonFinite) { // the upstream has been told, and the round comes again if it stays open
		return nil
	}
	return err
}

func awaitMoreTraining(ctx context.Context, c *client.Client) error {
	for {
		if err := sleep(ctx, finishedPoll); err != nil {
			return err
		}
		if info, err := c.Info(ctx); err != nil || info.State != transport.StateFinished || info.Round != c.LastRound() {
			return err
		}
	}
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}
