package round

import "time"

// A missed timeout adds missPenalty to a client's penalty, and a gradient that was worth the wait takes 1 off.
// So a client that misses fewer than one round in five is always awaited.
const (
	missPenalty = 4
	maxPenalty  = 30 * missPenalty
)

// attendance decides whether a round waits for a client, and for how long.
type attendance struct {
	sighted bool // it has shown life in the open round
	timed   bool // need was measured on an accepted gradient
	penalty uint8
	backoff uint32 // rounds that it must lose by being late before it is awaited again

	beganAt time.Duration // when it could start on the open round
	took    time.Duration // for its latest accepted gradient
	need    time.Duration // what it has lately needed to answer

	traffic traffic
}

// traffic is how far a client has come with one round's download and upload.
type traffic struct {
	round   uint64
	values  int           // downloaded; during the upload, the model's size plus those uploaded
	movedAt time.Duration // when values last rose
}

// advance ignores a repeat, so that asking for the same values again gains no time.
func (t *traffic) advance(now time.Duration, round uint64, values int) {
	if round != t.round || values > t.values {
		*t = traffic{round, values, now}
	}
}

// mayOnlyRead reports whether the client has never sent a gradient, in time or late.
func (a *attendance) mayOnlyRead() bool { return !a.timed && a.need == 0 }

// needed rises at once and falls slowly, since losing a site costs more than waiting for it.
func (a *attendance) needed(took time.Duration) {
	a.need = max(took, a.need-(a.need-took)/4)
}

// answered records an accepted gradient. It was worth the wait if the round could have closed without it.
func (a *attendance) answered(now time.Duration, worthTheWait bool) {
	a.took, a.timed = now-a.beganAt, true
	a.needed(a.took)
	if worthTheWait && a.penalty > 0 {
		a.penalty--
	}
}

// missed records a timeout. The first is free. After the next ones the client is awaited only once it has lost
// 1, 2, 4 and so on rounds by being late, so one that comes and goes but is never late costs no more timeouts.
func (a *attendance) missed() {
	if a.penalty >= missPenalty {
		a.backoff = 1 << (a.penalty/missPenalty - 1)
	}
	a.penalty = min(a.penalty+missPenalty, maxPenalty)
}

// Fetching notes that a client has asked for a round's parameters, up to the index end. That is a sign of life,
// even if the daemon no longer holds them. It never closes the round or brings its deadline forward.
func (c *Collector) Fetching(now time.Duration, name string, round uint64, end int) {
	if round > c.round || c.gate.Finished || c.quarantined(name) {
		return
	}
	cl := c.know(name)
	if cl.holding {
		return
	}
	cl.traffic.advance(now, round, min(end, c.settings.Size))
	switch {
	case c.tooOld(round) && !c.gate.Paused:
		c.noteLate(now, cl, round, lateDownload)
	case cl.timed:
		c.sight(cl, c.clock.openedAt)
	default:
		c.sight(cl, now) // a newcomer was not there when the round opened
	}
}

// sight notes a sign of life. Only the first in a round sets when the client could start on it.
func (c *Collector) sight(cl *client, beganAt time.Duration) {
	if !cl.sighted {
		cl.sighted, cl.beganAt = true, beganAt
		c.sighted[cl] = struct{}{}
	}
	c.await(cl)
}

func (c *Collector) await(cl *client) {
	if cl.backoff == 0 && !c.quarantined(cl.name) {
		c.awaited[cl] = struct{}{}
	}
}

// expectFromLastRound awaits those who showed life in the round that just ended, but not a reader that it waited for in vain.
func (c *Collector) expectFromLastRound(now time.Duration) {
	clear(c.awaited)
	clear(c.overflowed)
	clear(c.cohort.due)
	for cl := range c.sighted {
		cl.sighted, cl.beganAt = false, now
		if !cl.mayOnlyRead() || cl.penalty == 0 {
			c.await(cl)
		}
		if cl.answeredIn == c.watch.serial { // it had nothing to say until now
			cl.quietSince = now
		}
	}
	clear(c.sighted)
	c.watch.serial++
	for cl, t := range c.slots.transfers {
		if c.tooOld(t.round) || c.quarantined(cl.name) {
			c.slots.abandon(cl)
		}
	}
}

// noteLate learns how long a client needs from its work on a round that is over. It can start on the open one only now.
func (c *Collector) noteLate(now time.Duration, cl *client, round uint64, sign lateSign) {
	if cl.holding {
		return
	}
	if sign != lateDownload {
		cl.need = max(cl.need, now-c.clock.openingOf(round))
		c.noteAnswer(now, cl)
	}
	if cl.losses.add(round, c.round, sign) && cl.backoff > 0 {
		cl.backoff--
	}
	c.sight(cl, now)
	cl.beganAt = now
	c.checkIgnored(cl, sign)
}
