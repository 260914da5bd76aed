package robustgd

import (
	"fmt"
	"math"
	"slices"

	"github.com/robustgd/robustgd/internal/optim"
	"github.com/robustgd/robustgd/robustgd/alert"
)

// Episode returns the round whose step was the first to be charged in the latest episode of corruption, and false
// if no step was ever charged. The state in which that round was open is the one to give [Engine.Rollback].
func (p *pipeline) Episode() (round uint64, ok bool) { return p.ledger.Episode() }

// Rollback opens a new round on the model of an earlier state, and takes ownership of that state's vectors.
//
// What describes the model goes back with it: the steps, the place in the schedule, spent and the exposure. So a
// finished model trains on. Momentum and the error bounds restart. Suspects, quarantines and a pause stay.
// After an error nothing has changed.
func (e *Engine) Rollback(to State, vectors map[string][]float64) error {
	model := vectors[optim.ModelKey]
	if len(model) != len(e.params) {
		return fmt.Errorf("the model of round %d has %d values, but this one has %d", to.Round, len(model), len(e.params))
	}
	if i := slices.IndexFunc(model, func(v float64) bool { return !(math.Abs(v) <= math.MaxFloat32) }); i >= 0 {
		return fmt.Errorf("value %d in the model of round %d is not finite in float32", i, to.Round)
	}
	e.guard.Reset()
	e.divergence.Before = nil
	e.restartFrom(model, to.Optimizer, 1)
	e.rule.Restore(to.Aggregate, vectors)

	p := &e.progress
	p.Steps, p.Loss, p.GradientNorm, p.Exposure = to.Steps, to.Loss, to.GradientNorm, to.exposureUnder(e.plan)
	action, remedies := "If the cause is still there, deal with the clients that were charged.", []alert.Remedy{alert.Inspect}
	if p.Paused {
		action, remedies = action+" Training is still paused.", append(remedies, alert.Resume)
	}
	e.raise(alert.Alert{
		Event: alert.RolledBack, ToRound: new(to.Round), Action: action, Remedies: remedies,
		Message: fmt.Sprintf("an operator went back to the model of round %d, which is now that of round %d", to.Round, p.Round),
	})
	e.ledger.Rewind(to.Ledger)
	e.raise()
	return nil
}

// restartFrom opens a new round with the optimizer at rest on model, at the place in its schedule that from has,
// and with its step times cut.
func (e *Engine) restartFrom(model []float64, from optim.State, cut float64) {
	e.optimizer = e.optimizer.Restart(model, from, cut)
	e.prover = newProver(e.plan, e.optimizer)
	e.history.Rewind()
	e.reopen()
	e.publish()
}
