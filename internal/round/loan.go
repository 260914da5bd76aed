package round

import (
	"time"

	"github.com/robustgd/robustgd/refusal"
)

// Lend returns the place in the client's slot for the n values that p announces, or nil and a refusal. The caller may
// fill it without holding the collector's lock, and must then call [Collector.Return], whatever has happened.
// Until then the slot is not reused, and the client's other pieces are refused as busy.
func (c *Collector) Lend(now time.Duration, p Piece, n int) ([]float32, Outcome) {
	cl := c.know(p.Client)
	t, out := c.transferFor(now, cl, &p, n, false)
	if t == nil {
		return nil, out
	}
	t.lastAt = now
	c.slots.lend(cl)
	c.sight(cl, c.clock.openedAt)
	return t.values[p.Offset : p.Offset+n], Outcome{Received: t.received}
}

// Return ends a loan. It is [Collector.Offer] for a piece whose Values are the start of what was lent,
// as far as that was filled and checked. The client may resume from the outcome's Received.
func (c *Collector) Return(now time.Duration, p Piece) Outcome {
	cl := c.know(p.Client)
	t := c.slots.endLoan(cl)
	if p.AnyRound {
		p.Round = cl.transfer.round
	}
	if out := c.admit(now, cl, p, len(p.Values)); out.Refusal != nil {
		return out
	}
	if t == nil {
		return c.refuse(cl, p.Offset, refusal.New(refusal.OutOfOrder, "the gradient was dropped while it arrived, and must start again at 0"))
	}
	return c.extend(now, cl, p)
}
