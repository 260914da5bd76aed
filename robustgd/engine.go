package robustgd

import (
	"errors"
	"fmt"

	"github.com/robustgd/robustgd/internal/optim"
	"github.com/robustgd/robustgd/internal/round"
	"github.com/robustgd/robustgd/internal/simd"
	"github.com/robustgd/robustgd/robustgd/internal/guard"
)

// Engine trains one model: it aggregates each round's gradients and takes a step. It is not safe for concurrent use.
type Engine struct {
	*pipeline
	optimizer  *optim.Optimizer
	prover     *prover
	guard      *guard.Guard
	divergence divergence
	difference [][]byte
	names      []string // of the round's clients, for SAPD
}

// New returns an engine at round 0, whose model is a copy of start, or zeros if that is nil.
func New(s Settings, start []float64) (*Engine, error) {
	s.Gateway = false
	plan, err := s.Resolve()
	if err != nil {
		return nil, err
	}
	if start != nil && len(start) != s.Size {
		return nil, fmt.Errorf("the starting model has %d values, but size is %d", len(start), s.Size)
	}
	p, err := startPipeline(plan, s.Seed)
	if err != nil {
		return nil, err
	}
	model := make([]float64, s.Size)
	copy(model, start)
	return newEngine(p, optim.New(plan.Optimizer, model), guard.Restore(plan.guardSettings(), guard.State{}, nil))
}

// Restore returns an engine that goes on from a state, and takes ownership of its vectors. The settings may have
// changed in anything but the size: the model is kept, and changes has a line for each thing that restarts.
// If a restart of momentum moves the parameters, they get a new round, so that no round has two values.
func Restore(s Settings, state State, vectors map[string][]float64) (e *Engine, changes []string, err error) {
	if state.Upstream.IsGateway {
		return nil, nil, errors.New("the saved state is a gateway's, but the config has no upstream")
	}
	s.Gateway = false
	p, pipelineChanges, err := restorePipeline(s, state, vectors)
	if err != nil {
		return nil, nil, err
	}
	optimizer, restarted := optim.Restore(p.plan.Optimizer, state.Optimizer, vectors)
	if e, err = newEngine(p, optimizer, guard.Restore(p.plan.guardSettings(), state.Guard, vectors)); err != nil {
		return nil, nil, err
	}
	e.divergence = state.Divergence
	e.divergence.Alarm = state.Diverging()
	if restarted {
		e.divergence.Tries = 0
	}
	// A trial ends if its suspect point has moved, or if the settings no longer allow one.
	showed := e.guard.Shows()
	if restarted || p.plan.OnDiverging == alertPolicy {
		e.guard.EndTrial()
		e.publish()
	}
	if showed && !e.guard.Shows() || restarted && state.Optimizer.LooksAhead(vectors) {
		e.reopen()
	}
	if e.progress.Round == state.Round {
		e.restorePublished(vectors[publishedKey])
	}
	switch {
	case restarted:
		changes = append(changes, fmt.Sprintf("the optimizer is now %v, so its momentum and the error bounds restart; the model is kept", p.plan.Optimizer))
	case !e.prover.restore(state.Bounds) && state.Bounds != nil:
		changes = append(changes, "a setting that the error bounds rest on has changed, so they restart")
	}
	return e, append(changes, pipelineChanges...), nil
}

func newEngine(p *pipeline, optimizer *optim.Optimizer, g *guard.Guard) (*Engine, error) {
	e := &Engine{pipeline: p, optimizer: optimizer, prover: newProver(p.plan, optimizer), guard: g}
	e.publish()
	if i := simd.FirstNonFinite(p.params); i >= 0 {
		return nil, fmt.Errorf("value %d of the model is %v, which is not finite in float32", i, optimizer.Query()[i])
	}
	return e, nil
}

// publish sets the parameters of the open round, with no loss to compression.
func (e *Engine) publish() {
	e.difference, e.gap = nil, 0
	if e.guard.Shows() {
		e.guard.Show(e.params, e.optimizer.Query())
	} else {
		simd.Narrow(e.params, e.optimizer.Query())
	}
}

// State returns what [Restore] needs; the model is the vector "model". Nothing is copied,
// so the result must be stored before the engine is next changed.
func (e *Engine) State() (State, map[string][]float64) {
	state, vectors := e.state()
	state.Optimizer, state.Bounds = e.optimizer.State(vectors), e.prover.save()
	state.Guard, state.Divergence = e.guard.State(vectors), e.divergence
	if e.gap > 0 {
		vectors[publishedKey] = e.packedParams
	}
	return state, vectors
}

// Model is the result of training so far, which differs from the parameters under momentum. It is valid until the next step.
func (e *Engine) Model() []float64 { return e.optimizer.Model() }

// Finished reports whether the steps that [Settings.Rounds] asks for have been taken.
func (e *Engine) Finished() bool { return e.plan.Rounds > 0 && e.progress.Steps >= e.plan.Rounds }

// Gate tells a [round.Collector] who may send.
func (e *Engine) Gate() round.Gate { return e.gate(e.Finished()) }

// Status reports on the model.
func (e *Engine) Status() Status {
	s := e.status()
	s.Optimizer, s.StepSize = e.optimizer.String(), e.optimizer.NextStepSize()
	s.Bounds, s.Weights = e.Bounds(), e.optimizer.Weights()
	return s
}

// Step takes one closed round: its gradients in any order, with the reference's among them. It may reorder the slice.
//
// The round number rises even if the step has to be discarded, which an alert then reports,
// or if the round was spent on finding out whether training diverges.
// An error means that the arguments were wrong, and that nothing has changed.
func (e *Engine) Step(gradients []Gradient) error {
	if e.Finished() {
		return ErrFinished
	}
	b, err := e.admit(gradients)
	if err != nil || !e.passesGuard(b) {
		return err
	}
	e.screen(&b)
	var failure error
	if e.plan.Round.NeedsLoss {
		e.weigh(b.gradients, b.rows)
	} else {
		failure = e.aggregate(b)
	}
	var speed float64
	if e.prover.active() {
		speed = e.optimizer.Speed()
	}
	e.optimizer.Brake(e.guard.Excess())
	if failure == nil && !e.optimizer.Step(e.applied) {
		failure = errOverflow
	}
	e.record(b, failure)
	e.prove(b, speed, failure)
	if !e.Finished() {
		e.pauseIfOverspent()
	}
	e.progress.Round++
	e.publishStep()
	return nil
}

// prove adds a round to the error bounds.
func (e *Engine) prove(b batch, speed float64, failure error) {
	switch {
	case failure != nil:
		e.prover.noteMove(e.gap)
	case e.prover.active():
		e.prover.record(taken{
			round: e.progress.Round, method: e.optimizer.Linear(), step: e.optimizer.Steps(), motion: e.optimizer.Last(), speed: speed,
			params: e.params, applied: e.applied, reading: e.reading,
			gradients: b.gradients, norms: e.norms[:len(b.gradients)], reference: b.reference,
			budget: e.ledger.Budget(),
		})
	}
}

// ResetBudget forgets every charge and the exposure, and starts the error bounds that rested on them again.
// Suspects, quarantines and a pause stay.
func (e *Engine) ResetBudget() {
	e.pipeline.ResetBudget()
	e.prover.reset()
}
