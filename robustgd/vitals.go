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
func (e *Engine) Vitals() Vitals {
	p := &e.progress
	return Vitals{Round: p.Round, Steps: p.Steps, Spent: e.ledger.Spent(), Budget: e.ledger.Budget(), Loss: p.Loss, GradientNorm: p.GradientNorm}
}

// Active counts what each of the engine's lasting alerts holds for now. It follows from the state, so it is
// right after [Restore] too.
func (e *Engine) Active() alert.Active {
	a := e.ledger.Active()
	a.Set(alert.StepRejected, e.progress.Recovering > 0)
	a.Set(alert.TrainingPaused, e.Paused())
	a.Set(alert.UplinkLost, e.progress.Gateway.Lost)
	a.Set(alert.GatewayQuarantined, e.progress.Gateway.Quarantined)
	return a
}
