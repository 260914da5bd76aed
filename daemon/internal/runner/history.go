package runner

import (
	"errors"
	"maps"
	"math"
	"time"

	"github.com/robustgd/robustgd/internal/admin"
	"github.com/robustgd/robustgd/internal/experiment"
	"github.com/robustgd/robustgd/internal/jsonx"
	"github.com/robustgd/robustgd/internal/logs"
	"github.com/robustgd/robustgd/internal/store"
	"github.com/robustgd/robustgd/robustgd"
	"github.com/robustgd/robustgd/transport"
)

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
