package trainer

import (
	"cmp"
	"maps"
	"slices"

	"github.com/robustgd/robustgd/internal/admin"
	"github.com/robustgd/robustgd/robustgd"
	"github.com/robustgd/robustgd/robustgd/round"
	"github.com/robustgd/robustgd/transport"
)

func (t *Trainer) state(p round.Progress) string {
	switch heldUp := t.gateway.holdsUp(); {
	case t.published.finished:
		return transport.StateFinished
	case t.published.paused:
		return transport.StatePaused
	case heldUp != "":
		return heldUp
	case p.Waiting || t.failure != nil:
		return transport.StateWaiting
	default:
		return transport.StateTraining
	}
}

func (t *Trainer) info(client string) transport.ModelInfo {
	p := t.collector.Progress(t.now())
	info := transport.ModelInfo{
		Size: t.size, Round: t.published.round, MaxStaleness: t.model.Plan.Round.MaxStaleness,
		State: t.state(p), Have: p.Have, Need: p.Need, Answered: t.collector.Holds(client), Lineage: t.published.lineage,
	}
	for _, tensor := range t.layout.Tensors {
		info.Tensors = append(info.Tensors, transport.Tensor{Name: tensor.Name, Shape: tensor.Shape, Offset: tensor.Offset})
	}
	return info
}

// Status reports on the model.
func (t *Trainer) Status() (s admin.Status, err error) {
	err = t.onLoop(func() error {
		s = admin.Status{Model: t.name, Size: t.size, Figures: admin.Figures(t.engine.Status()), Upstream: t.gateway.status(), Checkpoints: t.listCheckpoints()}
		verdicts := t.engine.Verdicts()

		t.mu.Lock()
		defer t.mu.Unlock()
		p := t.collector.Progress(t.now())
		s.Round, s.State, s.Have, s.Need, s.Full = t.published.round, t.state(p), p.Have, p.Need, p.Full
		s.WaitingFor = t.collector.WaitingFor()
		s.WaitingFor = s.WaitingFor[:min(len(s.WaitingFor), admin.MaxListed)]
		s.KnownClients, s.Clients = t.collector.Known(), mostInNeedOfALook(t.collector, verdicts)
		if t.failure != nil {
			s.WriteError = t.failure.Error()
		}
		return nil
	})
	return s, err
}

// listed is a candidate for the clients of a status.
type listed struct {
	name string
	admin.ClientStatus
}

func newListed(name string, r round.Record, v robustgd.Verdict) listed {
	return listed{name, admin.ClientStatus{Accepted: r.Accepted, Refused: r.Refused, Verdict: v, LeftOut: r.LeftOut, Awaited: r.Awaited}}
}

func byNeed(a, b listed) int { return cmp.Or(a.Compare(b.ClientStatus), cmp.Compare(a.name, b.name)) }

// mostInNeedOfALook picks in one pass, since a fleet may have 100,000 names and the lock is held. It empties verdicts.
func mostInNeedOfALook(c *round.Collector, verdicts map[string]robustgd.Verdict) map[string]admin.ClientStatus {
	var best []listed
	var last *listed // of those known to be in
	trim := func() {
		slices.SortFunc(best, byNeed)
		if len(best) > admin.MaxListed {
			best, last = best[:admin.MaxListed], new(best[admin.MaxListed-1])
		}
	}
	consider := func(l listed) {
		if last == nil || byNeed(l, *last) < 0 {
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
