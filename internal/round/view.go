package round

import (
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

// awaits counts in the known fleet while the round waits for everyone, as it does after a start.
func (c *Collector) awaits(cl *client) bool {
	_, expected := c.awaited[cl]
	return expected || c.awaitEveryone && cl.member && !cl.holding && !c.quarantined(cl.name)
}

// MissingReference returns the reference's name while the open round waits for it, whether or not it is known.
func (c *Collector) MissingReference() (name string, missing bool) {
	return c.settings.Reference, c.running() && c.settings.Reference != "" && !c.hasReference
}

// Record is the history of one client.
type Record struct {
	Name     string
	Accepted uint64
	Refused  map[refusal.Code]uint64 // the collector's own map: copy it to keep it
	LastSeen time.Time               // zero if that is unknown, or it has never been heard
	Heard    bool
	LeftOut  bool
	Silent   bool
	Awaited  bool
	Missing  bool // it is awaited, is not the reference, and the open round has a place for it
}

// Known returns how many clients the collector remembers.
func (c *Collector) Known() int { return len(c.roster.all) }

// RecordAt returns the i-th of the known clients. Their order holds from one call to the next, unless one is
// forgotten, so that a large fleet can be read a part at a time.
func (c *Collector) RecordAt(i int) Record { return c.record(c.roster.all[i]) }

// Find returns a client's record, which is empty if it is unknown.
func (c *Collector) Find(name string) Record {
	if cl := c.roster.byName[name]; cl != nil {
		return c.record(cl)
	}
	return Record{}
}

func (c *Collector) record(cl *client) Record {
	r := Record{Name: cl.name, Accepted: cl.accepted, Refused: cl.refused, LeftOut: cl.ignored, Silent: cl.silent, Awaited: c.awaits(cl)}
	r.Missing = r.Awaited && c.running() && cl.name != c.settings.Reference && c.have() < c.settings.Clients
	if cl.holding {
		r.Accepted++
	}
	r.Heard = cl.lastSeen != 0
	if cl.lastSeen > seenSometime {
		r.LastSeen = time.UnixMilli(cl.lastSeen).UTC()
	}
	return r
}

// Holds reports whether the open round has a gradient from this client, or has used one.
func (c *Collector) Holds(name string) bool {
	cl := c.roster.byName[name]
	return cl != nil && (cl.holding || c.resting && cl.nextRound > c.round)
}
