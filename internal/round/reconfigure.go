package round

import (
	"math"
	"time"
)

// Reconfigure changes the rules, but not the size. An open round keeps each gradient that the new rules would
// have taken, and may close; the result says whether it let any go. Step a closed round first.
func (c *Collector) Reconfigure(now time.Duration, s Settings) (dropped bool) {
	// Whoever sent under the name of a new reference did so before it was reserved.
	if unproven := c.roster.byName[s.Reference]; unproven != nil && s.Reference != c.settings.Reference {
		c.slots.abandon(unproven)
	}
	old := c.settings
	if s != old {
		c.luck = luck{falseAlarms: -len(c.ignored)} // those may well get in now
	}
	c.settings, c.slots.limit = s, s.Slots()
	if c.closed || c.resting {
		return false
	}

	held, holders := c.held, c.holders
	c.held, c.holders, c.hasReference = nil, nil, false
	for i, g := range held {
		isReference := g.Client == s.Reference
		fits := isReference && s.Reference == old.Reference || !isReference && c.have() < s.Clients
		if fits && !c.tooOld(g.Round) && (!s.NeedsLoss || !math.IsNaN(float64(g.Loss))) {
			c.held, c.holders, c.hasReference = append(c.held, g), append(c.holders, holders[i]), c.hasReference || isReference
			continue
		}
		holders[i].holding, dropped = false, true
		c.slots.release(g.Values)
	}

	c.clock.reconsider(now)
	c.clock.remindAt, c.clock.remindEvery = now+c.baseTimeout(), c.baseTimeout()
	c.checkQuorum(now)
	return dropped
}
