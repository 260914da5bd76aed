package evidence

import (
	"math"
	"slices"

	"github.com/robustgd/robustgd/robustgd/internal/rank"
)

const (
	streamLength = 100
	streamAfter  = 5
	// A stream that has converged may return to its early lengths when its data drifts.
	floorOfStreamPeak = 0.25
	// Gradual growth comes of too large a step, which is no client's fault.
	gradualGrowth = 4
)

// testStream compares each gradient's length with the recent ones, for rounds that offer no peers.
func (e *Examiner) testStream() {
	s := &e.state
	if len(s.Norms) >= streamAfter {
		e.values = e.values[:0]
		for _, norm := range s.Norms {
			e.values = append(e.values, float64(norm))
		}
		median := rank.Median(e.values)
		s.Peak = max(s.Peak, median)
		usual := max(median, floorOfStreamPeak*s.Peak)
		for _, f := range e.rows {
			if usual > 0 && f.Norm > burstSpreads*usual && f.Norm > gradualGrowth*s.Passed {
				f.flag(Burst, f.Norm > grossBurst*burstSpreads*usual)
			}
		}
	}
	passed := math.Inf(1)
	for _, f := range e.findings {
		if f.Test == "" {
			passed = min(passed, f.Norm)
		}
		s.Norms = append(s.Norms, float32(min(f.Norm, math.MaxFloat32)))
	}
	if !math.IsInf(passed, 1) {
		s.Passed = passed
	}
	s.Norms = slices.Delete(s.Norms, 0, max(0, len(s.Norms)-streamLength))
}
