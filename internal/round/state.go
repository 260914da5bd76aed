package round

import (
	"container/list"
	"maps"
	"slices"
	"time"

	"github.com/robustgd/robustgd/refusal"
)

// State is what a collector keeps across a restart. It leaves out the open round, which clients answer again.
type State struct {
	Clients        []ClientState `cbor:"clients"` // latest first
	LeftOut        []string      `cbor:"left_out,omitempty"`
	Ignored        []string      `cbor:"ignored,omitempty"`
	IgnoredInGroup []string      `cbor:"ignored_in_group,omitempty"`
	Faulty         []string      `cbor:"faulty,omitempty"`
	Silent         int           `cbor:"silent,omitempty"` // clients that the operator has been told of
	Stalled        bool          `cbor:"stalled,omitempty"`
	TypicalRound   time.Duration `cbor:"typical_round"`
}

// ClientState is one client's part of a [State]. Its keys are numbers because there are many of them in every save.
type ClientState struct {
	Name      string                  `cbor:"1,keyasint"`
	Accepted  uint64                  `cbor:"2,keyasint,omitempty"`
	NextRound uint64                  `cbor:"3,keyasint,omitempty"`
	Refused   map[refusal.Code]uint64 `cbor:"4,keyasint,omitempty"`
	Need      time.Duration           `cbor:"5,keyasint,omitempty"` // of a slow client that is awaited, so that a restart waits for it too
	LastSeen  int64                   `cbor:"6,keyasint,omitempty"` // Unix milliseconds

	// Only a roster has these.
	Rhythm *Rhythm `cbor:"7,keyasint,omitempty"`
	Silent bool    `cbor:"8,keyasint,omitempty"`
}

// State returns a snapshot to store with an engine that is at the given round. It holds every client whose last
// gradient could still be sent again, so that none is ever used twice, and the counts of up to recent members
// and as many strangers.
func (c *Collector) State(round uint64, recent int) State {
	s := State{Silent: c.watch.reported, Stalled: c.stalled, TypicalRound: c.clock.typical}
	s.Clients = make([]ClientState, 0, min(c.Known(), recent))
	add := func(cl *client) {
		accepted, nextRound := c.counts(cl, round)
		saved := ClientState{Name: cl.name, Accepted: accepted, NextRound: nextRound, Refused: maps.Clone(cl.refused), LastSeen: cl.lastSeen}
		if cl.need > shortestTimeout/2 && cl.timed && (cl.holding || c.awaits(cl)) {
			saved.Need = cl.need
		}
		s.Clients = append(s.Clients, saved)
	}

	// Members are in the order of their last gradient, and that named a round at most MaxStaleness before its own.
	for e := c.roster.members.Front(); e != nil; e = e.Next() {
		cl := e.Value.(*client)
		longAgo := !cl.holding && cl.nextRound < c.round && (c.round-cl.nextRound)/2 >= c.settings.MaxStaleness
		if len(s.Clients) >= recent && longAgo {
			break
		}
		add(cl)
	}
	for e, n := c.roster.strangers.Front(), 0; e != nil && n < recent; e, n = e.Next(), n+1 {
		add(e.Value.(*client))
	}
	for cl, how := range c.ignored {
		names := s.reported(how)
		*names = append(*names, cl.name)
	}
	for cl := range c.faulty {
		s.Faulty = append(s.Faulty, cl.name)
	}
	for _, names := range [][]string{s.IgnoredInGroup, s.Ignored, s.LeftOut, s.Faulty} {
		slices.Sort(names)
	}
	return s
}

// reported returns the list of the ignored clients that were reported in the given way.
func (s *State) reported(how report) *[]string {
	return [...]*[]string{inGroup: &s.IgnoredInGroup, byName: &s.Ignored, leftOut: &s.LeftOut}[how]
}

// Roster returns every known client with its rhythm, latest first. That is too much for each save, and harmless to
// lose, so it is stored apart and seldom.
func (c *Collector) Roster() []ClientState {
	roster, rhythms := make([]ClientState, 0, c.Known()), make([]Rhythm, 0, c.Known())
	for _, clients := range []*list.List{c.roster.members, c.roster.strangers} {
		for e := clients.Front(); e != nil; e = e.Next() {
			cl := e.Value.(*client)
			rhythms = append(rhythms, cl.rhythm)
			roster = append(roster, ClientState{
				Name: cl.name, Accepted: cl.accepted, LastSeen: cl.lastSeen, Rhythm: &rhythms[len(rhythms)-1], Silent: cl.silent,
			})
		}
	}
	return roster
}

// RosterChanges counts the changes that a stored roster should not lag behind: clients that fell silent or were dismissed.
func (c *Collector) RosterChanges() uint64 { return c.roster.changes }

// Restore loads a snapshot, and a roster of any age, into a collector that has not been opened yet.
func (c *Collector) Restore(s State, roster []ClientState) {
	c.stalled, c.clock.typical = s.Stalled, s.TypicalRound
	if len(roster) > 0 || s.Silent > 0 {
		c.watch.checkAt = 0
	}
	// Format 1 stored no sightings, so there only its gradients show that a client was heard.
	undated := len(roster) == 0 && !slices.ContainsFunc(s.Clients, func(saved ClientState) bool { return saved.LastSeen != 0 })
	for _, saved := range slices.Backward(slices.Concat(s.Clients, roster)) {
		cl := c.know(saved.Name)
		cl.accepted, cl.nextRound, cl.refused = saved.Accepted, saved.NextRound, saved.Refused
		if cl.accepted > 0 {
			c.roster.promote(cl)
		}
		if undated && (saved.Accepted > 0 || len(saved.Refused) > 0) {
			saved.LastSeen = seenSometime
		}
		if saved.Rhythm != nil {
			cl.rhythm = *saved.Rhythm
		}
		if saved.LastSeen > cl.lastSeen || saved.Rhythm != nil { // else the roster is the later word
			cl.lastSeen, cl.silent = saved.LastSeen, saved.Silent && s.Silent > 0
		}
		if saved.Need > 0 {
			cl.need, cl.timed = min(saved.Need, longestWait), true
			c.sight(cl, 0)
		}
	}
	c.watch.silent, c.watch.reported = 0, s.Silent
	for _, cl := range c.roster.all {
		if cl.silent {
			c.watch.silent++
		}
	}
	for _, how := range []report{inGroup, byName, leftOut} {
		for _, name := range *s.reported(how) {
			cl := c.know(name)
			cl.ignored, c.ignored[cl] = true, how
		}
	}
	for _, name := range s.Faulty {
		c.faulty[c.know(name)] = struct{}{}
	}
}
