package round

import "time"

// A gateway's rounds are its upstream's. In place of [Collector.Open] it calls [Collector.Rest] after each step,
// and [Collector.Follow] when the upstream has a round, which may be before its own has closed.

// Move says how an upstream's round stands to the one before.
type Move uint8

// The ways in which an upstream can move.
const (
	Stay   Move = iota // the same round, with the same parameters
	Onward             // a later round
	Afresh             // another history, as after a restore, so nothing that went before counts
)

// Rest ends the round with no other to open. used is the number of gradients that its step took.
func (c *Collector) Rest(used int) {
	for _, cl := range c.holders {
		cl.accepted, cl.nextRound = cl.accepted+1, cl.heldRound+1
	}
	c.awaitEveryone = c.awaitEveryone && len(c.held) == 0
	c.letGo()
	c.closed, c.resting, c.used = false, true, used
}

// Follow opens the upstream's round. Gradients that no step has taken stay, as far as max_staleness allows.
func (c *Collector) Follow(now time.Duration, round uint64, move Move, gate Gate) {
	if move == Stay {
		c.Restrict(now, gate)
		return
	}
	if move == Afresh {
		c.letGo()
		for _, cl := range c.roster.byName {
			cl.nextRound = 0
			c.slots.abandon(cl)
		}
	}
	// Only a round that ran to its end shows whom to expect.
	c.awaitEveryone = c.awaitEveryone || move == Afresh || !c.resting
	shortSince, wasShort := c.clock.shortSince, c.running() && !c.clock.reached
	c.round, c.gate, c.closed, c.resting, c.used = round, gate, false, false, 0
	if c.clock.open(now, round, c.baseTimeout()); wasShort {
		c.clock.shortSince = shortSince // or a lively upstream would hide a stall
	}
	c.expectFromLastRound(now)
	c.Reconfigure(now, c.settings)
	for _, cl := range c.holders {
		c.sight(cl, now)
		delete(c.awaited, cl)
	}
	c.checkQuorum(now)
}

// Hurry is for a round that the upstream has been past since the given time. With enough gradients it closes:
// even a stale answer makes the upstream wait for this gateway next time. Otherwise the result says until when it
// is worth waiting for more, which is as long as the expected clients need, and at least a timeout.
func (c *Collector) Hurry(now, since time.Duration) (giveUpAt time.Duration) {
	if c.running() && c.clock.reached {
		c.timeOut(now)
	}
	switch {
	case c.closed:
		return Never
	case !c.running() || len(c.held)+len(c.awaited) == 0:
		return now
	}
	_, due := c.slowestAwaited()
	return max(since+c.baseTimeout(), due)
}
