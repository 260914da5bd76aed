package model

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/robustgd/robustgd/internal/admin"
	"github.com/robustgd/robustgd/robustgd"
	"github.com/robustgd/robustgd/robustgd/round"
)

// ClientsAtOnce is how many clients a reader looks at before it lets go of the model's lock.
const ClientsAtOnce = 1000

// Survey picks the clients of a status. It reads a large fleet a part at a time, so that rounds go on meanwhile.
type Survey struct {
	collector *round.Collector
	verdicts  map[string]robustgd.Verdict
	shares    map[string]robustgd.Share
	next      int
	urgent    least[listed]
	missing   least[string]
}

// listed is a candidate for the clients of a status.
type listed struct {
	name string
	admin.ClientStatus
}

func byUrgency(a, b listed) int {
	if order := a.Compare(b.ClientStatus); order != 0 {
		return order
	}
	return cmp.Compare(a.name, b.name)
}

func (m *Model) newSurvey() *Survey {
	s := &Survey{collector: m.collector, verdicts: m.learner.Verdicts(), shares: m.learner.Shares()}
	s.urgent.compare, s.missing.compare = byUrgency, strings.Compare
	if name, missing := m.collector.MissingReference(); missing {
		s.missing.add(name)
	}
	for name := range s.verdicts {
		if m.collector.Find(name).Name == "" { // the collector has forgotten it
			s.consider(round.Record{Name: name})
		}
	}
	s.Advance()
	return s
}

// Advance reads the next clients, and reports whether there are more. It needs the model's lock, but may run beside a step.
func (s *Survey) Advance() (more bool) {
	for end := min(s.next+ClientsAtOnce, s.collector.Known()); s.next < end; s.next++ {
		s.consider(s.collector.RecordAt(s.next))
	}
	return s.next < s.collector.Known()
}

func (s *Survey) consider(r round.Record) {
	if r.Missing {
		s.missing.add(r.Name)
	}
	l := listed{r.Name, admin.ClientStatus{
		Accepted: r.Accepted, Refused: r.Refused, Verdict: s.verdicts[r.Name],
		Share: s.shares[r.Name].Share, Ignored: s.shares[r.Name].Ignored, LeftOut: r.LeftOut, Silent: r.Silent, Awaited: r.Awaited,
	}}
	if s.urgent.wants(l) {
		l.Refused, l.LastSeen = maps.Clone(l.Refused), seenAt(r)
		s.urgent.add(l)
	}
}

// Fill completes a status with what the survey has found.
func (s *Survey) Fill(status *admin.Status) {
	status.WaitingFor, status.Clients = append([]string{}, s.missing.sorted()...), map[string]admin.ClientStatus{}
	for _, l := range s.urgent.sorted() {
		status.Clients[l.name] = l.ClientStatus
	}
	for name, verdict := range s.verdicts {
		if _, listed := status.Clients[name]; verdict.Suspect && !listed {
			status.MoreSuspects = append(status.MoreSuspects, name)
		}
	}
	slices.Sort(status.MoreSuspects)
}

// LastSeen returns when a client's last message came, or the zero time.
func (m *Model) LastSeen(client string) time.Time { return m.collector.Find(client).LastSeen }

func seenAt(r round.Record) *time.Time {
	if r.LastSeen.IsZero() {
		return nil
	}
	return new(r.LastSeen)
}

// least keeps the [admin.MaxListed] least of the items that it is given.
type least[T any] struct {
	compare func(a, b T) int
	items   []T
	trimmed bool // the first MaxListed are in order, and none above them can be in
}

func (l *least[T]) wants(item T) bool {
	return !l.trimmed || l.compare(item, l.items[admin.MaxListed-1]) < 0
}

func (l *least[T]) add(item T) {
	if l.wants(item) {
		l.items = append(l.items, item)
	}
	if len(l.items) == 2*admin.MaxListed {
		l.items, l.trimmed = l.sorted(), true
	}
}

func (l *least[T]) sorted() []T {
	slices.SortFunc(l.items, l.compare)
	return l.items[:min(len(l.items), admin.MaxListed)]
}
