package runner

import (
	"errors"
	"maps"
	"math"
	"time"

	"github.com/robustgd/robustgd/daemon/internal/model"
	"github.com/robustgd/robustgd/internal/admin"
	"github.com/robustgd/robustgd/internal/experiment"
	"github.com/robustgd/robustgd/internal/jsonx"
	"github.com/robustgd/robustgd/internal/logs"
	"github.com/robustgd/robustgd/internal/store"
	"github.com/robustgd/robustgd/refusal"
	"github.com/robustgd/robustgd/robustgd"
	"github.com/robustgd/robustgd/transport"
)

// Report takes an evaluator's figures between two steps, and acknowledges them once they are stored.
func (r *Runner) Report(msg model.Message) {
	var reply model.Reply
	err := r.onLoop(func() (err error) {
		reply, err = r.record(msg)
		return err
	})
	if err != nil {
		reply = model.Reply{To: msg.From, Answer: transport.Refuse(r.Round(), refusal.New(refusal.Busy, "%v; try again", err))}
	}
	r.send(reply)
}

func (r *Runner) record(msg model.Message) (model.Reply, error) {
	var v model.Verdict
	r.update(func(now time.Duration) { v = r.model.Judge(now, msg) })
	if v.Model != nil {
		defer v.Model.Release()
	}
	if !v.Reply.Answer.OK {
		return v.Reply, nil
	}
	improved := v.Score != nil && v.Model != nil
	if improved {
		if err := experiment.KeepBest(r.saver.store, r.model.Experiment().ID(), *v.Score, r.model.Layout(), v.Model.Values); err != nil {
			return v.Reply, err
		}
	}
	r.settled(func(now time.Duration) { r.model.Record(now, msg.Report, v) })
	r.addFigures(msg.Report, improved)
	r.save()
	return v.Reply, r.model.Failure()
}

func rowOf(v robustgd.Vitals) experiment.Row {
	return experiment.Row{
		Round: v.Round, Time: experiment.Moment(time.Now().UnixMilli()), Loss: v.Loss, Spent: v.Spent, Budget: v.Budget, GradientNorm: v.GradientNorm,
	}
}

func (r *Runner) addFigures(report transport.Figures, improved bool) {
	row, kept := r.history.Row(report.Round)
	if !kept {
		vitals, unknown := r.model.Learner().Vitals(), math.NaN()
		if vitals.Round != report.Round {
			vitals = robustgd.Vitals{Round: report.Round, Loss: unknown, Spent: unknown, Budget: unknown, GradientNorm: unknown}
		}
		row = rowOf(vitals)
	}
	metrics := map[string]float64{}
	maps.Copy(metrics, row.Metrics)
	maps.Copy(metrics, report.Metrics)
	row.Metrics, row.Improved = metrics, row.Improved || improved
	r.history.Put(row)
}

// loadExperiment reads what a snapshot's attachments add to it. Training does not depend on them, so it goes on past damage.
func (r *Runner) loadExperiment(s *store.Snapshot) error {
	best, bestErr := experiment.BestScore(r.saver.store, s.Experiment.ID())
	history, err := experiment.LoadHistory(r.saver.store, s)
	r.history = history
	if e := &s.Experiment.Evaluation; best == nil || e.Best == nil || *best != *e.Best { // as after a crash between the two writes
		e.Best, e.Unimproved = best, 0
	}
	err = errors.Join(bestErr, err)
	if errors.Is(err, store.ErrUnreachable) || errors.Is(err, store.ErrNewerFormat) {
		return err
	}
	r.noteHistoryFailure(err)
	return nil
}

func (r *Runner) noteHistoryFailure(err error) {
	if err != nil && !errors.Is(err, store.ErrDeposed) {
		r.log.Warn("training goes on, but the history of rounds or the best model is incomplete: "+err.Error(), logs.Event("record_failed"))
	}
}

// Rows returns the history of rounds. It waits for a step that is under way.
func (r *Runner) Rows() ([]experiment.Row, error) { return r.rowsFrom(0) }

func (r *Runner) rowsFrom(round uint64) (rows []experiment.Row, err error) {
	err = r.onLoop(func() error { rows = r.history.From(round); return nil })
	return rows, err
}

// Rounds returns the history from a round on, in about so many bytes.
func (r *Runner) Rounds(from uint64, room int64) (page admin.HistoryPage, err error) {
	rows, err := r.rowsFrom(from)
	for _, row := range rows {
		if page.More = room < 0; page.More {
			break
		}
		page.Rounds, room = append(page.Rounds, row), room-int64(len(jsonx.Marshal(row)))
	}
	return page, err
}
