package evidence

import "math"

const (
	// A fleet that agrees exactly has no spread. These floors leave room for clients that round to half
	// precision, and for the rounding that is left once the gradients have shrunk to nothing.
	floorOfNorm = 2e-3
	floorOfPeak = 1e-5

	// usualCodecError, as a part of the typical norm, is the most that compression excuses. So a liar that overstates
	// its error gains no more room than a fleet that compresses has anyway.
	usualCodecError = 0.125

	// fewDimensions is as many as a model's gradients are trusted to vary in, whatever its size.
	fewDimensions = 3

	recentFade = 0.8 // a round
	maxLag     = 8   // rounds of staleness that excuse a distance

	burstSpreads = 20
	burstReaches = 5
	grossBurst   = 10 // times the limit

	farSpreads      = 5
	newcomerSpreads = 8
	restlessSpreads = 3
	restlessAfter   = 14 // gradients, in which a client may be as noisy as it likes
)

// scales are distances from the centre that honest clients reach. Liars, who are at most Tolerate, cannot stretch them.
type scales struct {
	floor  float64 // by rounding
	codec  float64 // by compression, even if only one client uses it
	now    float64 // in this round
	spread float64 // lately
	reach  float64 // ever, or by chance
}

// measureScales also sets each row's offset.
func (e *Examiner) measureScales() (s scales) {
	state := &e.state
	state.Peak, state.Recent = max(state.Peak, e.typical), max(recentFade*state.Recent, e.typical)
	s.floor = max(floorOfNorm*e.typical, floorOfPeak*state.Peak, math.SmallestNonzeroFloat32)
	honest := e.honestMax(func(r *row) float64 { return r.Distance })
	blend(&state.Spread, honest, state.Rounds, shortSpan)
	for _, r := range e.rows {
		s.codec = max(s.codec, min(r.codecError, usualCodecError*e.typical))
	}
	s.now = max(honest, s.floor, s.codec)
	s.spread = max(s.now, state.Spread)
	s.reach = max(s.spread, min(state.Peak, s.spread*e.chanceFactor()), e.honestMax(func(r *row) float64 { return r.Reach }))
	if e.honest() == e.liars()+1 { // liars who stay close to one honest client would shrink the spread to nothing
		s.reach = max(s.reach, state.Peak)
	}
	e.spread = s.spread

	// A client chooses the round that it names, so an old one excuses only what the centre has really moved since.
	usualAge := e.median(func(r *row) float64 { return r.age })
	for _, r := range e.rows {
		r.offset = max(0, r.Distance-2*min(math.Abs(r.age-usualAge), maxLag)*state.Pace)
	}
	return s
}

// chanceFactor allows for a few clients in a few dimensions lying close together by luck, which makes the next one look far.
// It is the ratio that luck gives once in a thousand times.
func (e *Examiner) chanceFactor() float64 {
	return math.Pow(1000, 1/float64(max(1, e.honest()-1)*min(e.settings.Size, fewDimensions)))
}

// testBurst finds single gradients far beyond anything that the fleet has done. Measuring against the spread alone
// would flag every rare hard example, once the easy ones have been learnt.
func (e *Examiner) testBurst(s scales) {
	const burstsToName = 3
	fleetLimit := max(burstSpreads*s.spread, burstReaches*s.reach)
	for _, r := range e.rows {
		limit := max(fleetLimit, burstReaches*r.ownReach)
		if r.offset <= limit {
			r.Bursts = 0
		} else if r.Bursts++; !e.mayBeHabit(r) {
			r.flag(Burst, r.offset > grossBurst*limit || r.Bursts >= burstsToName)
		}
		r.Reach = max(r.Reach, min(r.Distance, fleetLimit))
	}
}

// testFar finds clients that stay far from the rest.
//
// It and testRestless let pass whatever honest clients have reached before. Once a classifier has learnt its data,
// gradients shrink a thousandfold, and those of a client that is near the boundary come back in long spells.
func (e *Examiner) testFar(s scales) {
	for _, r := range e.rows {
		if r.Count == 1 {
			r.Far.Usual = max(s.reach, min(r.offset, newcomerSpreads*s.spread/usualMargin))
		}
		maxRatio := float64(strongRatio)
		if r.offset < usualMargin*s.reach { // a few hard examples in a row can do this
			maxRatio = weakRatio
		}
		limit := max(farSpreads*s.spread, s.reach, habitMargin*r.ownReach)
		// The past is no excuse for a client that was caught, and is still grossly out.
		if r.Far.Sum > excessToFlag && r.offset > burstSpreads*s.now {
			r.Far.Sum = maxExcess
			r.flag(Far, true)
		} else if r.Far.add(r.offset, s.spread, limit, s.reach, maxRatio) {
			r.flag(Far, true)
		}
		r.Doubtful = r.offset > max(usualMargin*max(s.spread, r.Far.Usual), habitMargin*r.ownReach)
	}
}

// testRestless finds clients whose noise has leapt. On uneven data that shows long before their distance does.
func (e *Examiner) testRestless(s scales) {
	honest := e.honestMax(func(r *row) float64 { return r.jitter })
	blend(&e.state.Jitter, honest, e.state.Rounds, shortSpan)
	e.state.PeakJitter = max(e.state.PeakJitter, e.state.Jitter)
	spread := max(honest, e.state.Jitter, e.unit*max(s.floor, s.codec))
	for _, r := range e.rows {
		limit := max(restlessSpreads*spread, e.state.PeakJitter, habitMargin*e.unit*r.ownReach)
		if r.Count < restlessAfter {
			r.Restless.Usual = max(r.Restless.Usual, r.jitter, spread)
		} else if r.jitter > 0 && r.Restless.add(r.jitter, spread, limit, math.Inf(1), weakRatio) {
			r.flag(Restless, true)
		}
	}
}
