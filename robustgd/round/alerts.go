package round

import (
	"fmt"
	"time"

	"github.com/robustgd/robustgd/robustgd/alert"
)

const (
	staleRunToAlert = 10 // stale gradients in a row that leave a client out, the first time
	acceptsToClear  = 3
	maxLeftOut      = 200 // named at once; beyond that the fault is the config's, and has been reported
)

// exclusion follows whether a client's gradients keep coming too late to be learnt from.
type exclusion struct {
	staleRun   uint32
	staleRound uint64 // one more than the round that its latest stale gradient named
	staleIn    uint64 // the round that was open then
	accepts    uint8  // since it was last left out
	episodes   uint8  // each makes the next alert wait four times as long, so that it does not flap
}

func (c *Collector) raise(a alert.Alert) {
	a.Round = c.round
	c.alerts = append(c.alerts, a)
}

func (c *Collector) noteStalled(now time.Duration) {
	c.stalled = true
	c.raise(alert.Alert{
		Event: alert.RoundStalled, Have: new(c.have()), Need: new(c.settings.MinClients),
		Message: fmt.Sprintf("round %d has %d of the %d gradients that it needs after %s",
			c.round, c.have(), c.settings.MinClients, (now - c.clock.shortSince).Round(time.Second)),
		Action: fmt.Sprintf("The model is safe but not learning. Run `robustgd status %s` to see who is missing or refused, "+
			"then bring those clients back or lower min_clients.", c.settings.Model),
	})
}

func (c *Collector) noteResumed() {
	if !c.stalled {
		return
	}
	c.stalled = false
	c.raise(alert.Alert{
		Event: alert.RoundResumed, Have: new(c.have()), Need: new(c.settings.MinClients),
		Message: fmt.Sprintf("round %d has enough gradients again", c.round),
		Action:  "Nothing to do.",
	})
}

func (c *Collector) noteExcluded(cl *client, p Piece) {
	if cl.staleRound == p.Round+1 && (p.Offset > 0 || cl.staleIn == c.round) { // another frame or try of the same gradient
		return
	}
	cl.staleRound, cl.staleIn = p.Round+1, c.round
	if cl.staleRun++; cl.staleRun < staleRunToAlert<<(2*cl.episodes) {
		return
	}
	cl.accepts = 0
	if _, known := c.leftOut[cl]; known || len(c.leftOut) >= maxLeftOut {
		return
	}
	c.leftOut[cl] = struct{}{}
	c.raise(alert.Alert{
		Event: alert.ClientLeftOut, Client: cl.name,
		Message: fmt.Sprintf("the last %d gradients from %s came too late, so its data is not being learnt", cl.staleRun, cl.name),
		Action: "Raise max_staleness or timeout so that slow clients get in, or raise clients if rounds fill up without it. " +
			"If it names old rounds, check that it answers the parameters that it received last.",
	})
}

func (c *Collector) noteIncluded(cl *client) {
	cl.staleRun = 0
	if _, known := c.leftOut[cl]; !known {
		return
	}
	if cl.accepts++; cl.accepts >= acceptsToClear {
		cl.episodes = min(cl.episodes+1, 10)
		c.include(cl, fmt.Sprintf("gradients from %s are being used again", cl.name))
	}
}

// Release clears [alert.ClientLeftOut], which a client that has gone for good never would. It returns false if there was none.
func (c *Collector) Release(name string) bool {
	cl := c.roster.byName[name]
	_, leftOut := c.leftOut[cl]
	if leftOut {
		cl.staleRun = 0
		c.include(cl, fmt.Sprintf("an operator has released %s, so it no longer counts as left out", name))
	}
	return leftOut
}

func (c *Collector) include(cl *client, message string) {
	delete(c.leftOut, cl)
	c.raise(alert.Alert{Event: alert.ClientIncluded, Client: cl.name, Message: message, Action: "Nothing to do."})
}

// Active counts what each of the collector's lasting alerts holds for now.
func (c *Collector) Active() alert.Active {
	a := alert.Active{alert.ClientLeftOut: len(c.leftOut)}
	a.Set(alert.RoundStalled, c.stalled)
	return a
}
