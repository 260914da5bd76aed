package round

import (
	"fmt"
	"time"

	"github.com/robustgd/robustgd/refusal"
	"github.com/robustgd/robustgd/robustgd/alert"
)

// need returns how many gradients the open round must hold. Each client that is known to be faulty, and is not
// in the round, is one fewer liar that the others must outvote.
func (c *Collector) need() int {
	need, fewest := c.settings.MinClients, c.settings.Fewest()
	if need == fewest {
		return need
	}
	for _, name := range c.gate.Quarantined {
		if cl := c.roster.byName[name]; cl == nil || !cl.holding {
			need--
		}
	}
	for cl := range c.faulty {
		if c.inFleet(cl) && !c.quarantined(cl.name) {
			need--
		}
	}
	return max(need, fewest)
}

// inFleet reports whether a client can be one of those that the round lacks, and is no stray name beside a full fleet.
func (c *Collector) inFleet(cl *client) bool {
	return cl.name != c.settings.Reference && (cl.member || c.roster.members.Len() < c.settings.Clients)
}

// noteFaulty marks the sender of an invalid gradient, until it sends a valid one.
func (c *Collector) noteFaulty(cl *client) {
	if c.settings.Spare > 0 && !cl.holding && c.inFleet(cl) && (cl.member || len(c.faulty) < c.settings.Clients) {
		c.faulty[cl] = struct{}{}
	}
}

// noteOverflow counts a gradient that is not finite against the round's parameters, if its sender had a sound one in the last round.
func (c *Collector) noteOverflow(cl *client, why *refusal.Error) {
	if why.Code == refusal.NonFinite && cl.nextRound > 0 && !c.tooOld(cl.nextRound) && !cl.holding && !c.quarantined(cl.name) {
		c.overflowed[cl] = struct{}{}
	}
}

// Overflowed returns how many clients that were sound have so far answered the open round only with values that are not finite.
// It returns 0 while the others can close the round without them, since a bad batch must not cost those their work.
func (c *Collector) Overflowed() int {
	others := c.have() + max(len(c.cohort.due), len(c.awaited)-len(c.overflowed))
	if others >= c.need() && !c.stalled {
		return 0
	}
	return len(c.overflowed)
}

// checkQuorum starts the timeout once the round has the gradients that it needs, and closes it if none is missing.
func (c *Collector) checkQuorum(now time.Duration) {
	if c.closed || c.resting {
		return
	}
	reached := c.have() >= c.need()
	if reached && !c.clock.reached {
		c.clock.reachedAt = now
		c.noteResumed()
	}
	c.clock.reached = reached
	if c.running() && reached && c.complete() {
		c.close(now)
	}
}

// complete reports whether the round has its reference, and is full or misses nobody.
func (c *Collector) complete() bool {
	if c.settings.Reference != "" && !c.hasReference {
		return false
	}
	everyoneIn := len(c.awaited) == 0 && len(c.cohort.due) == 0 &&
		(!c.awaitEveryone || c.have() >= c.settings.Clients-len(c.gate.Quarantined))
	return everyoneIn || c.have() == c.settings.Clients
}

func (c *Collector) noteStalled(now time.Duration) {
	c.stalled = true
	otherwise := "lower min_clients"
	if c.settings.Spare > 0 { // min_clients is what tolerate demands
		otherwise = "lower tolerate, which lets fewer go on with less protection"
	}
	c.raise(alert.Alert{
		Event: alert.RoundStalled, Have: new(c.have()), Need: new(c.need()),
		Message: fmt.Sprintf("round %d has %d of the %d gradients that it needs after %s",
			c.round, c.have(), c.need(), (now - c.clock.shortSince).Round(time.Second)),
		Action:   "The model is safe but not learning. See who is missing or refused, then bring those clients back or " + otherwise + ".",
		Remedies: []alert.Remedy{alert.Inspect},
	})
}

func (c *Collector) noteResumed() {
	if !c.stalled {
		return
	}
	c.stalled = false
	c.raise(alert.Alert{
		Event: alert.RoundResumed, Have: new(c.have()), Need: new(c.need()),
		Message: fmt.Sprintf("round %d has enough gradients again", c.round),
		Action:  "Nothing to do.",
	})
}
