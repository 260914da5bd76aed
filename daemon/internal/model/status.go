package model

import (
	"maps"
	"time"

	"github.com/robustgd/robustgd/internal/admin"
	"github.com/robustgd/robustgd/internal/round"
	"github.com/robustgd/robustgd/refusal"
	"github.com/robustgd/robustgd/robustgd"
	"github.com/robustgd/robustgd/robustgd/alert"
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
	info := &transport.ModelInfo{
		Size: m.config.Size, Tensors: m.shown.tensors, Round: m.shown.round, Lineage: m.shown.lineage,
		MaxStaleness: m.config.Plan.Round.MaxStaleness, Oldest: m.shown.oldest,
		State: m.state(p), Have: p.Have, Need: p.Need, Clients: p.Full, Answered: m.collector.Holds(client),
		Checksums: m.shown.checksums,
	}
	if m.shown.compression != "" {
		info.Compression, info.Exact = m.shown.compression, m.shown.exact
	}
	return info
}

// Gauges is a reading whose cost does not grow with the model or the fleet.
type Gauges struct {
	robustgd.Status
	State        string
	Progress     round.Progress
	KnownClients int
	Evaluation   *admin.Evaluation // nil if there is none
	Active       alert.Active
	Refusals     map[refusal.Code]uint64 // since the start
	Ignored      uint64                  // messages that got no answer, as their senders were far over their allowance
}

// Gauges reads the model between steps.
func (m *Model) Gauges(now time.Duration) Gauges {
	p := m.collector.Progress(now)
	g := Gauges{
		Status: m.learner.Status(), State: m.state(p), Progress: p, KnownClients: m.collector.Known(),
		Active: m.learner.Active(), Refusals: maps.Clone(m.refused), Ignored: m.ignored, Evaluation: m.evaluation(),
	}
	g.Round = m.shown.round
	for event, count := range m.collector.Active() {
		g.Active[event] += count
	}
	return g
}

// Status reports on the model between steps. Its clients are for the survey to fill in.
func (m *Model) Status(now time.Duration) (admin.Status, *Survey) {
	p := m.collector.Progress(now)
	s := admin.Status{
		Model: m.config.Name, State: m.state(p), Size: m.config.Size, Figures: admin.Figures(m.learner.Status()),
		Have: p.Have, Need: p.Need, Full: p.Full, Upstream: m.role.upstream(), Experiment: m.experiment.ID(), Evaluation: m.evaluation(),
		KnownClients: m.collector.Known(), SilentClients: m.collector.Active()[alert.ClientsSilent],
	}
	s.Round = m.shown.round
	if m.failure != nil {
		s.WriteError = m.failure.Error()
	}
	return s, m.newSurvey()
}
