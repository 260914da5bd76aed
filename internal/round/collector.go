package round

import (
	"fmt"
	"time"

	"github.com/robustgd/robustgd/robustgd/alert"
)

// Collector gathers the gradients of one round after another.
type Collector struct {
	settings Settings
	gate     Gate
	roster   roster
	slots    slots

	round        uint64
	started      bool // Open has been called
	closed       bool
	closedFull   bool       // the last round to close had no place left
	resting      bool       // a gateway's round has had its step, and the next is not there yet
	used         int        // the gradients of that step
	held         []Gradient // the reference's among them
	holders      []*client  // the senders of held
	hasReference bool

	awaitEveryone bool // nothing is known of the fleet in the first round after a start
	sighted       map[*client]struct{}
	awaited       map[*client]struct{}
	cohort        cohort
	clock         roundClock

	stalled    bool
	faulty     map[*client]struct{} // their last gradient was invalid; kept only where Spare allows for them
	overflowed map[*client]struct{} // see [Collector.Overflowed]
	ignored    map[*client]report
	luck       luck
	watch      watch
	alerts     []alert.Alert
}

// Gate is what the engine or the operator has decided about who may send.
type Gate struct {
	Paused, Finished bool
	Quarantined      []string
	Oldest           uint64 // gradients for earlier rounds are of no use, as after a rollback
}

// NewCollector returns a collector that refuses everything until its first [Collector.Open].
func NewCollector(s Settings) *Collector {
	return &Collector{
		settings:   s,
		roster:     newRoster(),
		slots:      newSlots(s),
		closed:     true,
		watch:      watch{checkAt: Never},
		sighted:    map[*client]struct{}{},
		faulty:     map[*client]struct{}{},
		overflowed: map[*client]struct{}{},
		ignored:    map[*client]report{},
		awaited:    map[*client]struct{}{},
		cohort:     cohort{due: map[*client]struct{}{}},
	}
}

// Open starts a round. If its number is higher than the last one's, the gradients of that one count as used;
// if not, they may be sent again. The slices that [Collector.Gradients] returned are reused from here on.
func (c *Collector) Open(now time.Duration, round uint64, gate Gate) {
	for _, cl := range c.holders {
		cl.accepted, cl.nextRound = c.counts(cl, round)
	}
	c.letGo()
	if c.gate.Paused || c.gate.Finished || !c.started {
		c.watch.since = now
	}
	c.awaitEveryone, c.started = !c.started, true
	c.round, c.gate, c.closed = round, gate, false
	c.clock.open(now, round, c.baseTimeout())
	c.expectFromLastRound(now)
}

// letGo empties the round.
func (c *Collector) letGo() {
	for i, cl := range c.holders {
		cl.holding = false
		c.slots.release(c.held[i].Values)
	}
	c.held, c.holders, c.hasReference = c.held[:0], c.holders[:0], false
}

// Restrict changes the gate in the middle of a round, which keeps what it holds.
func (c *Collector) Restrict(now time.Duration, gate Gate) {
	if c.gate.Paused && !gate.Paused || c.gate.Finished && !gate.Finished {
		c.clock.open(now, c.round, c.baseTimeout()) // time spent paused is nobody's delay
		c.watch.since, c.cohort.movedAt = now, now
	}
	c.gate = gate
	for cl := range c.awaited {
		if c.quarantined(cl.name) {
			delete(c.awaited, cl)
		}
	}
	c.clock.reconsider(now)
	c.checkQuorum(now)
}

// Closed reports whether the round is ready for its step.
func (c *Collector) Closed() bool { return c.closed }

// Gradients returns what a closed round holds. The caller may reorder and overwrite it until the next Open.
func (c *Collector) Gradients() []Gradient { return c.held }

// TakeAlerts returns the alerts raised since the last call.
func (c *Collector) TakeAlerts() []alert.Alert {
	taken := c.alerts
	c.alerts = nil
	return taken
}

// HasAlerts reports whether TakeAlerts would return any.
func (c *Collector) HasAlerts() bool { return len(c.alerts) > 0 }

func (c *Collector) raise(a alert.Alert) {
	a.Round = c.round
	c.alerts = append(c.alerts, a)
}

