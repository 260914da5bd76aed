package model

import (
	"fmt"
	"math"
	"time"

	"go.uber.org/zap"

	"github.com/robustgd/robustgd/config"
	"github.com/robustgd/robustgd/internal/admin"
	"github.com/robustgd/robustgd/internal/round"
	"github.com/robustgd/robustgd/modelfile"
	"github.com/robustgd/robustgd/robustgd"
	"github.com/robustgd/robustgd/transport"
)

// Gateway is a model whose rounds are its upstream's, and whose step is an aggregate that goes up.
//
// The aggregate is saved with its charges before it goes up. So after a restart the same one goes up again, and no
// device is asked twice. Parameters are the upstream's to keep, and go down unsaved.
type Gateway struct {
	*Model
	gateway *robustgd.Gateway

	relayed [][]byte // the upstream's difference, which only passed on as it is keeps the devices at the upstream's point

	news bool       // the upstream has a round that the devices have not been shown,
	move round.Move // which stands so to the last one that they were

	overflow overflowState

	lateSince        time.Duration // when the upstream left the round behind, or Never
	giveUpAt, lostAt time.Duration
	uplink           Uplink
	logged           string // the uplink's state
}

// UpstreamRound is a round as it comes down to a gateway.
type UpstreamRound struct {
	Number     uint64
	Oldest     uint64 // gradients for earlier rounds belong to a model that the upstream has left
	Params     []float32
	Difference [][]byte // the payloads that lead to Params, or nil
	Finished   bool
	Layout     *modelfile.Layout // nil if it is as before
}

// Uplink is how a gateway's connection to its upstream stands.
type Uplink struct {
	Trouble string        // why no gradient can go up; empty if one can
	Since   time.Duration // when the trouble began
	Paused  bool
	// Neither holds until the upstream has answered a gradient.
	Admitted, Quarantined bool
}

// NewGateway returns a gateway that is ready for [Model.Open].
func NewGateway(cfg config.Model, from Origin) (g *Gateway, err error) {
	g = &Gateway{lateSince: round.Never, giveUpAt: round.Never, lostAt: round.Never, logged: admin.UplinkDown}
	g.Model = newModel(g, cfg, from.Layout)
	if from.Saved != nil {
		return g, g.resume(from)
	}
	g.gateway, err = robustgd.NewGateway(cfg.Settings)
	g.learner = g.gateway
	return g, err
}

// Follow opens the upstream's round to the devices. It may not come in the phase Stepping.
func (g *Gateway) Follow(now time.Duration, r UpstreamRound) error {
	number, finished := r.Number, r.Finished
	finishes := finished != g.gateway.Finished()
	move, err := g.gateway.Follow(number, r.Params, finished)
	if err != nil {
		return err
	}
	g.relayed = r.Difference
	if move == round.Onward {
		g.gateway.Outdate(r.Oldest)
	}
	if r.Layout != nil {
		g.setLayout(*r.Layout)
	}
	g.changed(finishes || move == round.Afresh)
	if move == round.Afresh {
		g.note(zap.InfoLevel, "upstream_joined", fmt.Sprintf("following the upstream from its round %d", number), zap.Uint64("round", number))
	}
	if move != round.Stay {
		g.overflow = noOverflow
	}
	g.lateSince, g.giveUpAt = round.Never, round.Never
	g.news, g.move = g.news || finishes || move != round.Stay, max(g.move, move)
	if g.phase == Saving {
		return nil
	}
	if finishes && finished {
		g.noteProgress(now)
	}
	g.proceed(now)
	return nil
}

func (g *Gateway) difference() [][]byte { return g.relayed }

// Hurry says that the upstream has left the round behind.
func (g *Gateway) Hurry(now time.Duration) { g.lateSince = now }

