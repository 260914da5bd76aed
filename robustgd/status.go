package robustgd

// Status reports on a model. A number that is not known yet is NaN.
type Status struct {
	Round        uint64  `json:"round"`
	Steps        uint64  `json:"steps"`     // rounds whose step was applied
	StepSize     float64 `json:"step_size"` // of the coming step
	Spent        float64 `json:"spent"`     // corruption that there is evidence of
	Budget       float64 `json:"budget"`
	Loss         float64 `json:"loss"`          // the median of those that clients reported in the last round
	GradientNorm float64 `json:"gradient_norm"` // of the last gradient that was applied
	Protection   string  `json:"protection"`
}

// Status reports on the model.
func (e *Engine) Status() Status {
	return Status{
		Round:        e.progress.Round,
		Steps:        e.progress.Steps,
		StepSize:     e.optimizer.NextStepSize(),
		Spent:        e.ledger.Spent(),
		Budget:       e.ledger.Budget(),
		Loss:         e.progress.Loss,
		GradientNorm: e.progress.GradientNorm,
		Protection:   e.plan.Protection(),
	}
}
