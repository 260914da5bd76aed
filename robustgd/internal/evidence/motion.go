package evidence

import (
	"math"

	"github.com/tphakala/simd/f32"

	"github.com/robustgd/robustgd/internal/simd"
	"github.com/robustgd/robustgd/robustgd/internal/history"
)

// motion is how one client's gradient has changed, in the units of the sketches.
type motion struct {
	jitter  float64 // distance from its last gradient
	away    float64 // distance from its running mean; 0 if that is of other parameters than the fleet's
	noisy   bool    // jitter is mostly noise, and not a steady trend
	heading sketch  // if so, the unit vector along it
	swing   float64 // logarithm of the sine of the angle to its last gradient
}

// followFleet works out how the parameters and the centre have moved.
func (e *Examiner) followFleet() {
	s := &e.state
	e.unit = e.median(func(r *row) float64 { return simd.Norm(r.sketch) / r.Norm })
	if !(e.unit > 0) {
		e.unit = history.SketchScale
	}
	s.LastParams.Follow(e.step, e.history.Params(), 1)
	s.Centre.Follow(e.scratch, e.centre, 1/min(float64(s.Rounds), meanSpan))
	s.LastCentre.Follow(e.scratch, e.centre, 1)
	s.Pace = max(recentFade*s.Pace, simd.Norm(e.scratch)/e.unit)
}

func (e *Examiner) measureJitter(r *row) {
	if r.Last != nil {
		f32.Sub(r.heading, r.sketch, r.Last)
		r.jitter = simd.Norm(r.heading)
	}
}

// measureMotion compares a row's gradient with its client's running mean. A burst says nothing about either.
func (e *Examiner) measureMotion(r *row) {
	if r.gap > shortSpan {
		r.Moves, r.Turned, r.Reverse = 0, 0, nil
	}
	if r.Test == Burst {
		r.jitter = 0
	}
	if r.Last == nil || r.past.Mean == nil || r.Test == Burst || r.gap > shortSpan {
		return
	}
	r.Moves++
	r.away = simd.Distance(r.sketch, r.past.Mean)
	r.noisy = r.jitter > max(0.3*r.away, e.rounding())
	if r.noisy {
		simd.Scale(r.heading, r.heading, 1/r.jitter)
	}
}

// rounding is a change in a sketch that is too small to mean anything.
func (e *Examiner) rounding() float64 {
	return max(e.unit*floorOfPeak*e.state.Peak, math.SmallestNonzeroFloat32)
}

// remember makes a row its client's last gradient, unless it is a burst.
func (r *row) remember() {
	if r.Test == Burst {
		return
	}
	if r.away > 0 {
		blend(&r.Away, r.away, r.Moves, shortSpan)
	}
	r.Last, r.LastNorm = append(r.Last[:0], r.sketch...), r.Norm
}
