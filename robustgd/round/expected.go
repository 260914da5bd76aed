package round

import "time"

// attendance decides whether a round waits for a client, and for how long.
type attendance struct {
	sighted bool          // it has shown life in the open round
	beganAt time.Duration // when it could start on the open round
	took    time.Duration // for its latest accepted gradient
	need    time.Duration // what it has lately needed to answer
	misses  uint8         // timeouts missed since its last accepted gradient
	skips   uint32        // it is awaited again once a sighting brings this to zero
}

// needed rises at once and falls slowly, since losing a site costs more than waiting for it.
func (a *attendance) needed(took time.Duration) {
	a.need = max(took, a.need-(a.need-took)/4)
}

// missed has the client awaited at its next sighting, then at its second, fourth, eighth and so on.
func (a *attendance) missed() {
	a.skips = 1 << a.misses
	a.misses = min(a.misses+1, 30)
}

// sight notes a sign of life: an accepted or stale gradient, or a transfer under way.
// beganAt is when the client could start on the open round; only its first sighting in a round sets that.
func (c *Collector) sight(cl *client, beganAt time.Duration) {
	if cl.sighted {
		return
	}
	cl.sighted, cl.beganAt = true, beganAt
	c.sighted[cl] = struct{}{}
	if cl.skips > 0 {
		cl.skips--
	}
	c.await(cl)
}

func (c *Collector) await(cl *client) {
	if cl.skips == 0 && !c.quarantined(cl.name) {
		c.awaited[cl] = struct{}{}
	}
}

// expectFromLastRound awaits those who showed life in the round that just ended.
func (c *Collector) expectFromLastRound(now time.Duration) {
	clear(c.awaited)
	for cl := range c.sighted {
		cl.sighted, cl.beganAt = false, now
		c.await(cl)
	}
	clear(c.sighted)
	for cl, t := range c.slots.transfers {
		if c.tooOld(t.round) || c.quarantined(cl.name) {
			c.slots.abandon(cl)
		}
	}
}

// noteStale learns from a late answer how long its sender needs. It can start on the open round only now.
func (c *Collector) noteStale(now time.Duration, cl *client, p Piece) {
	if cl.holding {
		return
	}
	cl.needed(now - c.clock.openingOf(p.Round))
	c.sight(cl, now)
	c.noteExcluded(cl, p)
}
