package runner

import (
	"maps"
	"runtime"
	"time"

	"github.com/robustgd/robustgd/daemon/internal/model"
	"github.com/robustgd/robustgd/internal/admin"
	"github.com/robustgd/robustgd/internal/experiment"
	"github.com/robustgd/robustgd/internal/store"
	"github.com/robustgd/robustgd/robustgd"
	"github.com/robustgd/robustgd/robustgd/alert"
)

// Gauges is a reading of one model. Its cost does not grow with the model or the fleet.
type Gauges struct {
	model.Gauges
	Totals
	LastAlert  uint64
	Unnotified int           // alerts that the hook has yet to take
	SinceStep  time.Duration // since the last step, or else the start
}

// Totals only rise while the process runs, wherever the model is put back to.
type Totals struct {
	Applied   uint64 // steps, with those of the stored state that the process started from
	Rounds    uint64
	Gradients uint64
	StepTime  time.Duration
}

// meter counts the steps.
type meter struct {
	totals Totals
	stepAt time.Duration
}

func (m *meter) noteStep(began, ended time.Duration, gradients int, before, after robustgd.Vitals) {
	m.stepAt = ended
	m.totals.Applied += after.Steps - before.Steps
	m.totals.Rounds++
	m.totals.Gradients += uint64(gradients)
	m.totals.StepTime += ended - began
}

// read runs f between steps, under the model's lock.
func (r *Runner) read(f func(now time.Duration)) error {
	return r.onLoop(func() error {
		r.mu.Lock()
		defer r.mu.Unlock()
		f(r.now())
		return nil
	})
}

// briefly runs read under the model's lock, and then lets those who wait for it go first.
func (r *Runner) briefly(read func()) {
	r.mu.Lock()
	read()
	r.mu.Unlock()
	runtime.Gosched()
}

// Status waits for a step that is under way.
func (r *Runner) Status() (s admin.Status, err error) {
	var survey *model.Survey
	err = r.read(func(now time.Duration) {
		s, survey = r.model.Status(now)
		s.Checkpoints = r.checkpoints.list(r.model.Learner())
		if s.WriteError == "" && r.outbox.historyErr != nil {
			s.WriteError = r.outbox.historyErr.Error()
		}
		g := r.gauges(now)
		maps.DeleteFunc(g.Active, func(_ alert.Event, count int) bool { return count == 0 })
		s.ActiveAlerts, s.NotifyWaiting = g.Active, g.Unnotified
		if err := r.outbox.hook.Failure(); err != nil {
			s.NotifyError = err.Error()
		}
	})
	if err != nil {
		return s, err
	}
	for more := true; more; {
		r.briefly(func() { more = survey.Advance() })
	}
	survey.Fill(&s)
	neverHeard := r.neverHeard()
	s.NeverHeard, s.NeverHeardCount = neverHeard[:min(len(neverHeard), admin.MaxListed)], len(neverHeard)
	return s, nil
}

// Gauges waits for a step that is under way.
func (r *Runner) Gauges() (g Gauges, err error) {
	err = r.read(func(now time.Duration) { g = r.gauges(now) })
	return g, err
}

func (r *Runner) gauges(now time.Duration) Gauges {
	g := Gauges{Gauges: r.model.Gauges(now), Totals: r.meter.totals, LastAlert: r.outbox.lastID, SinceStep: now - r.meter.stepAt}
	g.Unnotified = r.outbox.hook.Owed(0)
	g.Active.Set(alert.StateWriteFailed, r.outbox.writeFailed)
	g.Active.Set(alert.CertificateExpiring, r.outbox.certificate == alert.CertificateExpiring)
	g.Active.Set(alert.CertificateExpired, r.outbox.certificate == alert.CertificateExpired)
	return g
}

// Alerts returns all the alerts that are kept, oldest first.
func (r *Runner) Alerts() ([]store.Alert, error) { return r.outbox.all() }

// AlertsAfter returns the alerts whose ids are above id, in about so many bytes.
func (r *Runner) AlertsAfter(id uint64, room int64) (admin.HistoryPage, error) {
	alerts, err := r.Alerts()
	if len(alerts) > 0 && id > alerts[len(alerts)-1].ID { // JetStream has lost the latest, and a follower would miss the next ones
		id = 0
	}
	var page admin.HistoryPage
	for _, a := range after(alerts, id) {
		if page.More = room < 0; page.More {
			break
		}
		page.Alerts, room = append(page.Alerts, a.JSON), room-int64(len(a.JSON))
	}
	return page, err
}

// Export returns one of the models as a unit of the store's format.
func (r *Runner) Export(which experiment.Choice) (unit []byte, err error) {
	err = r.onLoop(func() error {
		learner := r.model.Learner()
		state, _ := learner.State()
		if state.Upstream.IsGateway && !state.Upstream.HasParams {
			return robustgd.ErrNoParams
		}
		snapshot := store.Snapshot{Round: learner.Round(), Layout: r.model.Layout(), Vectors: map[string][]float64{store.ModelVector: learner.Model()}}
		snapshot.Engine.Upstream = state.Upstream
		snapshot.Experiment.Number = r.model.Experiment().Number
		chosen, err := experiment.Choose(r.saver.store, &snapshot, which)
		if err != nil {
			return err
		}
		chosen.Vectors = map[string][]float64{store.ModelVector: chosen.Vectors[store.ModelVector]}
		unit, err = chosen.Bytes()
		return err
	})
	return unit, err
}
