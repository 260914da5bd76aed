package round

import (
	"math"
	"time"
)

const (
	shortestTimeout = 10 * time.Second
	longestTimeout  = time.Hour

	stallRounds      = 5
	shortestStall    = 5 * time.Minute
	stallBeforeFirst = time.Hour

	// Never is the deadline of a collector that has nothing to time.
	Never = time.Duration(math.MaxInt64)
)

// roundClock holds the moments that the timeouts count from.
type roundClock struct {
	round        uint64
	openedAt     time.Duration
	shortSince   time.Duration // what a stall counts from; on a gateway it may lie in an earlier round
	firstAt      time.Duration // of the first gradient
	reached      bool          // the round holds min_clients
	reachedAt    time.Duration
	stretched    time.Duration // the deadline, once slow clients have extended it
	stretchedFor *client       // the slowest of them

	remindAt, remindEvery time.Duration
	reminded              bool

	typical  time.Duration      // running mean of a round's length; zero until one has closed
	openings [256]time.Duration // by round number, to time stale answers
}

func (k *roundClock) open(now time.Duration, round uint64, timeout time.Duration) {
	k.round, k.openedAt, k.shortSince, k.firstAt, k.reachedAt = round, now, now, now, now
	k.reached, k.reminded, k.stretched, k.stretchedFor = false, false, 0, nil
	k.remindAt, k.remindEvery = now+timeout, timeout
	k.openings[round%uint64(len(k.openings))] = now
}

// reconsider has the next tick work out again how long slow clients extend the round.
func (k *roundClock) reconsider(now time.Duration) { k.stretched = min(k.stretched, now) }

func (k *roundClock) close(now time.Duration) {
	length := max(now-k.openedAt, 1)
	if k.typical == 0 {
		k.typical = length
	}
	// One outage must not teach the clock that outages are typical.
	k.typical += (min(length, max(stallRounds*k.typical, shortestStall)) - k.typical) / 4
}

// openingOf returns when an earlier round opened, or the oldest opening that is remembered.
func (k *roundClock) openingOf(round uint64) time.Duration {
	remembered := uint64(len(k.openings))
	if k.round-round >= remembered {
		round = k.round - remembered + 1
	}
	return k.openings[round%remembered]
}

// baseTimeout is the configured timeout, or the least that the adaptive one can be.
func (c *Collector) baseTimeout() time.Duration {
	if c.settings.Timeout > 0 {
		return c.settings.Timeout
	}
	return shortestTimeout
}

// Deadline returns when [Collector.Tick] next has something to do. Any other call may change it.
func (c *Collector) Deadline() time.Duration {
	if !c.running() {
		return Never
	}
	return min(c.roundDeadline(), c.watch.checkAt)
}

func (c *Collector) roundDeadline() time.Duration {
	switch {
	case !c.running():
		return Never
	case c.clock.reached && c.complete(): // the last client of a cohort was refused
		return c.clock.openedAt
	case c.clock.reached:
		return max(c.closesAt(), c.cohort.holdsUntil())
	case c.have() >= c.need(): // a client has turned out to be faulty
		return c.clock.openedAt
	default:
		return min(c.clock.remindAt, c.stallsAt())
	}
}

// Tick lets time pass, which may close the round. It reports whether the round has been short of
// clients for so long that the caller should say so, and publish its parameters again.
func (c *Collector) Tick(now time.Duration) (remind bool) {
	if c.running() && now >= c.watch.checkAt {
		c.checkSilence(now)
	}
	c.checkQuorum(now)
	if now < c.roundDeadline() {
		return false
	}
	k := &c.clock
	if k.reached {
		if c.settings.Timeout == 0 {
			k.stretchedFor, k.stretched = c.slowestAwaited()
		}
		if now >= k.stretched {
			c.timeOut(now)
		}
		return false
	}
	if now >= c.stallsAt() {
		c.noteStalled(now)
	}
	if now < k.remindAt {
		return false
	}
	k.remindEvery = min(2*k.remindEvery, max(longestTimeout, c.settings.Timeout))
	k.remindAt, k.reminded = now+k.remindEvery, true
	return true
}

func (c *Collector) timeOut(now time.Duration) {
	if c.have() < c.settings.Clients { // a full round was waiting only for the reference
		for cl := range c.awaited {
			cl.missed()
		}
	}
	c.close(now)
}

func (c *Collector) closesAt() time.Duration {
	k := &c.clock
	if c.settings.Timeout > 0 {
		return k.reachedAt + c.settings.Timeout
	}
	return max(k.reachedAt+min(max(2*(k.reachedAt-k.firstAt), shortestTimeout), longestTimeout), k.stretched)
}

func (c *Collector) stallsAt() time.Duration {
	switch {
	case c.stalled:
		return Never
	case c.settings.StallAfter > 0:
		return c.clock.shortSince + c.settings.StallAfter
	case c.clock.typical == 0:
		return c.clock.shortSince + stallBeforeFirst
	default:
		return c.clock.shortSince + max(stallRounds*c.clock.typical, shortestStall)
	}
}
