package round

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/robustgd/robustgd/robustgd/alert"
)

const (
	roundsToIgnored  = 3
	lossesToLeftOut  = 10
	acceptsToClear   = 3
	acceptsToForgive = 100 // in a row, after which a client is judged as if it had never been ignored

	maxNamed   = 3   // clients with an alert of their own; one more alert stands for the rest
	maxIgnored = 200 // listed at once

	maxFalseAlarms = 2 // after which no run of losses is judged quickly
	// byChance is how likely a run of losses may be, somewhere in the fleet, and still count as more than bad luck.
	byChance = 1e-9
)

// lateSign is how a client showed that it was still working on a round that is over.
type lateSign uint8

const (
	lateGradient lateSign = iota // a gradient's first frame
	lateFrame                    // a further one
	lateForStep                  // a gradient that a gateway refused as busy, and which may come again
	lateDownload
)

// losses is a client's run of rounds that it worked on, but was too late for.
type losses struct {
	run         uint32
	first, last uint64 // the rounds that it worked on
	notedIn     uint64 // the round that was open at the latest loss
	settled     bool   // the gradient for last has come, so another is a new loss
}

// add reports whether the sign is of a new loss, and not a further frame or try of the same gradient.
func (l *losses) add(round, open uint64, sign lateSign) bool {
	isNew := l.run == 0 || round != l.last || sign == lateGradient && l.settled && open != l.notedIn
	if isNew {
		if l.run++; l.run == 1 {
			l.first = round
		}
		l.last, l.notedIn, l.settled = round, open, false
	}
	if sign == lateGradient {
		l.notedIn, l.settled = open, true
	}
	return isNew
}

// exclusion follows whether a client keeps being too late to be learnt from.
type exclusion struct {
	losses    losses
	ignored   bool
	cause     cause
	recovered bool  // it has lost a round before, and then got in
	accepts   uint8 // since it was last found to be ignored; once cleared, in a row
	episodes  uint8 // each makes the next alert wait four times as long, so that it does not flap
}

// cause is why rounds close without a client.
type cause uint8

const (
	tooSlow cause = iota
	timedOut
	crowdedOut
)

var causes = [...]struct{ reason, remedy string }{
	tooSlow:    {"it takes far longer than the other clients", "set timeout above the time that it needs, or raise max_staleness"},
	timedOut:   {"it takes longer than timeout allows", "raise or remove timeout, or raise max_staleness"},
	crowdedOut: {"rounds fill up with quicker clients", "raise clients to the size of the fleet, or raise max_staleness"},
}

// report says which alerts hold for an ignored client.
type report uint8

const (
	inGroup report = iota + 1
	byName
	leftOut // by name, and client_left_out too
)

// luck measures how often the fleet's clients lose a round and yet get into a later one, as they do by design
// where they outnumber the places. Those who never get in do not count, so they cannot hide each other.
type luck struct {
	lost, taken float64
	falseAlarms int // ignored clients that got in again, with the settings unchanged
}

func (l *luck) note(lost uint32, fleet int) {
	l.lost, l.taken = l.lost+float64(lost), l.taken+1
	if l.taken > 32*float64(fleet) {
		l.lost, l.taken = l.lost/2, l.taken/2
	}
}

// unlucky returns how many clients of the fleet would lose so many rounds in a row by chance.
func (l luck) unlucky(run uint32, fleet int) float64 {
	return float64(fleet) * math.Pow(l.lost/max(l.lost+l.taken, 1), float64(run))
}

// shutOut reports whether a client's losses are too many to be a mishap, or a sampled fleet's bad luck.
func (c *Collector) shutOut(cl *client, sign lateSign, why cause) bool {
	run := cl.losses.run
	if !cl.recovered && run <= roundsToIgnored && c.luck.falseAlarms < maxFalseAlarms {
		// A first run is judged quickly, since it can mislead only once for each client. One loss is enough
		// where a newcomer was timed from its download, and no later round will wait longer for it.
		hopeless := !cl.member && sign != lateDownload && cl.traffic.values > 0 && why != tooSlow
		return (run > 1 || hopeless) && c.round >= cl.losses.first+roundsToIgnored && c.luck.unlucky(max(run-1, 1), c.Known()) <= 1
	}
	return run >= roundsToIgnored<<(2*cl.episodes) && c.luck.unlucky(run, c.Known()) <= byChance
}

