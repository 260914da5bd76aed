package round

import (
	"math"
	"slices"
	"time"

	"github.com/robustgd/robustgd/refusal"
)

// Piece is a run of consecutive values of one gradient, often all of them.
type Piece struct {
	Client   string
	Round    uint64
	AnyRound bool      // the client named no round, so the piece is for the open one
	Total    int       // values in the whole gradient
	Offset   int       // index of Values[0]
	Values   []float32 // finite; copied, not kept
	Loss     float32   // NaN for none
	Examples uint32    // 0 for no claim; any piece may carry it
	Coarse   bool      // it came as float16 or bfloat16
}

// Outcome is what became of a piece.
type Outcome struct {
	Received int            // values of the client's gradient held so far
	Refusal  *refusal.Error // nil if the piece was taken
	Offence  bool           // the refusal is of one more invalid gradient, which the engine should hear of
}

// Offer adds a piece to the open round, or refuses it. A refusal touches only its sender.
func (c *Collector) Offer(now time.Duration, p Piece) Outcome {
	cl := c.know(p.Client)
	if p.AnyRound {
		p.Round = c.round
	}
	if why := c.admit(cl, p); why != nil {
		if why.Code == refusal.Stale || why.Code == refusal.Busy && c.resting {
			c.noteStale(now, cl, p)
		}
		return c.refuse(cl, p.Offset, why)
	}

	t, why := c.transferFor(now, cl, p)
	if why != nil {
		return c.refuse(cl, p.Offset, why)
	}
	t.add(now, p)
	if t.received < p.Total {
		c.sight(cl, c.clock.openedAt)
		return Outcome{Received: t.received}
	}

	g := Gradient{Client: cl.name, Values: t.values, Round: t.round, Loss: t.loss, Examples: t.examples, Coarse: t.coarse}
	if c.settings.NeedsLoss && math.IsNaN(float64(g.Loss)) {
		return c.refuse(cl, 0, refusal.New(refusal.Malformed,
			"the gradient has no loss, and this model's optimizer weighs each client by its loss"))
	}
	c.slots.finish(cl)
	c.hold(now, cl, g)
	return Outcome{Received: p.Total}
}

// admit returns the reason, if any, for which the round cannot take a piece whatever came before it.
func (c *Collector) admit(cl *client, p Piece) *refusal.Error {
	switch {
	case c.gate.Finished:
		return refusal.New(refusal.Finished, "training finished at round %d", c.round)
	case c.gate.Paused:
		return refusal.New(refusal.Paused, "training is paused until the operator resumes it")
	case c.quarantined(cl.name):
		return refusal.New(refusal.Quarantined, "%s is quarantined until the operator releases it", cl.name)
	case p.Total != c.settings.Size:
		return refusal.New(refusal.WrongSize, "the gradient has %d values, but the model has %d", p.Total, c.settings.Size)
	case p.Offset < 0 || len(p.Values) > p.Total-p.Offset:
		return refusal.New(refusal.WrongSize, "%d values from index %d do not fit a model of %d", len(p.Values), p.Offset, p.Total)
	case p.Round > c.round:
		return refusal.New(refusal.Future, "the gradient is for round %d, but round %d is open", p.Round, c.round)
	case p.Round < c.gate.Oldest:
		return refusal.New(refusal.Stale, "the gradient is for round %d, but an operator has moved the model since, and round %d is open", p.Round, c.round)
	case c.tooOld(p.Round):
		return refusal.New(refusal.Stale, "the gradient is for round %d, but round %d is open and max_staleness is %d",
			p.Round, c.round, c.settings.MaxStaleness)
	case cl.holding:
		return refusal.New(refusal.Duplicate, "round %d already holds a gradient from %s", c.round, cl.name)
	case p.Round < cl.nextRound:
		return refusal.New(refusal.Duplicate, "a gradient from %s for round %d was already used", cl.name, cl.nextRound-1)
	case c.closed || c.resting || (c.have() == c.settings.Clients && cl.name != c.settings.Reference):
		return refusal.New(refusal.Busy, "round %d is full; try again", c.round)
	}
	return nil
}

// transferFor returns the unfinished gradient that p begins or continues.
func (c *Collector) transferFor(now time.Duration, cl *client, p Piece) (*transfer, *refusal.Error) {
	if p.Offset > 0 {
		t := c.slots.transfers[cl]
		switch {
		case t == nil || t.round != p.Round:
			return nil, refusal.New(refusal.OutOfOrder, "the frame starts at index %d, but a gradient for round %d must start at 0", p.Offset, p.Round)
		case t.received != p.Offset:
			return nil, refusal.New(refusal.OutOfOrder, "the frame starts at index %d, but the next one must start at %d", p.Offset, t.received)
		}
		return t, nil
	}

	c.slots.abandon(cl)
	// Unfinished gradients never keep out a whole one, nor the reference.
	exempt := len(p.Values) == p.Total || cl.name == c.settings.Reference
	if !exempt && !c.slots.makeRoom(now-c.baseTimeout(), len(c.held)) {
		return nil, refusal.New(refusal.Busy, "too many gradients are under way; try again")
	}
	return c.slots.begin(cl, p.Round), nil
}

func (c *Collector) tooOld(round uint64) bool {
	return round < c.gate.Oldest || c.round-round > c.settings.MaxStaleness
}

func (c *Collector) quarantined(name string) bool { return slices.Contains(c.gate.Quarantined, name) }
