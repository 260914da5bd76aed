package model

import (
	"reflect"
	"time"

	"go.uber.org/zap"

	"github.com/robustgd/robustgd/config"
	"github.com/robustgd/robustgd/modelfile"
)

// These are an operator's changes. None may come in the phase Stepping, so a round that has closed gets its step
// under the rules that closed it. Those that return a bool report whether they changed anything.

// Pause refuses gradients from now on.
func (m *Model) Pause(now time.Duration) bool {
	changed := m.changed(m.learner.Pause())
	m.collector.Restrict(now, m.learner.Gate())
	return changed
}

// Resume takes gradients again once that is saved.
func (m *Model) Resume() bool { return m.changed(m.learner.Resume()) }

// Release lifts what is held against a client.
func (m *Model) Release(client string) bool {
	wasLeftOut := m.collector.Release(client)
	return m.changed(m.learner.Release(client) || wasLeftOut)
}

// Forget drops what is known of a revoked client, so that the next to use its name starts afresh.
func (m *Model) Forget(client string) bool {
	known := m.collector.Forget(client)
	return m.changed(m.learner.Forget(client) || known)
}

// ResetBudget forgets every charge.
func (m *Model) ResetBudget() bool {
	m.learner.ResetBudget()
	return m.changed(true)
}

func (m *Model) changed(did bool) bool {
	m.mustSync = m.mustSync || did
	return did
}

// Runs reports whether the model has these settings already.
func (m *Model) Runs(cfg config.Model) bool {
	return cfg.Init == m.config.Init && cfg.Evaluation == m.config.Evaluation && reflect.DeepEqual(cfg.Settings, m.config.Settings)
}

// Reconfigure takes new settings of the same size. The open round keeps the gradients that are still of use.
func (m *Model) Reconfigure(now time.Duration, cfg config.Model, layout modelfile.Layout) error {
	m.gatherAlerts()
	state, vectors := m.learner.State()
	changes, err := m.role.restore(cfg.Settings, state, vectors)
	if err != nil {
		return err
	}
	m.noteChanges(changes)
	m.setLayout(layout)
	m.config, m.queue.share, m.mustSync = cfg, queueShare(cfg.Plan.Round.Tolerate), true
	if m.learner.Round() != state.Round { // a new optimizer has moved the parameters
		m.phase = Saving
	}
	m.collector.Restrict(now, m.learner.Gate())
	if dropped := m.collector.Reconfigure(now, cfg.Plan.Round); dropped && m.phase != Saving {
		m.Announce()
	}
	m.noteClosed()
	return nil
}

func (m *Model) noteChanges(changes []string) {
	for _, change := range changes {
		m.note(zap.WarnLevel, "config_changed", change)
	}
}
