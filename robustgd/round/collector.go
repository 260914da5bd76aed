package round

import (
	"time"

	"github.com/robustgd/robustgd/refusal"
	"github.com/robustgd/robustgd/robustgd/alert"
)

// Collector gathers the gradients of one round after another.
type Collector struct {
	settings Settings
	gate     Gate
	roster   roster
	slots    slots

	round        uint64
	started      bool // Open has been called
	closed       bool
	resting      bool       // a gateway's round has had its step, and the next is not there yet
	used         int        // the gradients of that step
	held         []Gradient // the reference's among them
	holders      []*client  // the senders of held
	hasReference bool

	awaitEveryone bool // nothing is known of the fleet in the first round after a start
	sighted       map[*client]struct{}
	awaited       map[*client]struct{}
	clock         roundClock

	stalled bool
	leftOut map[*client]struct{}
	alerts  []alert.Alert
}

// Gate is what the engine or the operator has decided about who may send.
type Gate struct {
	Paused, Finished bool
	Quarantined      []string
	Oldest           uint64 // gradients for earlier rounds are of no use, as after a rollback
}

// NewCollector returns a collector that refuses everything until its first [Collector.Open].
func NewCollector(s Settings) *Collector {
	return &Collector{
		settings: s,
		roster:   newRoster(),
		slots:    newSlots(s),
		closed:   true,
		sighted:  map[*client]struct{}{},
		leftOut:  map[*client]struct{}{},
		awaited:  map[*client]struct{}{},
	}
}

// Open starts a round. If its number is higher than the last one's, the gradients of that one count as used;
// if not, they may be sent again. The slices that [Collector.Gradients] returned are reused from here on.
func (c *Collector) Open(now time.Duration, round uint64, gate Gate) {
	for _, cl := range c.holders {
		cl.accepted, cl.nextRound = c.counts(cl, round)
	}
	c.letGo()
	c.awaitEveryone, c.started = !c.started, true
	c.round, c.gate, c.closed = round, gate, false
	c.clock.open(now, round, c.baseTimeout())
	c.expectFromLastRound(now)
}

// letGo empties the round.
func (c *Collector) letGo() {
	for i, cl := range c.holders {
		cl.holding = false
		c.slots.release(c.held[i].Values)
	}
	c.held, c.holders, c.hasReference = c.held[:0], c.holders[:0], false
}

// Restrict changes the gate in the middle of a round, which keeps what it holds.
func (c *Collector) Restrict(now time.Duration, gate Gate) {
	if c.gate.Paused && !gate.Paused || c.gate.Finished && !gate.Finished {
		c.clock.open(now, c.round, c.baseTimeout()) // time spent paused is nobody's delay
		c.clock.reached = c.have() >= c.settings.MinClients
	}
	c.gate = gate
	for cl := range c.awaited {
		if c.quarantined(cl.name) {
			delete(c.awaited, cl)
		}
	}
	c.closeIfComplete(now)
}

// Round returns the round that was opened last.
func (c *Collector) Round() uint64 { return c.round }

// Closed reports whether the round is ready for its step.
func (c *Collector) Closed() bool { return c.closed }

// Gradients returns what a closed round holds. The caller may reorder and overwrite it until the next Open.
func (c *Collector) Gradients() []Gradient { return c.held }

// TakeAlerts returns the alerts raised since the last call.
func (c *Collector) TakeAlerts() []alert.Alert {
	taken := c.alerts
	c.alerts = nil
	return taken
}

// HasAlerts reports whether TakeAlerts would return any.
func (c *Collector) HasAlerts() bool { return len(c.alerts) > 0 }

// have counts the gradients held, without the reference's.
func (c *Collector) have() int {
	if c.hasReference {
		return len(c.held) - 1
	}
	return len(c.held)
}

func (c *Collector) running() bool {
	return !c.closed && !c.resting && !c.gate.Paused && !c.gate.Finished
}

// hold counts a whole gradient towards the round.
func (c *Collector) hold(now time.Duration, cl *client, g Gradient) {
	c.held, c.holders = append(c.held, g), append(c.holders, cl)
	c.roster.promote(cl)
	cl.holding, cl.heldRound = true, g.Round
	c.sight(cl, c.clock.openedAt)
	delete(c.awaited, cl)
	cl.answered(now - cl.beganAt)
	c.noteIncluded(cl)

	switch {
	case cl.name == c.settings.Reference:
		c.hasReference = true
	case c.have() == 1:
		c.clock.firstAt = now
	}
	if !c.clock.reached && c.have() >= c.settings.MinClients {
		c.clock.reached, c.clock.reachedAt = true, now
		c.noteResumed()
	}
	c.closeIfComplete(now)
}

func (c *Collector) closeIfComplete(now time.Duration) {
	if !c.running() || !c.clock.reached || (c.settings.Reference != "" && !c.hasReference) {
		return
	}
	everyoneIn := len(c.awaited) == 0 &&
		(!c.awaitEveryone || c.have() >= c.settings.Clients-len(c.gate.Quarantined))
	if everyoneIn || c.have() == c.settings.Clients {
		c.close(now)
	}
}

func (c *Collector) close(now time.Duration) {
	c.closed = true
	c.clock.close(now)
}

// counts returns a client's tally and next round as they stand once the engine is at the given round.
// A held gradient counts only after its step, since a restart before that loses it.
func (c *Collector) counts(cl *client, round uint64) (accepted, nextRound uint64) {
	if cl.holding && round > c.round {
		return cl.accepted + 1, cl.heldRound + 1
	}
	return cl.accepted, cl.nextRound
}

// Reject records a refusal that was decided before the message could become a [Piece]. offset is where in
// its gradient the message began, or 0 if that is unknown. See [Outcome] for the result.
func (c *Collector) Reject(name string, offset int, why *refusal.Error) Outcome {
	return c.refuse(c.know(name), offset, why)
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
	case t != nil:
		out.Received = t.received
	}
	return out
}

// know returns the record of a client, forgetting another to make room if need be.
func (c *Collector) know(name string) *client {
	cl, forgotten := c.roster.record(name, c.inUse)
	if forgotten != nil {
		delete(c.awaited, forgotten)
		delete(c.sighted, forgotten)
	}
	return cl
}

// inUse reports whether forgetting a client would lose its unfinished gradient, or leave its alert uncleared.
func (c *Collector) inUse(cl *client) bool {
	_, leftOut := c.leftOut[cl]
	return leftOut || c.slots.transfers[cl] != nil
}
