package evidence

import (
	"github.com/robustgd/robustgd/internal/simd"
)

const (
	uphillSlope   = -4  // standard deviations, at which the default rule takes all of a client's weight
	fleetSlope    = 3   // that the median client must show
	uphillShare   = 0.3 // of the median cosine
	uphillScatter = 1   // times the range of honest cosines
	uphillAfter   = 4   // gradients running
	newcomerFor   = 80  // gradients
	tightFleet    = 6   // honest clients

	turnSteady  = 0.6 // a client whose noise is below this share of its mean has a direction to reverse
	turnSettled = 20  // gradients, before which the running mean lags far behind
	turnAfter   = 5   // gradients
	turnLasts   = 200

	contraryAfter = 20  // gradients
	contraryReach = 2   // times that of single gradients
	contraryFleet = 4   // honest clients
	contraryBias  = 2.5 // times the honest reach of running means
	smallModel    = 50  // values
)

// testUphill finds flipped gradients. That of a convex loss rises along the way that the parameters have moved,
// whatever the data, and a flipped one falls. The slope is the one by which the default rule weighs the client.
//
// Drifting data can make an honest gradient fall too, once the parameters merely track the drift. So a fall counts only
// while the others' clearly rise, and either rise in close step or the client has never done so.
// Drift brings a fall sooner or later, so the latter counts only in a newcomer.
func (e *Examiner) testUphill() {
	cosine := func(r *row) float64 { return r.past.Cosine }
	least, usual, most := e.honestMin(cosine), e.median(cosine), e.honestMax(cosine)
	// Where honest slopes scatter, as in a network on uneven data, one can be a little below 0.
	margin := max(uphillShare*usual, uphillScatter*(most-least))
	rising := e.honestMin(func(r *row) float64 { return r.past.Slope() }) > fleetSlope
	tight := e.honest() >= tightFleet && least > 0.6*usual
	for _, r := range e.rows {
		slope := r.past.Slope()
		r.HasRisen = r.HasRisen || slope > fleetSlope
		telling := rising && (tight || !r.HasRisen && r.Count < newcomerFor)
		switch {
		case slope > uphillSlope/2 || r.past.IsLone(): // in a network, the slope of data that is new to it can fall
			r.Falls = 0
		case telling && slope < uphillSlope && r.past.Cosine < -margin:
			r.Falls++
		}
		if r.Falls >= uphillAfter {
			r.flag(Uphill, true)
		}
	}
}

// testTurn finds a client that starts to flip its gradients after the model has settled, when they no longer
// show a slope. It is skipped when much of the fleet leaps, as after a sudden change of the data.
func (e *Examiner) testTurn() {
	leaping := 0
	for _, r := range e.rows {
		if r.Moves >= turnSettled && r.away > 0 && r.followTurn() {
			leaping++
		}
	}
	common := e.isCommon(leaping, e.settings.Tolerate, &e.state.LeapsCommonUntil)
	for _, r := range e.rows {
		if r.Turned > turnAfter {
			r.flag(Turn, true)
		} else if common {
			r.Turned, r.Reverse = 0, r.Reverse[:0]
		}
	}
}

// followTurn counts the gradients since the client reversed, and reports whether it has just leapt, in any direction.
func (r *row) followTurn() (leaping bool) {
	if mean := r.past.Mean; r.Turned == 0 {
		length := simd.Norm(mean)
		if r.Away >= turnSteady*length {
			return false
		}
		leaping = r.away > 3*r.Away
		if r.away < length || simd.Dot(r.Last, mean) < length*length/2 {
			return leaping
		}
		r.Reverse = append(r.Reverse[:0], mean...)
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
func (e *Examiner) testContrary(s scales) {
	for _, r := range e.rows {
		if r.Test != Burst && r.Last != nil {
			r.LossChange += (simd.Dot(r.sketch, e.step) + simd.Dot(r.Last, e.step)) / 2
		}
		if r.Moves >= shortSpan && r.past.Mean != nil {
			r.bias = simd.Distance(r.past.Mean, e.state.Centre)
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
		limit = max(limit, contraryReach*e.unit*s.reach)
	}
	for _, r := range e.rows {
		// A habit scales a client's loss, and with it the comparison. A lone client is judged by its probation.
		if r.Moves >= contraryAfter && r.ownReach == 0 && !r.past.Lone && r.LossChange > gain && r.bias > limit && r.offset > s.spread {
			r.flag(Contrary, true)
		}
	}
}