// Answer returns the saved aggregate of the round, or nil if the round is given up. ready is false until it is one or the other.
// If the devices overflow, the answer is NaN, and the round stays open.
func (g *Gateway) Answer(now time.Duration) (values []float32, ready bool) {
	g.giveUpAt = round.Never
	values = g.gateway.Aggregate()
	switch {
	case values == nil && g.overflow == overflowDue:
		return g.tellOverflow(), true
	case g.betweenRounds(), values == nil && g.lateSince == round.Never:
		return nil, false
	case values != nil:
		return values, true
	}
	giveUpAt := g.collector.Hurry(now, g.lateSince)
	g.noteClosed()
	if now < giveUpAt {
		g.giveUpAt = giveUpAt
	}
	return nil, now >= giveUpAt
}

// Examples returns the claim that goes up with the answer, or 0 for none.
func (g *Gateway) Examples() int { return int(min(g.gateway.Upstream().Examples, math.MaxInt32)) }

// NoteUplink turns the uplink's state into alerts. Call it at each change, and at each [Model.Deadline].
func (g *Gateway) NoteUplink(now time.Duration, u Uplink) {
	g.uplink, g.lostAt = u, round.Never
	switch lostAt := u.Since + g.config.Upstream.LostAfter; {
	case u.Trouble == "":
		g.gateway.NoteUplink("")
	case g.gateway.Finished(): // the upstream is free to go
	case now >= lostAt:
		g.gateway.NoteUplink(u.Trouble)
	default:
		g.lostAt = lostAt
	}
	if u.Admitted || u.Quarantined {
		g.gateway.NoteQuarantine(u.Quarantined)
	}
	if s := g.upstream(); s.State != g.logged {
		g.logged = s.State
		g.note(zap.InfoLevel, "uplink", "the uplink is "+s.State, zap.String("state", s.State), zap.String("reason", s.Reason))
	}
}

func (g *Gateway) restore(s robustgd.Settings, state robustgd.State, vectors map[string][]float64) ([]string, error) {
	gateway, changes, err := robustgd.RestoreGateway(s, state, vectors)
	if err == nil {
		g.gateway, g.learner = gateway, gateway
	}
	return changes, err
}

func (g *Gateway) open(now time.Duration) {
	known := g.gateway.Upstream()
	g.collector.Open(now, g.gateway.Round(), g.gateway.Gate())
	if !known.HasParams || known.Aggregated > 0 {
		g.collector.Rest(known.Aggregated)
	}
	if g.phase, g.shown.paused = g.waitingFor(), g.gateway.Paused(); known.HasParams {
		g.showParams()
	}
}

// waitingFor returns the phase of a gateway whose state is saved.
func (g *Gateway) waitingFor() Phase {
	if known := g.gateway.Upstream(); !known.HasParams || known.Aggregated > 0 {
		return Following
	}
	return Collecting
}

func (g *Gateway) stepped() {
	if used := g.gateway.Upstream().Aggregated; used > 0 {
		g.collector.Rest(used)
	}
}

func (g *Gateway) proceed(now time.Duration) {
	switch {
	case g.news:
		g.collector.Follow(now, g.gateway.Round(), g.move, g.gateway.Gate())
		g.news, g.move = false, round.Stay
		g.publish(now, g.waitingFor())
	case g.collector.Closed(): // its step failed
		g.reopen(now)
	default:
		g.enter(now, g.waitingFor())
	}
}

func (g *Gateway) deadline() time.Duration { return min(g.giveUpAt, g.lostAt) }

func (g *Gateway) heldUp() string {
	switch {
	case g.uplink.Trouble != "" || g.uplink.Quarantined || g.shown.lineage == "":
		return transport.StateWaiting
	case g.uplink.Paused:
		return transport.StatePaused
	}
	return ""
}

func (g *Gateway) upstream() *admin.Upstream {
	known := g.gateway.Upstream()
	s := &admin.Upstream{Model: g.config.Upstream.Model, State: admin.UplinkUp, HasParams: known.HasParams, Aggregated: known.Aggregated > 0}
	switch {
	case g.uplink.Trouble != "":
		s.State, s.Reason = admin.UplinkDown, g.uplink.Trouble
	case known.Quarantined:
		s.State = admin.UplinkQuarantined
	case g.uplink.Paused:
		s.State = admin.UplinkPaused
	}
	return s
}
