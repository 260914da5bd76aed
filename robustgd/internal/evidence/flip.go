package evidence

import (
	"math"

	"github.com/robustgd/robustgd/internal/simd"
)

const (
	uphillMargin  = 0.1  // of the median slope
	uphillScatter = 0.5  // of the range of honest slopes
	uphillShare   = 0.25 // of a client's slope that the centre's must reach
	tightFleet    = 6    // honest clients

	turnSteady = 0.6 // a client whose noise is below this share of its mean has a direction to reverse
	turnAfter  = 5   // gradients
	turnLasts  = 200

	contraryAfter = 20  // gradients
	contraryReach = 2   // times that of single gradients
	contraryFleet = 4   // honest clients
	contraryBias  = 2.5 // times the honest reach of running means
)

// testUphill finds flipped gradients. That of a convex loss rises along the way that the parameters have moved,
// whatever the data; a flipped one falls.
//
// Drifting data can make an honest one fall too, once the parameters merely track the drift. So a fall counts only
// while the centre clearly rises, and only if the client was not rising earlier or the rest rise in close step.
// A fall without noise looks certain however it came about, and drift brings one sooner or later, so that counts only in a newcomer.
func (e *Examiner) testUphill() {
	slope := func(r *row) float64 { return r.Slope }
	least, usual, most := e.honestMin(slope), e.median(slope), e.honestMax(slope)
	tight := e.honest() >= tightFleet && least > 0.7*usual
	for _, r := range e.rows {
		falling := r.Credit < 0 && (r.abrupt || r.Count < creditSpan)
		telling := usual > 0 && e.state.CentreSlope > uphillShare*math.Abs(r.Slope) && (falling || tight)
		if r.slope == 0 || r.slope < 0 && !telling {
			continue
		}
		noise := max(math.Sqrt(r.SlopeNoise), 0.3*math.Abs(r.slope))
		// Where honest slopes scatter by more than noise, as in a network on uneven data, one can be a little below 0.
		margin := uphillMargin*max(0, usual) + uphillScatter*max(0, most-least-noise)
		if e.bet(r, &r.Uphill, (r.slope+margin)/noise, usual/noise) && r.Slope < least {
			r.flag(Uphill, true)
		}
	}
}

// testTurn finds a client that starts to flip its gradients after the model has settled, when they no longer
// show a slope. It rests when the whole fleet leaps, as after a sudden change of the data.
func (e *Examiner) testTurn() {
	leaping := 0
	for _, r := range e.rows {
		if r.Moves >= shortSpan && r.away > 0 && r.followTurn() {
			leaping++
		}
	}
	usual := e.crowded(leaping, &e.state.LeapsUsualUntil)
	for _, r := range e.rows {
		if r.Turned > turnAfter {
			r.flag(Turn, true)
		} else if usual {
			r.Turned, r.Reverse = 0, r.Reverse[:0]
		}
	}
}

// followTurn counts the gradients since the client reversed, and reports whether it has just leapt, in any direction.
func (r *row) followTurn() (leaping bool) {
	if r.Turned == 0 {
		length := simd.Norm(r.Mean)
		if r.Away >= turnSteady*length {
			return false
		}
		leaping = r.away > 3*r.Away
		if r.away < length || simd.Dot(r.Last, r.Mean) < length*length/2 {
			return leaping
		}
		r.Reverse = append(r.Reverse[:0], r.Mean...)
		simd.Scale(r.Reverse, r.Reverse, -1)
		r.Leeway = 1.5*r.Away + 0.3*length
	}
	near := r.Turned >= turnAfter || simd.Distance(r.sketch, r.Reverse) < r.Leeway*(1+0.1*float64(r.Turned))
	if !near || r.Turned >= turnLasts || simd.Dot(r.sketch, r.Reverse) <= 0 {
		r.Turned, r.Reverse = 0, r.Reverse[:0]
		return leaping
	}
	r.Turned++
	return r.Turned <= turnAfter
}

// testContrary finds wrong labels in a fleet whose data is otherwise alike. Summed along the steps, a client's gradients
// give the change in its loss. One that has lost as much as the others have gained, and whose mean gradient is far
// from theirs, is learning something else.
func (e *Examiner) testContrary(y yardsticks) {
	for _, r := range e.rows {
		if r.Test != Burst && r.Last != nil {
			r.LossChange += (simd.Dot(r.sketch, e.step) + simd.Dot(r.Last, e.step)) / 2
		}
		if r.Moves >= shortSpan && r.Mean != nil {
			r.bias = simd.Distance(r.Mean, e.state.Centre)
		}
	}
	// Uneven data shows most before it is learnt, so the fleet must always have been alike.
	e.state.Bias = max(e.state.Bias, e.honestMax(func(r *row) float64 { return r.bias }))
	gain := -e.honestMax(func(r *row) float64 { return r.LossChange })
	if gain <= 0 || e.honest() < contraryFleet {
		return
	}
	limit := contraryBias * e.chanceFactor() * e.state.Bias
	if e.settings.Size < smallModel { // it can learn uneven data before the running means have shown it
		limit = max(limit, contraryReach*sketchScale*y.reach)
	}
	for _, r := range e.rows {
		if r.Moves >= contraryAfter && r.LossChange > gain && r.bias > limit && r.Distance > y.spread {
			r.flag(Contrary, true)
		}
	}
}
