package model

import (
	"time"

	"github.com/robustgd/robustgd/config"
	"github.com/robustgd/robustgd/internal/admin"
	"github.com/robustgd/robustgd/internal/round"
	"github.com/robustgd/robustgd/internal/store"
	"github.com/robustgd/robustgd/robustgd"
)

// Trainer is a model that takes its own steps.
type Trainer struct {
	*Model
	engine *robustgd.Engine
}

// NewTrainer returns a trainer that is ready for [Model.Open].
func NewTrainer(cfg config.Model, from Origin) (t *Trainer, err error) {
	t = &Trainer{}
	t.Model = newModel(t, cfg, from.Layout)
	if from.Saved != nil {
		return t, t.resume(from)
	}
	t.engine, err = robustgd.New(cfg.Settings, from.Values)
	t.learner, t.experiment.Init = finisher{t.engine, t.Model}, from.Init
	return t, err
}

// Rollback opens a new round on an earlier snapshot, once that is saved. It may not come in the phase Stepping.
func (t *Trainer) Rollback(to *store.Snapshot) error {
	err := t.engine.Rollback(to.Engine, to.Vectors)
	if err == nil {
		t.phase, t.mustSync = Saving, true
		e := &t.experiment.Evaluation
		e.Unimproved, e.UndoneAfter, e.UndoneBefore = 0, to.Round, t.engine.Round()
		if e.Best != nil && e.Best.Round > to.Round {
			e.Best = nil
		}
	}
	return err
}

func (t *Trainer) restore(s robustgd.Settings, state robustgd.State, vectors map[string][]float64) ([]string, error) {
	engine, changes, err := robustgd.Restore(s, state, vectors)
	if err == nil {
		t.engine, t.learner = engine, finisher{engine, t.Model}
	}
	return changes, err
}

func (t *Trainer) open(now time.Duration)    { t.reopen(now) }
func (t *Trainer) stepped()                  {}
func (t *Trainer) proceed(now time.Duration) { t.reopen(now) }
func (t *Trainer) deadline() time.Duration   { return round.Never }
func (t *Trainer) difference() [][]byte      { return finisher{t.engine, t.Model}.Difference() }
func (t *Trainer) heldUp() string            { return "" }
func (t *Trainer) upstream() *admin.Upstream { return nil }
