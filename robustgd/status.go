package robustgd

import "math"

// Status reports on a model. A number that is not known yet is NaN.
type Status struct {
	Round        uint64  `json:"round"`
	Steps        uint64  `json:"steps"`     // rounds whose step was applied
	StepSize     float64 `json:"step_size"` // of the coming step; a gateway has none
	Spent        float64 `json:"spent"`     // corruption that there is evidence of
	Budget       float64 `json:"budget"`
	Exposure     float64 `json:"exposure"` // the most corruption that can have reached the model, if at most Tolerate clients lied
	Bounds       Bounds  `json:"bounds"`
	Loss         float64 `json:"loss"`          // the median of those that clients reported in the last round
	GradientNorm float64 `json:"gradient_norm"` // of the last gradient that was applied
	Protection   string  `json:"protection"`

	Weights map[string]float64 `json:"weights,omitempty"` // by client, in SAPD's last step
}

// Status reports on the model.
func (e *Engine) Status() Status {
	stepSize := math.NaN()
	if !e.plan.Gateway {
		stepSize = e.optimizer.NextStepSize()
	}
	return Status{
		Round:        e.progress.Round,
		Steps:        e.progress.Steps,
		StepSize:     stepSize,
		Spent:        e.ledger.Spent(),
		Budget:       e.ledger.Budget(),
		Exposure:     e.progress.Exposure,
		Bounds:       e.Bounds(),
		Weights:      e.optimizer.Weights(),
		Loss:         e.progress.Loss,
		GradientNorm: e.progress.GradientNorm,
		Protection:   e.plan.Protection(),
	}
}
