package round

import (
	"slices"
	"time"

	"github.com/robustgd/robustgd/refusal"
)

// relayPatience is how long a round waits for a relay that has stopped in the middle of its cohort.
const relayPatience = time.Minute

// cohort holds the clients whose gradients relays have announced for the open round, and not yet handed over.
type cohort struct {
	due     map[*client]struct{}
	movedAt time.Duration // when the last of their values came
}

// Expect takes a relay's word that these are its clients in the open round. The round then waits until each has been
// handed over, whatever the timeout, and no longer waits for the relay's other clients. A second call replaces the first.
func (c *Collector) Expect(now time.Duration, relay string, names []string) *refusal.Error {
	switch {
	case slices.Contains(names, c.settings.Reference):
		return refusal.New(refusal.Malformed, "a relay cannot speak for the reference, %s", c.settings.Reference)
	case c.closed || c.resting:
		return refusal.New(refusal.Busy, "round %d is over; try again", c.round)
	}
	for _, waitedFor := range []map[*client]struct{}{c.awaited, c.cohort.due} {
		for cl := range waitedFor {
			if cl.relay == relay {
				delete(waitedFor, cl)
			}
		}
	}
	named, members := make(map[*client]bool, len(names)), 0
	for _, name := range names {
		cl := c.know(name)
		if cl.member && !named[cl] {
			members++
		}
		named[cl], cl.relay = true, relay
		if !cl.holding {
			c.cohort.due[cl] = struct{}{}
		}
	}
	c.cohort.movedAt = now
	c.awaitEveryone = c.awaitEveryone && members < c.roster.members.Len()

	// What an earlier cohort left in a round that fell short gives way to this one.
	for i := len(c.holders) - 1; i >= 0 && c.have()+len(c.cohort.due) > c.settings.Clients; i-- {
		if cl := c.holders[i]; cl.relay == relay && !named[cl] && cl.name != c.settings.Reference {
			cl.holding = false
			c.slots.release(c.held[i].Values)
			c.held, c.holders = slices.Delete(c.held, i, i+1), slices.Delete(c.holders, i, i+1)
		}
	}
	c.checkQuorum(now)
	return nil
}

// excuse ends the wait for a client of a cohort whose gradient was refused, since its relay has no other.
func (c *Collector) excuse(cl *client) {
	if c.cohort.awaits(cl) {
		delete(c.cohort.due, cl)
		delete(c.awaited, cl)
	}
}

func (h *cohort) awaits(cl *client) bool {
	_, due := h.due[cl]
	return due
}

// holdsUntil returns the time before which no timeout closes the round.
func (h *cohort) holdsUntil() time.Duration {
	if len(h.due) == 0 {
		return 0
	}
	return h.movedAt + relayPatience
}
