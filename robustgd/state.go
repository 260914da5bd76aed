package robustgd

import (
	"fmt"

	"github.com/robustgd/robustgd/internal/optim"
	"github.com/robustgd/robustgd/robustgd/aggregate"
	"github.com/robustgd/robustgd/robustgd/internal/guard"
	"github.com/robustgd/robustgd/robustgd/internal/history"
	"github.com/robustgd/robustgd/robustgd/internal/ledger"
)

// State is all that an engine or a gateway remembers, apart from its model-sized vectors.
type State struct {
	Progress
	Rule       string          `cbor:"rule"`
	Optimizer  optim.State     `cbor:"optimizer"`
	Aggregate  aggregate.State `cbor:"aggregate"`
	History    history.State   `cbor:"history"`
	Ledger     ledger.State    `cbor:"ledger"`
	Guard      guard.State     `cbor:"guard,omitzero"`
	Divergence divergence      `cbor:"divergence,omitzero"`
	Bounds     *BoundsState    `cbor:"bounds,omitempty"` // nil if the settings allow no bound
}

// Progress is the counters and latest figures of a [State].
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
	Upstream     Upstream `cbor:"gateway,omitzero"`
}

// state returns the pipeline's part of a [State].
func (p *pipeline) state() (State, map[string][]float64) {
	vectors := make(map[string][]float64)
	return State{
		Progress:  p.progress,
		Rule:      describeRule(p.plan.Aggregate),
		Aggregate: p.rule.State(vectors),
		History:   p.history.State(),
		Ledger:    p.ledger.State(vectors),
	}, vectors
}

// restorePipeline also returns a line for each thing that changed settings have restarted.
func restorePipeline(s Settings, state State, vectors map[string][]float64) (p *pipeline, changes []string, err error) {
	s.Seed = state.Seed
	plan, err := s.Resolve()
	if err != nil {
		return nil, nil, err
	}
	if saved := len(vectors[optim.ModelKey]); saved != s.Size {
		return nil, nil, fmt.Errorf("the saved model has %d values, but the config's has %d", saved, s.Size)
	}
	past := history.Restore(plan.historySettings(state.Seed), state.History)
	book, ledgerChanges := ledger.Restore(plan.ledgerModel(state.Seed), past, state.Ledger, vectors)
	if p, err = newPipeline(plan, state.Progress, past, book); err != nil {
		return nil, nil, err
	}
	p.rule.Restore(state.Aggregate, vectors)
	p.progress.Exposure = state.exposureUnder(plan)
	if rule := describeRule(plan.Aggregate); rule != state.Rule {
		changes = append(changes, fmt.Sprintf("the aggregator changed from %s to %s; the model is kept", state.Rule, rule))
	}
	return p, append(changes, ledgerChanges...), nil
}
