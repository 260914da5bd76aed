package evidence

import (
	"math"
	"slices"

	"github.com/robustgd/robustgd/internal/simd"
)

const (
	meanSpan  = 30
	trendSpan = 50
)

func (t *Trend) add(value float64) {
	t.Count++
	blend(&t.Mean, value, t.Count, trendSpan)
	blend(&t.Square, value*value, t.Count, trendSpan)
}

// score is the mean in standard errors, supposing that its true value is 0.
func (t Trend) score() float64 {
	if t.Square <= 0 {
		return 0
	}
	return t.Mean * math.Sqrt(float64(min(t.Count, 2*trendSpan-1))/t.Square)
}

// testUphill finds flipped gradients. That of a convex loss rises along the way that the parameters
// have moved, whatever the data; a flipped one falls.
func (e *Examiner) testUphill(params []float32) {
	e.sketcher.sketch(e.params, params)
	if e.state.Params == nil {
		e.state.Params = slices.Clone(e.params)
	}
	e.state.Params.follow(e.moved, e.params, 1/min(float64(e.state.Rounds), meanSpan))
	moved := simd.Norm(e.moved)
	for i, r := range e.rows {
		switch {
		case r.Count < 2 || e.findings[i].Test == Burst:
		case r.Mean == nil:
			r.Mean = slices.Clone(r.sketch)
		default:
			r.Mean.follow(e.change, r.sketch, max(1/float64(r.Count), min(1, float64(r.gap)/meanSpan)))
			if lengths := moved * simd.Norm(e.change); lengths > 0 {
				r.Slope.add(simd.Dot(e.change, e.moved) / lengths)
			}
		}
	}
	if e.median(func(r row) float64 { return r.Slope.score() }) <= 2 {
		return
	}
	usual := e.median(func(r row) float64 { return r.Slope.Mean })
	for i, r := range e.rows {
		if r.Slope.score() < -4 && r.Slope.Mean < -0.3*usual {
			e.flag(i, Uphill, false)
		}
	}
}

func (e *Examiner) median(of func(row) float64) float64 {
	e.values = e.values[:0]
	for _, r := range e.rows {
		e.values = append(e.values, of(r))
	}
	return Median(e.values)
}
