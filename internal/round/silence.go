package round

import (
	"fmt"
	"slices"
	"time"

	"github.com/robustgd/robustgd/internal/names"
	"github.com/robustgd/robustgd/robustgd/alert"
)

// shortestSilence is the least quiet that counts, however quick a client's rhythm. A shorter stall_after replaces it.
const shortestSilence = time.Minute

// An outage has settled once no further client has fallen silent for a while: settleLimits times the quiet that the
// latest one was allowed, and at most longestSettling.
const settleLimits, longestSettling = 20, 24 * time.Hour

// seenSometime is the lastSeen of a client that was heard at an unknown time. It precedes every real sighting.
const seenSometime = 1

// presence is when a client was last heard, and whether that is too long ago.
type presence struct {
	lastSeen   int64         // Unix milliseconds, which only people read; 0 is never
	quietSince time.Duration // its last message, or the end of the round that it was waiting on
	answeredAt time.Duration // its latest round's first gradient, in time or not,
	answeredIn uint64        // and the watch's serial number of that round; 0 is none since the start
	rhythm     Rhythm
	silent     bool
}

// watch looks out for clients that have gone quiet.
type watch struct {
	serial  uint64        // of the open round; unlike its number it never repeats
	since   time.Duration // the start, or the end of a pause: no quiet before it counts
	checkAt time.Duration
	silent  int

	reported   int // silent clients that the operator has been told of
	reportedAt time.Duration
	lostSince  bool          // a client that was heard after reportedAt has fallen silent
	settlesAt  time.Duration // when the latest outage is over, unless it grows
}

func (c *Collector) leastSilence() time.Duration {
	if after := c.settings.StallAfter; after > 0 {
		return min(after, shortestSilence)
	}
	return shortestSilence
}

// Heard notes any message from a client. at is the time of day, which is only reported.
func (c *Collector) Heard(now time.Duration, at time.Time, name string) {
	cl := c.know(name)
	cl.lastSeen, cl.quietSince = at.UnixMilli(), now
	c.endSilence(cl)
}

// noteAnswer learns a client's rhythm from one gradient a round, so that frames and retries do not count.
func (c *Collector) noteAnswer(now time.Duration, cl *client) {
	cl.quietSince = now
	c.endSilence(cl)
	if cl.answeredIn == c.watch.serial {
		return
	}
	if cl.answeredIn > 0 && cl.answeredAt >= c.watch.since {
		cl.rhythm.add(now-cl.answeredAt, c.leastSilence())
	}
	cl.answeredAt, cl.answeredIn = now, c.watch.serial
	if limit := cl.rhythm.limit(c.leastSilence()); limit != Never {
		c.watch.checkAt = min(c.watch.checkAt, now+limit)
	}
}

// quiet returns how long a client has had a round to answer and said nothing, and how long it may.
func (c *Collector) quiet(now time.Duration, cl *client) (quiet, limit time.Duration) {
	if cl.silent {
		return 0, Never
	}
	if cl.answeredIn != c.watch.serial {
		quiet = now - max(cl.quietSince, c.watch.since)
	}
	limit = cl.rhythm.limit(c.leastSilence())
	if quiet >= limit/2 && c.quarantined(cl.name) {
		quiet = 0
	}
	return quiet, limit
}

// checkSilence looks over the whole fleet, so it runs only when some client may be overdue, and a few times a minute at most.
func (c *Collector) checkSilence(now time.Duration) {
	w := &c.watch
	var doubtful []*client
	var overdueLimit time.Duration
	wait, fleet := Never, w.silent
	for _, cl := range c.roster.all {
		if quiet, limit := c.quiet(now, cl); limit != Never {
			wait, fleet = min(wait, limit-quiet), fleet+1
			if quiet >= limit/2 {
				doubtful = append(doubtful, cl)
			}
			if quiet >= limit {
				overdueLimit = max(overdueLimit, limit)
			}
		}
	}
	if w.checkAt = Never; wait != Never {
		w.checkAt = now + max(wait, c.leastSilence()/8)
	}

	// The operator hears of an outage when it begins, when it gets far worse, and once more when it has settled.
	due := now >= w.settlesAt
	if wait > 0 {
		c.clearSilence()
	} else {
		// Those who stopped together become overdue one by one. Taking the doubtful with the first gives one alert the whole count.
		for _, cl := range doubtful {
			cl.silent = true
			w.lostSince = w.lostSince || cl.quietSince >= w.reportedAt
		}
		w.silent += len(doubtful)
		due = due || w.worsened(len(doubtful), fleet)
		w.settlesAt = now + settleLimits*min(overdueLimit, longestSettling/settleLimits)
	}
	if w.hasNews() && due {
		w.reportedAt, w.lostSince = now, false
		c.reportSilence(fleet)
	} else if w.hasNews() {
		w.checkAt = min(w.checkAt, w.settlesAt)
	}
}

// hasNews is false for the few stragglers of an outage that has been reported, whose slow rhythms showed it late.
func (w *watch) hasNews() bool {
	unreported := w.silent - w.reported
	return unreported > 0 && (w.lostSince || unreported > w.reported/10)
}

// worsened reports whether an outage is far worse than was reported, now that some more have fallen silent together.
func (w *watch) worsened(together, fleet int) bool {
	left := fleet - w.silent + together
	return w.silent > 4*w.reported || w.silent >= w.reported+max(fleet/4, 1) || together >= max(left/10, 5)
}

func (c *Collector) reportSilence(fleet int) {
	var silent []string
	for _, cl := range c.roster.all {
		if cl.silent {
			silent = append(silent, cl.name)
		}
	}
	slices.Sort(silent)
	c.watch.reported = len(silent)
	c.roster.changes++ // not for each client, since a large fleet always has one that is falling silent
	c.raise(alert.Alert{
		Event: alert.ClientsSilent, Count: new(len(silent)), Clients: slices.Clone(silent[:min(len(silent), alert.MaxNamed)]),
		Message:  fmt.Sprintf("%d of %d clients have been quiet for far longer than is usual for them: %s", len(silent), fleet, names.FirstFew(silent)),
		Action:   "Check their power and their network, and what they have in common. Revoke or release those that are gone for good.",
		Remedies: []alert.Remedy{alert.Inspect},
	})
}

func (c *Collector) endSilence(cl *client) {
	if cl.silent {
		cl.silent = false
		c.watch.silent--
		c.clearSilence()
	}
}

// clearSilence ends the alert if no client is silent any more.
func (c *Collector) clearSilence() {
	w := &c.watch
	if w.silent == 0 && w.reported > 0 {
		c.roster.changes++
		c.raise(alert.Alert{Event: alert.ClientsHeard, Message: "no client is silent any more", Action: "Nothing to do."})
	}
	w.reported = min(w.reported, w.silent)
}
