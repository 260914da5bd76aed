package round

import (
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/robustgd/robustgd/refusal"
)

// Progress says how far the open round has come.
type Progress struct {
	Have, Need, Full int
	// Waiting is true when the round is short of clients, and not merely because it has just opened.
	Waiting bool
}

// Progress reports on the open round.
func (c *Collector) Progress(now time.Duration) Progress {
	k := &c.clock
	return Progress{
		Have: c.have() + c.used, Need: c.need(), Full: c.settings.Clients,
		Waiting: c.running() && !k.reached && (c.awaitEveryone || k.reminded || now-k.openedAt >= time.Second),
	}
}

// WaitingFor names, in order, the expected clients that the open round does not hold yet.
func (c *Collector) WaitingFor() []string {
	names := []string{}
	if !c.running() {
		return names
	}
	candidates := maps.Keys(c.awaited)
	if c.awaitEveryone {
		candidates = maps.Values(c.roster.byName)
	}
	for cl := range candidates {
		if c.awaits(cl) && cl.name != c.settings.Reference && c.have() < c.settings.Clients {
			names = append(names, cl.name)
		}
	}
	if c.settings.Reference != "" && !c.hasReference {
		names = append(names, c.settings.Reference)
	}
	slices.Sort(names)
	return names
}

// awaits counts in the known fleet while the round waits for everyone, as it does after a start.
func (c *Collector) awaits(cl *client) bool {
	_, expected := c.awaited[cl]
	return expected || c.awaitEveryone && cl.member && !cl.holding && !c.quarantined(cl.name)
}

// Record is the history of one client.
type Record struct {
	Accepted uint64
	Refused  map[refusal.Code]uint64 // the collector's own map: copy it to keep it
	LeftOut  bool
	Awaited  bool
}

// Known returns how many clients the collector remembers.
func (c *Collector) Known() int { return len(c.roster.byName) }

// Records yields every known client, in no order.
func (c *Collector) Records() iter.Seq2[string, Record] {
	return func(yield func(string, Record) bool) {
		for name, cl := range c.roster.byName {
			r := Record{Accepted: cl.accepted, Refused: cl.refused, LeftOut: cl.ignored, Awaited: c.awaits(cl)}
			if cl.holding {
				r.Accepted++
			}
			if !yield(name, r) {
				return
			}
		}
	}
}

// Holds reports whether the open round has a gradient from this client, or has used one.
func (c *Collector) Holds(name string) bool {
	cl := c.roster.byName[name]
	return cl != nil && (cl.holding || c.resting && cl.nextRound > c.round)
}
