package round

import (
	"slices"
	"time"
)

// The adaptive timeout waits for a slow client within these limits.
const (
	// patience is how many times the median client's time a round may wait: enough for a site
	// with 100 times the data of the quickest, and for its jitter.
	patience = 150
	// valueTime is what one float32 takes at 250 kbit/s, the slowest link whose transfers are awaited.
	valueTime = 128 * time.Microsecond
	// longestInFlight allows for parameters that have been sent, but still wait in a slow link's buffers.
	longestInFlight = 30 * time.Second
	longestWait     = 24 * time.Hour
	// A name that turns up after the first round and has only fetched may be a program that only reads. It gets
	// joinerPatience times the median client's time, or joinerWait if that is more.
	joinerPatience, joinerWait = 3, 3 * time.Minute
)

// slowestAwaited returns the awaited client that is due last, and when, as far as the adaptive timeout will wait.
func (c *Collector) slowestAwaited() (slowest *client, due time.Duration) {
	median := min(c.medianTime(), longestWait)
	computing := max(patience*median, shortestTimeout)
	joining := computing
	if !c.awaitEveryone {
		joining = min(max(joinerPatience*median, joinerWait), computing)
	}
	for cl := range c.awaited {
		if c.have() < c.settings.Clients || cl.name == c.settings.Reference {
			allowed := computing
			if cl.mayOnlyRead() {
				allowed = joining
			}
			if at := cl.dueAt(allowed); at > due {
				slowest, due = cl, at
			}
		}
	}
	transferring := 2 * time.Duration(c.settings.Size) * valueTime
	return slowest, min(due, c.clock.reachedAt+min(computing+transferring, longestWait))
}

// medianTime is what the middle client of a full round takes. Liars who are a minority cannot raise it
// above an honest client's time, and a crowd of latecomers does not count.
func (c *Collector) medianTime() time.Duration {
	times := make([]time.Duration, 0, len(c.holders)+len(c.awaited))
	for _, cl := range c.holders {
		times = append(times, cl.took)
	}
	for cl := range c.awaited {
		if cl.need > 0 {
			times = append(times, cl.need)
		}
	}
	if len(times) == 0 {
		return 0
	}
	slices.Sort(times)
	return times[(min(len(times), c.settings.Clients)-1)/2]
}

// dueAt is when to give up on the client. computing is the longest that it may compute.
func (a *attendance) dueAt(computing time.Duration) time.Duration {
	quiet := shortestTimeout
	// A newcomer gets all that time, unless it has missed a round with no sign of working on it.
	if !a.timed && (a.penalty == 0 || a.need > 0) {
		quiet = min(computing, longestTimeout) + min(time.Duration(a.traffic.values)*valueTime, longestInFlight)
	}
	due := a.beganAt + a.need + a.need/4
	if a.traffic.values > 0 {
		due = max(due, a.traffic.movedAt+quiet)
	}
	return due
}
