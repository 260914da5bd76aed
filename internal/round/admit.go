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
	// CodecError is the sender's word on how far compression has moved Values.
	CodecError float64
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
	t, out := c.transferFor(now, cl, &p, len(p.Values), len(p.Values) == p.Total)
	if t == nil {
		return out
	}
	copy(t.values[t.received:], p.Values)
	return c.extend(now, cl, p)
}

// Reject records a refusal that was decided before the message could become a [Piece]. offset is where in
// its gradient the message began, or 0 if that is unknown.
func (c *Collector) Reject(name string, offset int, why *refusal.Error) Outcome {
	return c.refuse(c.know(name), offset, why)
}

// extend counts a piece whose values are in the client's slot. The round takes the gradient once it is whole.
func (c *Collector) extend(now time.Duration, cl *client, p Piece) Outcome {
	t := &cl.transfer
	t.add(now, p)
	if c.cohort.awaits(cl) {
		c.cohort.movedAt = now
	}
	if t.received < p.Total {
		cl.traffic.advance(now, t.round, p.Total+t.received)
		c.sight(cl, c.clock.openedAt)
		return Outcome{Received: t.received}
	}

	g := Gradient{Client: cl.name, Values: t.values, Round: t.round, Loss: t.loss, Examples: t.examples, Coarse: t.coarse, CodecError: t.lost, ZeroLoss: t.loss == 0}
	if c.settings.NeedsLoss && math.IsNaN(float64(g.Loss)) {
		return c.refuse(cl, 0, refusal.New(refusal.Malformed,
			"the gradient has no loss, and this model's optimizer weighs each client by its loss"))
	}
	c.slots.finish(cl)
	c.hold(now, cl, g)
	return Outcome{Received: p.Total}
}

func (c *Collector) refuse(cl *client, offset int, why *refusal.Error) Outcome {
	cl.countRefusal(why.Code)
	out := Outcome{Refusal: why}
	t := c.slots.transfers[cl]
	switch {
	case why.Code.Invalid():
		// The later frames of a gradient that was already turned away are no new offence.
		out.Offence = offset == 0 || t != nil
		c.slots.abandon(cl)
		c.noteFaulty(cl)
		c.noteOverflow(cl, why)
		c.excuse(cl)
	case why.Code == refusal.Quarantined:
		c.excuse(cl)
	case t != nil:
		out.Received = t.received
	}
	return out
}

// admit refuses a piece of n values that the round cannot take, and learns from one that is late.
func (c *Collector) admit(now time.Duration, cl *client, p Piece, n int) Outcome {
	why := c.objection(cl, p, n)
	switch {
	case why == nil:
		return Outcome{}
	case why.Code == refusal.Busy && c.resting:
		c.noteLate(now, cl, p.Round, lateForStep)
	case why.Code == refusal.Stale && p.Offset == 0:
		c.noteLate(now, cl, p.Round, lateGradient)
	case why.Code == refusal.Stale:
		c.noteLate(now, cl, p.Round, lateFrame)
	}
	return c.refuse(cl, p.Offset, why)
}

// objection returns the reason, if any, for which the round cannot take a piece whatever came before it.
func (c *Collector) objection(cl *client, p Piece, n int) *refusal.Error {
	switch {
	case c.gate.Finished:
		return refusal.New(refusal.Finished, "training finished at round %d", c.round)
	case c.gate.Paused:
		return refusal.New(refusal.Paused, "training is paused until the operator resumes it")
	case c.quarantined(cl.name):
		return refusal.New(refusal.Quarantined, "%s is quarantined until the operator releases it", cl.name)
	case p.Total != c.settings.Size:
		return refusal.New(refusal.WrongSize, "the gradient has %d values, but the model has %d", p.Total, c.settings.Size)
	case p.Offset < 0 || n < 0 || n > p.Total-p.Offset:
		return refusal.New(refusal.WrongSize, "%d values from index %d do not fit a model of %d", n, p.Offset, p.Total)
	case p.Round > c.round:
		return refusal.New(refusal.Future, "the gradient is for round %d, but round %d is open", p.Round, c.round)
	case p.Round < c.gate.Oldest:
		return refusal.New(refusal.Stale, "the gradient is for round %d, but the model has been replaced since, and round %d is open", p.Round, c.round)
	case c.tooOld(p.Round):
		return refusal.New(refusal.Stale, "the gradient is for round %d, but round %d is open and max_staleness is %d",
			p.Round, c.round, c.settings.MaxStaleness)
	case cl.holding:
		return refusal.New(refusal.Duplicate, "round %d already holds a gradient from %s", c.round, cl.name)
	case p.Round < cl.nextRound:
		return refusal.New(refusal.Duplicate, "a gradient from %s for round %d was already used", cl.name, cl.nextRound-1)
	case c.closed || c.resting || (c.have() == c.settings.Clients && cl.name != c.settings.Reference):
		return refusal.New(refusal.Busy, "round %d is full; try again", c.round)
	case c.slots.lent[cl] != nil:
		return refusal.New(refusal.Busy, "another upload from %s is under way; try again", cl.name)
	}
	return nil
}

// transferFor returns the unfinished gradient that a piece of n values begins or continues, or nil and a refusal.
// It fills in the piece's round. A gradient that is whole already needs no slot for long, so it always gets one.
func (c *Collector) transferFor(now time.Duration, cl *client, p *Piece, n int, whole bool) (*transfer, Outcome) {
	if p.AnyRound {
		p.Round = c.round
	}
	if out := c.admit(now, cl, *p, n); out.Refusal != nil {
		return nil, out
	}
	var why *refusal.Error
	switch t := c.slots.transfers[cl]; {
	case p.Offset == 0:
		c.slots.abandon(cl)
		if whole || cl.name == c.settings.Reference || c.slots.makeRoom(now-c.baseTimeout(), len(c.held)) {
			return c.slots.begin(cl, p.Round), Outcome{}
		}
		why = refusal.New(refusal.Busy, "too many gradients are under way; try again")
	case t == nil || t.round != p.Round:
		why = refusal.New(refusal.OutOfOrder, "the frame starts at index %d, but a gradient for round %d must start at 0", p.Offset, p.Round)
	case t.received != p.Offset:
		why = refusal.New(refusal.OutOfOrder, "the frame starts at index %d, but the next one must start at %d", p.Offset, t.received)
	default:
		return t, Outcome{}
	}
	return nil, c.refuse(cl, p.Offset, why)
}

func (c *Collector) tooOld(round uint64) bool {
	return round < c.gate.Oldest || c.round-round > c.settings.MaxStaleness
}

func (c *Collector) quarantined(name string) bool { return slices.Contains(c.gate.Quarantined, name) }