func (c *Collector) checkIgnored(cl *client, sign lateSign) {
	why := tooSlow
	if c.closedFull {
		why = crowdedOut
	} else if c.settings.Timeout > 0 {
		why = timedOut
	}
	if !cl.ignored {
		cl.accepts = 0
	}
	if !c.shutOut(cl, sign, why) {
		return
	}
	cl.ignored, cl.cause, cl.accepts = true, why, 0
	if c.ignored[cl] == 0 && len(c.ignored) < maxIgnored {
		c.reportIgnored(cl)
	}
	if c.ignored[cl] == byName && cl.losses.run >= lossesToLeftOut {
		c.ignored[cl] = leftOut
		c.raise(alert.Alert{
			Event: alert.ClientLeftOut, Client: cl.name, Action: cl.remedy(),
			Message: fmt.Sprintf("the last %d gradients from %s came too late, so its data is still not being learnt", cl.losses.run, cl.name),
		})
	}
}

func (c *Collector) reportIgnored(cl *client) {
	reason, grouped := causes[cl.cause].reason, c.reported(inGroup)
	a := alert.Alert{Event: alert.ClientIgnored, Reason: "late: " + reason, Action: cl.remedy()}
	if grouped == 0 && len(c.ignored) < maxNamed {
		c.ignored[cl], a.Client = byName, cl.name
		a.Message = fmt.Sprintf("%s has been too late for every round since round %d, so its data is not being learnt: %s", cl.name, cl.losses.first, reason)
		if cl.need >= time.Second {
			a.Message += fmt.Sprintf("; it needs about %s", cl.need.Round(time.Second))
		}
		c.raise(a)
	} else if c.ignored[cl] = inGroup; grouped == 0 {
		for other := range c.ignored {
			a.Clients = append(a.Clients, other.name)
		}
		slices.Sort(a.Clients)
		a.Count, a.Remedies = new(len(a.Clients)), []alert.Remedy{alert.Inspect}
		a.Message = fmt.Sprintf("at least %d clients keep being too late, the latest being %s: %s. Further ones raise no alert", len(c.ignored), cl.name, reason)
		c.raise(a)
	}
}

func (cl *client) remedy() string {
	return "To count slow clients, " + causes[cl.cause].remedy + ". If the client is quick, check that it answers the parameters that it received last."
}

// reported counts the ignored clients that were reported in the given way.
func (c *Collector) reported(how report) (n int) {
	for _, r := range c.ignored {
		if r == how {
			n++
		}
	}
	return n
}

// Warning returns what to tell a client whose gradients are not being counted, or "". The text changes only with the cause.
func (c *Collector) Warning(name string) string {
	cl := c.roster.byName[name]
	if cl == nil || !cl.ignored || cl.losses.run == 0 {
		return ""
	}
	return "this client's gradients keep coming too late, and are not being counted: " + causes[cl.cause].reason +
		". The operator can " + causes[cl.cause].remedy
}

// noteCounted ends a client's run of losses.
func (c *Collector) noteCounted(cl *client) {
	if !cl.ignored {
		c.luck.note(cl.losses.run, c.Known())
	}
	cl.recovered, cl.losses.run = cl.recovered || cl.losses.run > 0, 0
	switch cl.accepts = min(cl.accepts+1, acceptsToForgive); {
	case cl.ignored && cl.accepts >= acceptsToClear:
		cl.episodes = min(cl.episodes+1, 10)
		c.luck.falseAlarms++
		c.clearIgnored(cl, fmt.Sprintf("gradients from %s are being used again", cl.name))
	case cl.accepts == acceptsToForgive:
		cl.episodes = 0
	}
}

func (c *Collector) clearIgnored(cl *client, message string) {
	how := c.ignored[cl]
	delete(c.ignored, cl)
	cl.ignored = false
	a := alert.Alert{Event: alert.ClientCounted, Client: cl.name, Message: message, Action: "Nothing to do."}
	switch {
	case how == inGroup && c.reported(inGroup) == 0:
		a.Client, a.Message = "", "the clients that were reported together are no longer left out"
		c.raise(a)
	case how == byName:
		c.raise(a)
	case how == leftOut:
		c.raise(a)
		a.Event = alert.ClientIncluded
		c.raise(a)
	}
}
