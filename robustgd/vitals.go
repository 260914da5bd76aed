package robustgd

import (
	"github.com/robustgd/robustgd/internal/jsonx"
	"github.com/robustgd/robustgd/robustgd/alert"
)

// Vitals is the part of a [Status] that is cheap enough to read after every step.
type Vitals struct {
	Round        uint64  `json:"round"`
	Steps        uint64  `json:"-"`
	Spent        float64 `json:"spent"`
	Budget       float64 `json:"budget"`
	Loss         float64 `json:"loss"`
	GradientNorm float64 `json:"gradient_norm"`
}

// MarshalJSON writes NaN as null, where encoding/json would fail.
func (v Vitals) MarshalJSON() ([]byte, error) {
	type fields Vitals
	return jsonx.Marshal(fields(v)), nil
}

// Vitals allocates nothing.
func (p *pipeline) Vitals() Vitals {
	now := &p.progress
	return Vitals{Round: now.Round, Steps: now.Steps, Spent: p.ledger.Spent(), Budget: p.ledger.Budget(), Loss: now.Loss, GradientNorm: now.GradientNorm}
}

// Active counts what each of the lasting alerts holds for now. It follows from the state, so it is
// right after [Restore] too.
func (p *pipeline) Active() alert.Active {
	a := p.ledger.Active()
	a[alert.ClientIgnored] = p.history.Ignored()
	a.Set(alert.Diverging, false) // only an engine can diverge
	a.Set(alert.StepRejected, p.progress.Recovering > 0)
	a.Set(alert.TrainingPaused, p.Paused())
	return a
}
