package runner

import (
	"context"
	"time"

	"github.com/robustgd/robustgd/daemon/internal/model"
	"github.com/robustgd/robustgd/internal/experiment"
)

// trainer is the [tier] of a model that takes its own steps.
type trainer struct {
	runner *Runner
	model  *model.Trainer
}

func (trainer) run(context.Context) {}
func (trainer) advance()            {}

func (t trainer) rollback(to *uint64) (uint64, error) {
	r, c := t.runner, &t.runner.checkpoints
	snapshot, err := c.recall(t.model.Learner(), to)
	if err != nil {
		return 0, err
	}
	if e := t.model.Experiment(); e.Evaluation.Best != nil && e.Evaluation.Best.Round > snapshot.Round {
		if err := experiment.DemoteBest(c.store, e.ID()); err != nil {
			return 0, err
		}
	}
	r.settled(func(time.Duration) { err = t.model.Rollback(snapshot) })
	if err == nil && c.after <= c.store.Newest().Round {
		c.keep(r.now(), t.model.Learner()) // so that the rollback itself can be undone
	}
	return snapshot.Round, err
}
