package model

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/robustgd/robustgd/internal/admin"
	"github.com/robustgd/robustgd/internal/round"
	"github.com/robustgd/robustgd/robustgd"
)

// ClientsAtOnce is how many clients a reader looks at before it lets go of the model's lock.
const ClientsAtOnce = 1000

// walk visits every client. It reads a large fleet a part at a time, so that rounds go on meanwhile.
type walk struct {
	collector *round.Collector
	verdicts  map[string]robustgd.Verdict
	shares    map[string]robustgd.Share
	visit     func(round.Record)
	next      int
}

// start must run between steps.
func (w *walk) start(m *Model, visit func(round.Record)) {
	*w = walk{collector: m.collector, verdicts: m.learner.Verdicts(), shares: m.learner.Shares(), visit: visit}
	for name := range w.verdicts {
		if m.collector.Find(name).Name == "" { // the collector has forgotten it
			visit(round.Record{Name: name})
		}
	}
	w.Advance()
}

// Advance reads the next clients, and reports whether there are more. It needs the model's lock, but may run beside a step.
func (w *walk) Advance() (more bool) {
	for end := min(w.next+ClientsAtOnce, w.collector.Known()); w.next < end; w.next++ {
		w.visit(w.collector.RecordAt(w.next))
	}
	return w.next < w.collector.Known()
}

// status returns a client's entry, which is valid only under the model's lock until [detach] has had it.
func (w *walk) status(r round.Record) admin.ClientStatus {
	share := w.shares[r.Name]
	return admin.ClientStatus{
		Accepted: r.Accepted, Refused: r.Refused, Verdict: w.verdicts[r.Name],
		Share: share.Share, Ignored: share.Ignored, LeftOut: r.LeftOut, Silent: r.Silent, Awaited: r.Awaited,
	}
}

// detach completes the entry of a client that is kept. It allocates, which the others are spared.
func detach(c *admin.ClientStatus, r round.Record) {
	c.Refused = maps.Clone(c.Refused)
	if !r.LastSeen.IsZero() {
		c.LastSeen = new(r.LastSeen)
	}
}

// Survey picks the clients of a status.
type Survey struct {
	walk
	urgent  least[listed]
	missing least[string]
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
	s := &Survey{}
	s.urgent.compare, s.missing.compare = byUrgency, strings.Compare
	if name, missing := m.collector.MissingReference(); missing {
		s.missing.add(name)
	}
	s.start(m, s.consider)
	return s
}

func (s *Survey) consider(r round.Record) {
	if r.Missing {
		s.missing.add(r.Name)
	}
	if l := (listed{r.Name, s.status(r)}); s.urgent.wants(l) {
		detach(&l.ClientStatus, r)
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

// Sighting is whether a client has been heard, and when last.
type Sighting struct {
	Heard   bool
	Trained bool      // it has had a gradient accepted
	At      time.Time // zero if that is unknown
}

// LastSeen returns a client's last sighting.
func (m *Model) LastSeen(client string) Sighting {
	r := m.collector.Find(client)
	return Sighting{Heard: r.Heard, Trained: r.Accepted > 0, At: r.LastSeen}
}
