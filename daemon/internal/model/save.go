package model

import (
	"time"

	"github.com/robustgd/robustgd/internal/round"
	"github.com/robustgd/robustgd/internal/store"
	"github.com/robustgd/robustgd/robustgd/alert"
)

// Save is a state that is ready to be stored. It shares the learner's vectors, so nothing but [Model.Handle] may
// be called until it has been.
type Save struct {
	*store.Snapshot
	Alerts   []alert.Alert // go into the same unit as the changes that they report
	MustSync bool
}

// Unsaved reports whether something is waiting for a save.
func (m *Model) Unsaved() bool {
	m.gatherAlerts()
	return m.phase == Saving || m.mustSync || len(m.alerts) > 0 || m.failure != nil
}

// Raise adds an alert that comes from outside the model.
func (m *Model) Raise(a alert.Alert) {
	a.Round = m.learner.Round()
	m.alerts = append(m.alerts, a)
}

func (m *Model) gatherAlerts() {
	m.alerts = append(append(m.alerts, m.collector.TakeAlerts()...), m.learner.TakeAlerts()...)
}

// Snapshot returns the state, with the counts of up to so many clients.
func (m *Model) Snapshot(clients int) Save {
	m.noteLineage()
	s := &store.Snapshot{Round: m.learner.Round(), Layout: m.layout, Experiment: m.experiment}
	s.Engine, s.Vectors = m.learner.State()
	s.Rounds = m.collector.State(s.Round, clients)
	m.gatherAlerts()
	return Save{Snapshot: s, Alerts: m.alerts, MustSync: m.mustSync || m.learner.Finished()}
}

// Roster returns every known client. It is stored apart from the state, and need only keep up with [Model.RosterChanges].
func (m *Model) Roster() []round.ClientState { return m.collector.Roster() }

// RosterChanges rises when clients fall silent, or an operator dismisses one.
func (m *Model) RosterChanges() uint64 { return m.collector.RosterChanges() }

// Saved lets clients see what the latest [Model.Snapshot] held.
func (m *Model) Saved(now time.Duration) {
	m.alerts, m.mustSync, m.failure = nil, false, nil
	if m.phase == Saving {
		m.role.proceed(now)
		m.noteProgress(now)
	}
	gate := m.learner.Gate()
	switch {
	case m.shown.finished != gate.Finished, m.shown.lineage != "" && m.shown.compression != m.config.Plan.Compression:
		m.showParams()
	case m.shown.paused && !gate.Paused:
		m.Announce()
	}
	m.shown.paused = gate.Paused
	m.collector.Restrict(now, gate)
	m.noteClosed()
}

// SaveFailed keeps clients at the published round. The wait has no end in sight, so their questions are answered now.
func (m *Model) SaveFailed(now time.Duration, err error) {
	m.failure = err
	for _, msg := range m.queue.takeQuestions() {
		m.answerQueued(now, msg)
	}
}

// Failure returns the error of the latest save.
func (m *Model) Failure() error { return m.failure }