// Active counts what each of the collector's lasting alerts holds for now.
func (c *Collector) Active() alert.Active {
	a := alert.Active{alert.ClientIgnored: len(c.ignored), alert.ClientLeftOut: c.reported(leftOut), alert.ClientsSilent: c.watch.silent}
	a.Set(alert.RoundStalled, c.stalled)
	return a
}

// have counts the gradients held, without the reference's.
func (c *Collector) have() int {
	if c.hasReference {
		return len(c.held) - 1
	}
	return len(c.held)
}

func (c *Collector) running() bool {
	return !c.closed && !c.resting && !c.gate.Paused && !c.gate.Finished
}

// hold counts a whole gradient towards the round.
func (c *Collector) hold(now time.Duration, cl *client, g Gradient) {
	c.held, c.holders = append(c.held, g), append(c.holders, cl)
	if !cl.member && c.roster.members.Len() >= c.settings.Clients {
		clear(c.faulty) // it may be a replacement; a client that is still faulty soon shows it again
	}
	c.roster.promote(cl)
	cl.holding, cl.heldRound = true, g.Round
	c.sight(cl, c.clock.openedAt)
	delete(c.awaited, cl)
	delete(c.cohort.due, cl)
	delete(c.faulty, cl)
	delete(c.overflowed, cl)
	cl.answered(now, c.clock.reached)
	c.noteCounted(cl)
	c.noteAnswer(now, cl)
	if cl == c.clock.stretchedFor {
		c.clock.reconsider(now)
	}

	switch {
	case cl.name == c.settings.Reference:
		c.hasReference = true
	case c.have() == 1:
		c.clock.firstAt = now
	}
	c.checkQuorum(now)
}

func (c *Collector) close(now time.Duration) {
	c.closed, c.closedFull = true, c.have() == c.settings.Clients
	c.clock.close(now)
}

// counts returns a client's tally and next round as they stand once the engine is at the given round.
// A held gradient counts only after its step, since a restart before that loses it.
func (c *Collector) counts(cl *client, round uint64) (accepted, nextRound uint64) {
	if cl.holding && round > c.round {
		return cl.accepted + 1, cl.heldRound + 1
	}
	return cl.accepted, cl.nextRound
}

// Release clears the alerts about a late or silent client, which one that has gone for good never would.
// It returns false if there were none.
func (c *Collector) Release(name string) bool {
	cl := c.roster.byName[name]
	if cl == nil || !cl.ignored && !cl.silent {
		return false
	}
	c.dismiss(cl, fmt.Sprintf("an operator has released %s, so it no longer counts as left out", name))
	return true
}

// Forget is for a client that has been revoked: it is neither awaited nor missed, and the next to use its name
// counts as never heard. It returns false if the name was unknown.
func (c *Collector) Forget(name string) bool {
	cl := c.roster.byName[name]
	if cl == nil {
		return false
	}
	c.dismiss(cl, fmt.Sprintf("an operator has revoked %s", name))
	c.stopAwaiting(cl)
	c.slots.abandon(cl)
	if c.quarantined(name) {
		c.noteFaulty(cl)
	}
	cl.presence, cl.exclusion, cl.attendance = presence{}, exclusion{}, attendance{}
	return true
}

func (c *Collector) dismiss(cl *client, why string) {
	if cl.ignored {
		cl.losses.run = 0
		c.clearIgnored(cl, why)
	}
	if cl.silent {
		cl.rhythm, cl.answeredIn = Rhythm{}, 0
		c.endSilence(cl)
	}
	c.roster.changes++
}

// know returns the record of a client, forgetting another to make room if need be.
func (c *Collector) know(name string) *client {
	cl, forgotten := c.roster.record(name, c.inUse)
	if forgotten != nil {
		c.stopAwaiting(forgotten)
		delete(c.faulty, forgotten)
		c.endSilence(forgotten)
	}
	return cl
}

// stopAwaiting keeps this round and the next from waiting for a client.
func (c *Collector) stopAwaiting(cl *client) {
	delete(c.awaited, cl)
	delete(c.sighted, cl)
	delete(c.cohort.due, cl)
}

// inUse reports whether forgetting a client would lose its unfinished or announced gradient, or leave its alert uncleared.
func (c *Collector) inUse(cl *client) bool {
	return c.ignored[cl] != 0 || c.slots.transfers[cl] != nil || c.slots.lent[cl] != nil || c.cohort.awaits(cl)
}
