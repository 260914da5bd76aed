package model

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/robustgd/robustgd/internal/admin"
	"github.com/robustgd/robustgd/refusal"
	"github.com/robustgd/robustgd/robustgd"
	"github.com/robustgd/robustgd/robustgd/alert"
	"github.com/robustgd/robustgd/robustgd/round"
	"github.com/robustgd/robustgd/transport"
)

func (m *Model) state(p round.Progress) string {
	switch heldUp := m.role.heldUp(); {
	case m.shown.finished:
		return transport.StateFinished
	case m.shown.paused:
		return transport.StatePaused
	case heldUp != "":
		return heldUp
	case p.Waiting || m.failure != nil:
		return transport.StateWaiting
	default:
		return transport.StateTraining
	}
}

func (m *Model) info(now time.Duration, client string) *transport.ModelInfo {
	p := m.collector.Progress(now)
	return &transport.ModelInfo{
		Size: m.config.Size, Tensors: m.shown.tensors, Round: m.shown.round, Lineage: m.shown.lineage,
		MaxStaleness: m.config.Plan.Round.MaxStaleness,
		State:        m.state(p), Have: p.Have, Need: p.Need, Answered: m.collector.Holds(client),
	}
}

// Gauges is a reading whose cost does not grow with the model or the fleet.
type Gauges struct {
	robustgd.Status
	State        string
	Progress     round.Progress
	KnownClients int
	Active       alert.Active
	Refusals     map[refusal.Code]uint64 // since the start
	Ignored      uint64                  // messages that got no answer, as their senders were far over their allowance
}

// Gauges reads the model between steps.
func (m *Model) Gauges(now time.Duration) Gauges {
	p := m.collector.Progress(now)
	g := Gauges{
		Status: m.learner.Status(), State: m.state(p), Progress: p, KnownClients: m.collector.Known(),
		Active: m.learner.Active(), Refusals: maps.Clone(m.refused), Ignored: m.ignored,
	}
	g.Round = m.shown.round
	for event, count := range m.collector.Active() {
		g.Active[event] += count
	}
	return g
}

// Status reports on the model between steps.
func (m *Model) Status(now time.Duration) admin.Status {
	p, waitingFor := m.collector.Progress(now), m.collector.WaitingFor()
	s := admin.Status{
		Model: m.config.Name, State: m.state(p), Size: m.config.Size, Figures: admin.Figures(m.learner.Status()),
		Have: p.Have, Need: p.Need, Full: p.Full, WaitingFor: waitingFor[:min(len(waitingFor), admin.MaxListed)],
		Upstream: m.role.upstream(), KnownClients: m.collector.Known(), Clients: mostUrgent(m.collector, m.learner.Verdicts()),
	}
	for name, verdict := range m.learner.Verdicts() {
		if _, listed := s.Clients[name]; verdict.Suspect && !listed {
			s.MoreSuspects = append(s.MoreSuspects, name)
		}
	}
	slices.Sort(s.MoreSuspects)
	s.Round = m.shown.round
	if m.failure != nil {
		s.WriteError = m.failure.Error()
	}
	return s
}

// listed is a candidate for the clients of a status.
type listed struct {
	name string
	admin.ClientStatus
}

func newListed(name string, r round.Record, v robustgd.Verdict) listed {
	return listed{name, admin.ClientStatus{Accepted: r.Accepted, Refused: r.Refused, Verdict: v, LeftOut: r.LeftOut, Awaited: r.Awaited}}
}

func byUrgency(a, b listed) int {
	return cmp.Or(a.Compare(b.ClientStatus), cmp.Compare(a.name, b.name))
}

// mostUrgent picks the clients that most need a look. It takes one pass, since a fleet may have 100,000 names and the lock is held. It empties verdicts.
func mostUrgent(c *round.Collector, verdicts map[string]robustgd.Verdict) map[string]admin.ClientStatus {
	var best []listed
	var last *listed // of those known to be in
	trim := func() {
		slices.SortFunc(best, byUrgency)
		if len(best) > admin.MaxListed {
			best, last = best[:admin.MaxListed], new(best[admin.MaxListed-1])
		}
	}
	consider := func(l listed) {
		if last == nil || byUrgency(l, *last) < 0 {
			if best = append(best, l); len(best) == 2*admin.MaxListed {
				trim()
			}
		}
	}
	for name, record := range c.Records() {
		consider(newListed(name, record, verdicts[name]))
		delete(verdicts, name)
	}
	for name, verdict := range verdicts { // whom the collector has forgotten
		consider(newListed(name, round.Record{}, verdict))
	}
	trim()

	clients := make(map[string]admin.ClientStatus, len(best))
	for _, l := range best {
		l.Refused = maps.Clone(l.Refused)
		clients[l.name] = l.ClientStatus
	}
	return clients
}
