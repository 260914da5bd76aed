package robustgd

import (
	"github.com/robustgd/robustgd/internal/jsonx"
)

// Status reports on a model. A number that is not known is NaN, and null in JSON.
type Status struct {
	Round          uint64  `json:"round"`
	Steps          uint64  `json:"steps"`               // rounds whose step was applied
	StepSize       float64 `json:"step_size"`           // of the coming step; a gateway has none
	Optimizer      string  `json:"optimizer,omitempty"` // the method, with what the run has chosen or cut
	Spent          float64 `json:"spent"`               // corruption that there is evidence of
	Budget         float64 `json:"budget"`
	Exposure       float64 `json:"exposure"`                  // the most corruption that can have reached the model, if at most Tolerate clients lied
	ExposureReason string  `json:"exposure_reason,omitempty"` // why Exposure is NaN
	ExposureNote   string  `json:"exposure_note,omitempty"`   // what else Exposure supposes
	Bounds         Bounds  `json:"bounds"`
	Loss           float64 `json:"loss"`          // the median of those that clients reported in the last round
	GradientNorm   float64 `json:"gradient_norm"` // of the last gradient that was applied
	Protection     string  `json:"protection"`

	Weights     map[string]float64 `json:"weights,omitempty"`           // by client, in SAPD's last step
	Unconverged uint64             `json:"unconverged_rounds,omitzero"` // rounds whose search for the geometric median ran out of steps
}

// MarshalJSON writes NaN as null, where encoding/json would fail.
func (s Status) MarshalJSON() ([]byte, error) {
	type fields Status
	return jsonx.Marshal(fields(s)), nil
}

// status returns the pipeline's part of a [Status].
func (p *pipeline) status() Status {
	exposure, exposureReason := p.exposure()
	return Status{
		Round:          p.progress.Round,
		Steps:          p.progress.Steps,
		Spent:          p.ledger.Spent(),
		Budget:         p.ledger.Budget(),
		Exposure:       exposure,
		ExposureReason: exposureReason,
		ExposureNote:   p.progress.Exposure.assumption(),
		Unconverged:    p.progress.Unconverged,
		Loss:           p.progress.Loss,
		GradientNorm:   p.progress.GradientNorm,
		Protection:     p.plan.Protection(),
	}
}
