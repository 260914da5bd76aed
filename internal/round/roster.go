package round

import (
	"container/list"

	"github.com/robustgd/robustgd/refusal"
)

// MaxKnownClients bounds the clients that a collector remembers. Beyond it the longest unheard is forgotten.
const MaxKnownClients = 100_000

// maxStrangers bounds those among them that never had a gradient accepted, so that names which only
// ever send rubbish cannot push the working fleet out.
const maxStrangers = 10_000

// client is what the round logic remembers of one name.
type client struct {
	name   string
	place  *list.Element // in the roster's members or strangers
	index  int           // in its all
	member bool
	relay  string // that last named it in a cohort

	accepted  uint64
	refused   map[refusal.Code]uint64
	nextRound uint64 // its next gradient must name this round or a later one
	holding   bool   // the open round holds its gradient
	heldRound uint64 // that this gradient names
	transfer  transfer

	attendance
	exclusion
	presence
}

func (cl *client) countRefusal(code refusal.Code) {
	if cl.refused == nil {
		cl.refused = map[refusal.Code]uint64{}
	}
	cl.refused[code]++
}

// roster is the bounded set of known clients.
type roster struct {
	byName    map[string]*client
	all       []*client  // in an order that lets a long scan be interrupted
	changes   uint64     // see [Collector.RosterChanges]
	members   *list.List // latest accepted gradient first
	strangers *list.List // newest first
}

func newRoster() roster {
	return roster{byName: map[string]*client{}, members: list.New(), strangers: list.New()}
}

// record finds or adds a name, and returns the client that was forgotten to make room, if any.
// That is never one that is in use, and those are far fewer than either list holds by then.
func (r *roster) record(name string, inUse func(*client) bool) (cl, forgotten *client) {
	if cl = r.byName[name]; cl != nil {
		return cl, nil
	}
	switch {
	case r.strangers.Len() >= maxStrangers:
		forgotten = r.forgetLast(r.strangers, inUse)
	case len(r.byName) >= MaxKnownClients:
		forgotten = r.forgetLast(r.members, inUse)
	}
	cl = &client{name: name, index: len(r.all)}
	r.all = append(r.all, cl)
	cl.place = r.strangers.PushFront(cl)
	r.byName[name] = cl
	return cl, forgotten
}

func (r *roster) forgetLast(from *list.List, inUse func(*client) bool) *client {
	for e := from.Back(); e != nil; e = e.Prev() {
		if cl := e.Value.(*client); !inUse(cl) {
			from.Remove(e)
			delete(r.byName, cl.name)
			last := r.all[len(r.all)-1]
			r.all[cl.index], last.index = last, cl.index
			r.all = r.all[:len(r.all)-1]
			return cl
		}
	}
	return nil
}

// promote makes cl the latest member.
func (r *roster) promote(cl *client) {
	if cl.member {
		r.members.MoveToFront(cl.place)
		return
	}
	r.strangers.Remove(cl.place)
	cl.place, cl.member = r.members.PushFront(cl), true
}
