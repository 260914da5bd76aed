package trainer

import (
	"maps"
	"sync/atomic"
	"time"

	"github.com/robustgd/robustgd/refusal"
	"github.com/robustgd/robustgd/robustgd"
	"github.com/robustgd/robustgd/robustgd/alert"
	"github.com/robustgd/robustgd/robustgd/round"
)

// Gauges is a reading of one model. Its cost does not grow with the model or the fleet.
type Gauges struct {
	robustgd.Status
	Totals
	State        string
	Progress     round.Progress
	KnownClients int
	Active       alert.Active
	LastAlert    uint64
	SinceStep    time.Duration // since the last step, or else the start
}

// Totals only rise while the process runs, whichever clients are forgotten and wherever the model is put back to.
type Totals struct {
	Applied   uint64 // steps, with those of the stored state that the process started from
	Rounds    uint64
	Gradients uint64
	StepTime  time.Duration
	Refusals  map[refusal.Code]uint64
	Ignored   uint64 // messages that got no answer, as their senders were far over their allowance
}

// meter counts for [Gauges] and keeps the [Series]. Without an HTTP listener it is nil, and does nothing.
type meter struct {
	totals  Totals // Refusals is behind the trainer's mutex, and the rest is the loop's
	ignored atomic.Uint64
	stepAt  time.Duration
	series  series
}

// Measure has the trainer keep what [Trainer.Gauges] and [Trainer.Series] report. Call it before [Trainer.Start].
func (t *Trainer) Measure() {
	t.meter = &meter{totals: Totals{Applied: t.engine.Vitals().Steps, Refusals: map[refusal.Code]uint64{}}}
}

func (m *meter) noteRefusal(code refusal.Code) {
	if m != nil {
		m.totals.Refusals[code]++
	}
}

func (m *meter) noteIgnored() {
	if m != nil {
		m.ignored.Add(1)
	}
}

// measuredStep is [robustgd.Engine.Step].
func (t *Trainer) measuredStep(gradients []round.Gradient) error {
	m := t.meter
	if m == nil {
		return t.engine.Step(gradients)
	}
	began, before := t.now(), t.engine.Vitals()
	if err := t.engine.Step(gradients); err != nil {
		return err
	}
	after := t.engine.Vitals()
	m.stepAt = t.now()
	m.totals.Applied += after.Steps - before.Steps
	m.totals.Rounds++
	m.totals.Gradients += uint64(len(gradients))
	m.totals.StepTime += m.stepAt - began
	m.series.add(Point{Vitals: Vitals(after), at: m.stepAt})
	return nil
}

// Gauges waits for a step that is under way.
func (t *Trainer) Gauges() (g Gauges, err error) {
	err = t.onLoop(func() error {
		g = Gauges{Status: t.engine.Status(), Active: t.engine.Active(), LastAlert: t.outbox.lastID, SinceStep: t.now() - t.meter.stepAt}
		g.Active.Set(alert.StateWriteFailed, t.outbox.writeFailed)
		g.Active.Set(alert.CertificateExpiring, t.outbox.certificate == alert.CertificateExpiring)
		g.Active.Set(alert.CertificateExpired, t.outbox.certificate == alert.CertificateExpired)

		t.mu.Lock()
		defer t.mu.Unlock()
		g.Totals = t.meter.totals
		g.Refusals, g.Ignored = maps.Clone(g.Refusals), t.meter.ignored.Load()
		g.Progress, g.KnownClients = t.collector.Progress(t.now()), t.collector.Known()
		g.Round, g.State = t.published.round, t.state(g.Progress)
		maps.Copy(g.Active, t.collector.Active())
		return nil
	})
	return g, err
}

// Series waits for a step that is under way.
func (t *Trainer) Series() (s Series, err error) {
	err = t.onLoop(func() error {
		s = t.meter.series.snapshot(t.now())
		return nil
	})
	return s, err
}

// CanSave reports whether the latest save succeeded. It waits for no step.
func (t *Trainer) CanSave() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.failure == nil
}
