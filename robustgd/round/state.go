package round

import (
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
}

// State returns a snapshot to store with an engine that is at the given round. It holds every client whose last
// gradient could still be sent again, so that none is ever used twice, and the counts of up to recent members
// and as many strangers.
func (c *Collector) State(round uint64, recent int) State {
	s := State{Stalled: c.stalled, TypicalRound: c.clock.typical}
	s.Clients = make([]ClientState, 0, min(c.Known(), recent))
	add := func(cl *client) {
		accepted, nextRound := c.counts(cl, round)
		saved := ClientState{Name: cl.name, Accepted: accepted, NextRound: nextRound, Refused: maps.Clone(cl.refused)}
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

// Restore loads a snapshot into a collector that has not been opened yet.
func (c *Collector) Restore(s State) {
	c.stalled, c.clock.typical = s.Stalled, s.TypicalRound
	for _, saved := range slices.Backward(s.Clients) {
		cl := c.know(saved.Name)
		cl.accepted, cl.nextRound, cl.refused = saved.Accepted, saved.NextRound, saved.Refused
		if cl.accepted > 0 {
			c.roster.promote(cl)
		}
		if saved.Need > 0 {
			cl.need, cl.timed = min(saved.Need, longestWait), true
			c.sight(cl, 0)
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
