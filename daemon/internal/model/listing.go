package model

import (
	"cmp"
	"slices"
	"strings"
	"unicode"

	"github.com/robustgd/robustgd/internal/admin"
	"github.com/robustgd/robustgd/internal/round"
)

// PageSize is how many clients a [Listing] has.
const PageSize = 25

// Standing is a client's gravest kind of trouble. It leaves out what changes with every round, so that lists hold still.
type Standing string

// The standings that a client can have.
const (
	Quarantined Standing = "quarantined"
	Suspect     Standing = "suspect"
	Ignored     Standing = "ignored"
	LeftOut     Standing = "left_out"
	Silent      Standing = "silent"
	NeverHeard  Standing = "never_heard"
	Fine        Standing = "fine"
	Unseen      Standing = "unseen" // remembered with no last sighting, as after a revocation
)

var gravestFirst = []Standing{Quarantined, Suspect, Ignored, LeftOut, Silent, NeverHeard, Fine, Unseen}

func standingOf(c admin.ClientStatus, neverHeard, seen bool) Standing {
	return gravestFirst[slices.Index([]bool{c.Quarantined, c.Suspect, c.Ignored, c.LeftOut, c.Silent, neverHeard, seen, true}, true)]
}

// Place is where a client comes in a list: by standing, then by name.
type Place struct {
	Standing Standing `json:"standing"`
	Name     string   `json:"name"`
}

func (p Place) compare(other Place) int {
	if p.Standing != other.Standing {
		return cmp.Compare(slices.Index(gravestFirst, p.Standing), slices.Index(gravestFirst, other.Standing))
	}
	// A closing number counts as one, so that sensor-9 precedes sensor-10.
	return cmp.Or(strings.Compare(stem(p.Name), stem(other.Name)), cmp.Compare(len(p.Name), len(other.Name)), strings.Compare(p.Name, other.Name))
}

func stem(name string) string { return strings.TrimRightFunc(name, unicode.IsDigit) }

// Query chooses the clients of a [Listing]. The zero value asks for the first of all.
type Query struct {
	Text  string   // a part of the name, in any case
	Only  Standing // empty for all
	After Place    // the last client of the page before, if any
}

// compare puts first the client whose whole name was asked for, however many names contain it.
func (q Query) compare(a, b Place) int {
	switch exactA, exactB := strings.EqualFold(a.Name, q.Text), strings.EqualFold(b.Name, q.Text); {
	case exactA == exactB:
		return a.compare(b)
	case exactA:
		return -1
	default:
		return 1
	}
}

// Entry is one client in a [Listing].
type Entry struct {
	Place
	admin.ClientStatus
}

// Group is the clients of one standing.
type Group struct {
	Standing Standing `json:"standing"`
	Count    int      `json:"count"`
	Names    []string `json:"names"` // the first [PageSize]
}

// Listing is one page of the known and the enrolled clients.
type Listing struct {
	Groups  []Group `json:"groups"` // of all that match the query's text, gravest first
	Clients []Entry `json:"clients"`
	Before  int     `json:"before"` // matches on earlier pages
	Matches int     `json:"matches"`
}

// Search makes a [Listing].
type Search struct {
	walk
	query           Query
	neverHeard      []string
	groups          map[Standing]*members
	page            least[Entry]
	before, matches int
}

// members counts the clients of a standing, and keeps the first.
type members struct {
	count int
	first least[Place]
}

// Search begins one, between steps. neverHeard has the enrolled clients that have sent nothing, sorted by their bytes.
func (m *Model) Search(q Query, neverHeard []string) *Search {
	q.Text = strings.ToLower(strings.TrimSpace(q.Text))
	s := &Search{query: q, neverHeard: neverHeard, groups: map[Standing]*members{}}
	s.page.compare = func(a, b Entry) int { return q.compare(a.Place, b.Place) }
	for _, standing := range gravestFirst {
		s.groups[standing] = &members{first: least[Place]{compare: Place.compare}}
	}
	s.start(m, func(r round.Record) {
		if !r.Heard {
			if _, leftForFinish := slices.BinarySearch(neverHeard, r.Name); leftForFinish {
				return
			}
		}
		s.consider(r, false)
	})
	return s
}

func (s *Search) consider(r round.Record, neverHeard bool) {
	if !strings.Contains(strings.ToLower(r.Name), s.query.Text) {
		return
	}
	status := s.status(r)
	e := Entry{Place{standingOf(status, neverHeard, !r.LastSeen.IsZero()), r.Name}, status}
	group := s.groups[e.Standing]
	group.count++
	group.first.add(e.Place)
	if s.query.Only != "" && s.query.Only != e.Standing {
		return
	}
	s.matches++
	if s.query.After != (Place{}) && s.query.compare(e.Place, s.query.After) <= 0 {
		s.before++
	} else if s.page.wants(e) {
		detach(&e.ClientStatus, r)
		s.page.add(e)
	}
}

// Finish follows the last Advance, and needs no lock.
func (s *Search) Finish() Listing {
	for _, name := range s.neverHeard {
		s.consider(round.Record{Name: name}, true)
	}
	l := Listing{Clients: firstPage(s.page.sorted()), Before: s.before, Matches: s.matches}
	for _, standing := range gravestFirst {
		if t := s.groups[standing]; t.count > 0 {
			g := Group{Standing: standing, Count: t.count}
			for _, place := range firstPage(t.first.sorted()) {
				g.Names = append(g.Names, place.Name)
			}
			l.Groups = append(l.Groups, g)
		}
	}
	return l
}

func firstPage[T any](all []T) []T { return all[:min(len(all), PageSize)] }
