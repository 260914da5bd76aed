package robustgd

import (
	"fmt"
	"slices"

	"github.com/robustgd/robustgd/robustgd/aggregate"
	"github.com/robustgd/robustgd/robustgd/internal/ledger"
	"github.com/robustgd/robustgd/robustgd/optim"
)

// State is all that an engine remembers, apart from its model-sized vectors.
type State struct {
	Progress
	Rule      string          `cbor:"rule"`
	Optimizer optim.State     `cbor:"optimizer"`
	Aggregate aggregate.State `cbor:"aggregate"`
	Ledger    ledger.State    `cbor:"ledger"`
	Bounds    *BoundsState    `cbor:"bounds,omitempty"` // nil if the settings allow no bound
}

// Progress is the engine's own part of a [State].
type Progress struct {
	Seed         uint64   `cbor:"seed"`
	Round        uint64   `cbor:"round"`
	Oldest       uint64   `cbor:"oldest,omitempty"` // gradients for earlier rounds are stale
	Steps        uint64   `cbor:"steps"`
	Paused       bool     `cbor:"paused"`
	Recovering   uint8    `cbor:"recovering"` // steps still to be applied before a rejection is over
	Loss         float64  `cbor:"loss"`
	GradientNorm float64  `cbor:"gradient_norm"`
	Unconverged  uint64   `cbor:"unconverged,omitempty"`
	Exposure     Exposure `cbor:"exposed"`
	Gateway      Gateway  `cbor:"gateway,omitzero"`
}

// State returns what [Restore] needs; the model is the vector "model". Nothing is copied,
// so the result must be stored before the engine is next changed.
func (e *Engine) State() (State, map[string][]float64) {
	vectors := make(map[string][]float64)
	if e.Aggregate() != nil {
		vectors[aggregateKey] = e.applied
	}
	return State{
		Progress:  e.progress,
		Rule:      describeRule(e.plan.Aggregate),
		Optimizer: e.optimizer.State(vectors),
		Aggregate: e.rule.State(vectors),
		Ledger:    e.ledger.State(vectors),
		Bounds:    e.prover.save(),
	}, vectors
}

// Restore returns an engine that goes on from a state, and takes ownership of its vectors. The settings may have
// changed in anything but the size: the model is kept, and changes has a line for each thing that restarts.
// If a restart of momentum moves [Engine.Params], they get a new round, so that no round has two values.
func Restore(s Settings, state State, vectors map[string][]float64) (e *Engine, changes []string, err error) {
	s.Seed = state.Seed
	plan, err := s.Resolve()
	if err != nil {
		return nil, nil, err
	}
	if saved := len(vectors[optim.ModelKey]); saved != s.Size {
		return nil, nil, fmt.Errorf("the saved model has %d values, but the config's has %d", saved, s.Size)
	}
	optimizer, restarted := optim.Restore(plan.Optimizer, state.Optimizer, vectors)
	if restarted {
		changes = append(changes, fmt.Sprintf("the optimizer is now %v, so its momentum and the error bounds restart; the model is kept", plan.Optimizer))
	}
	book, ledgerChanges := ledger.Restore(plan.ledgerModel(state.Seed), state.Ledger, vectors)
	if e, err = assemble(plan, state.Progress, optimizer, book); err != nil {
		return nil, nil, err
	}
	if err := e.restoreGateway(vectors); err != nil {
		return nil, nil, err
	}
	if restarted && !plan.Gateway && state.Optimizer.LooksAhead(vectors) {
		e.reopen()
	}
	e.rule.Restore(state.Aggregate, vectors)
	e.progress.Exposure = state.exposureUnder(plan)
	if !restarted && !e.prover.restore(state.Bounds) && state.Bounds != nil {
		changes = append(changes, "a setting that the error bounds rest on has changed, so they restart")
	}
	if rule := describeRule(plan.Aggregate); rule != state.Rule {
		changes = append(changes, fmt.Sprintf("the aggregator changed from %s to %s; the model is kept", state.Rule, rule))
	}
	return e, slices.Concat(changes, ledgerChanges), nil
}
