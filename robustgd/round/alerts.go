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

func (c *Collector) noteExcluded(cl *client, round uint64) {
	if cl.staleRound == round+1 { // another frame of the same gradient
		return
	}
	cl.staleRound = round + 1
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
	if cl.accepts++; cl.accepts < acceptsToClear {
		return
	}
	delete(c.leftOut, cl)
	cl.episodes = min(cl.episodes+1, 10)
	c.raise(alert.Alert{
		Event: alert.ClientIncluded, Client: cl.name,
		Message: fmt.Sprintf("gradients from %s are being used again", cl.name),
		Action:  "Nothing to do.",
	})
}
