package evidence

import (
	"math"

	"github.com/tphakala/simd/f32"

	"github.com/robustgd/robustgd/internal/simd"
)

// Running means forget over this many values.
const (
	shortSpan  = 10
	meanSpan   = 30
	longSpan   = 50
	creditSpan = 100
)

// motion is how one client's gradient has changed, in the units of the sketches.
type motion struct {
	away    float64 // distance from its running mean
	slope   float64 // the part of that which lies along the parameters' own move from their running mean
	jitter  float64 // distance from its last gradient
	abrupt  bool    // jitter is mostly noise, and not a steady trend
	heading Floats  // if so, the unit vector along it
}

// followFleet works out how the parameters and the centre have moved.
func (e *Examiner) followFleet(params, centre []float32) {
	s := &e.state
	share := 1 / min(float64(s.Rounds), meanSpan)
	e.sketcher.sketch(e.scratch, params)
	s.LastParams.follow(e.step, e.scratch, 1)
	s.Params.follow(e.moved, e.scratch, share)
	// A move as small as the rounding of the parameters has no direction.
	if e.movedBy = simd.Norm(e.moved); e.movedBy <= floorOfPeak*simd.Norm(e.scratch) {
		e.movedBy = 0
	}
	e.centreSum = e.sketcher.sketch(e.centre, centre)
	s.Centre.follow(e.scratch, e.centre, share)
	blend(&s.CentreSlope, e.along(e.scratch), s.Rounds, shortSpan)
}

// along is the length of v in the direction in which the parameters have moved.
func (e *Examiner) along(v Floats) float64 {
	if e.movedBy == 0 {
		return 0
	}
	return simd.Dot(v, e.moved) / e.movedBy
}

// followClient measures the motion of a row's gradient, once its client has a past to compare with.
func (e *Examiner) followClient(r *row) {
	if r.gap > shortSpan { // its mean is of other parameters than the fleet's
		r.Mean, r.Moves, r.Turned, r.Reverse = nil, 0, 0, nil
	}
	if r.Last == nil || r.Test == Burst {
		return
	}
	f32.Sub(r.heading, r.sketch, r.Last)
	if r.jitter = simd.Norm(r.heading); r.Mean == nil {
		return
	}
	r.Moves++
	f32.Sub(e.scratch, r.sketch, r.Mean)
	r.away, r.slope = simd.Norm(e.scratch), e.along(e.scratch)
	blend(&r.Slope, r.slope, r.Moves, shortSpan)
	blend(&r.Credit, r.slope*e.movedBy, r.Count, creditSpan)
	blend(&r.SlopeNoise, math.Pow(e.along(r.heading), 2)/2, r.Moves, shortSpan)
	if r.abrupt = r.jitter > max(0.3*r.away, e.rounding()); r.abrupt {
		simd.Scale(r.heading, r.heading, 1/r.jitter)
	}
}

// rounding is a change in a sketch that is too small to mean anything.
func (e *Examiner) rounding() float64 { return sketchScale * floorOfPeak * e.state.Peak }

// remember makes a row part of its client's past. The running mean stays one gradient behind, so that it shares
// no noise with the next jitter. A burst would swamp it, and is left out.
func (e *Examiner) remember(r *row) {
	if r.Count < 2 || r.Test == Burst {
		return
	}
	if r.Last != nil && r.gap <= shortSpan {
		blend(&r.Away, r.away, r.Moves, shortSpan)
		r.Mean.follow(e.scratch, r.Last, max(1/float64(r.Moves+1), min(float64(r.gap), 3)/meanSpan))
	}
	r.Last, r.LastNorm = append(r.Last[:0], r.sketch...), r.Norm
}

// Wager is Page's cumulative sum of log-likelihood ratios, for a figure whose mean is not negative if the client is honest.
type Wager float64

// bet takes the figure, and the size of it that an attacker is expected to show, both in standard deviations.
// It reports whether the odds against honesty now convict.
func (e *Examiner) bet(r *row, w *Wager, figure, expected float64) bool {
	const (
		minStake, maxStake = 0.5, 1.5
		maxWin             = 0.9 // so that no few rounds can convict, however heavy the tails
		caution            = 3.5
	)
	// The bar rises with the chances that there have been to be unlucky.
	bar := caution + math.Log(float64(e.state.Rounds)*float64(len(e.rows)))
	stake := min(max(expected, minStake), maxStake)
	*w = Wager(min(max(0, float64(*w)+min(maxWin, -stake*figure-stake*stake/2)), bar+2))
	r.Doubtful = r.Doubtful || float64(*w) > bar/2
	return float64(*w) > bar
}
