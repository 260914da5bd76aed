package evidence

import "math"

const (
	// A fleet that agrees exactly has no spread. These floors leave room for clients that round to half
	// precision, and for the rounding that is left once the gradients have shrunk to nothing.
	floorOfNorm = 2e-3
	floorOfPeak = 1e-5

	// fewDimensions is as many as a model's gradients are trusted to vary in, whatever its size.
	fewDimensions = 3
	smallModel    = 50 // values

	burstSpreads = 20
	burstReaches = 5
	grossBurst   = 10 // times the limit

	farSpreads      = 5
	restlessSpreads = 3
	restlessAfter   = 14 // gradients, in which a client may be as noisy as it likes

	leashLength = 3    // times the client's own usual figure
	leashGrowth = 1.05 // a round; honest figures may creep up, but do not leap
	leashBreaks = 8    // the summed logarithms by which a client must pass its limit
	fullStrain  = 1.5 * leashBreaks

	// The largest ratio to its limit that one round counts for: enough in four rounds, or in eight.
	strongPull, weakPull = 12, 3
)

// yardsticks are distances from the centre that honest clients reach. Liars, who are at most Tolerate, cannot stretch them.
type yardsticks struct {
	floor  float64 // by rounding
	now    float64 // in this round
	spread float64 // lately
	reach  float64 // ever, or by chance
}

func (e *Examiner) measure(stale bool) (y yardsticks) {
	s := &e.state
	s.Peak, s.Recent = max(s.Peak, e.typical), max(0.8*s.Recent, e.typical)
	y.floor = max(floorOfNorm*e.typical, floorOfPeak*s.Peak, math.SmallestNonzeroFloat32)
	if stale { // gradients of different rounds can differ by as much as they are long
		y.floor = max(y.floor, s.Recent/4)
	}
	honest := e.honestMax(func(r *row) float64 { return r.Distance })
	blend(&s.Spread, honest, s.Rounds, shortSpan)
	y.now = max(honest, y.floor)
	y.spread = max(y.now, s.Spread)

	y.reach = max(y.spread, min(s.Peak, y.spread*e.chanceFactor()), e.honestMax(func(r *row) float64 { return r.Reach }))
	return y
}

// chanceFactor allows for a few clients in a few dimensions lying close together by luck, which makes the next one look far.
// It is the ratio that luck gives once in a thousand times.
func (e *Examiner) chanceFactor() float64 {
	return math.Pow(1000, 1/float64((e.honest()-1)*min(e.settings.Size, fewDimensions)))
}

// testBurst finds single gradients far beyond anything that the fleet has done. Measuring against the spread alone
// would flag every rare hard example, once the easy ones have been learnt.
func (e *Examiner) testBurst(y yardsticks) {
	limit := max(burstSpreads*y.spread, burstReaches*y.reach)
	for _, r := range e.rows {
		if r.Distance > limit {
			r.flag(Burst, r.Distance > grossBurst*limit)
		}
		r.Reach = max(r.Reach, min(r.Distance, limit))
	}
}

// Leash holds a client's figure to both the fleet's and its own past. An honest client with rare data is left
// behind as the others converge, but it stays where it was.
type Leash struct {
	_      struct{} `cbor:",toarray"`
	Usual  float64  // running mean, which falls freely but rises only as an honest client's can
	Strain float64  // Page's cumulative sum of the logarithms by which it has passed its limit
}

// pull takes a round's figure, and reports whether the client is beyond its limit, as it has been for some rounds.
// The limit is at least fleetLimit. One round counts for a ratio of at most maxPull, and Usual may creep up as far as reach.
func (l *Leash) pull(figure, spread, fleetLimit, reach, maxPull float64) bool {
	ratio := figure / max(fleetLimit, leashLength*l.Usual)
	l.Strain = min(max(0, l.Strain+math.Log(min(max(ratio, 1.0/strongPull), maxPull))), fullStrain)
	ceiling := max(l.Usual, 2*spread)
	if l.Strain == 0 {
		ceiling = max(ceiling, min(leashGrowth*l.Usual, reach))
	}
	l.Usual = min(l.Usual+(figure-l.Usual)/shortSpan, ceiling)
	return l.Strain > leashBreaks && ratio > 0.5
}

// testFar finds clients that stay far from the rest.
//
// Neither it nor testRestless minds what honest clients did earlier. Once a classifier has learnt its data, gradients
// shrink a thousandfold, and those of a client that is near the boundary come back in long spells.
func (e *Examiner) testFar(y yardsticks) {
	const firstSpreads = 8.0 / leashLength // a newcomer may stay 8 spreads out
	for _, r := range e.rows {
		if r.Count == 1 {
			r.Far.Usual = max(y.reach, min(r.Distance, firstSpreads*y.spread))
		}
		maxPull := float64(strongPull)
		if r.Distance < leashLength*y.reach { // a few hard examples in a row can do this
			maxPull = weakPull
		}
		// What honest clients did earlier is no excuse for one that was caught, and is still grossly out.
		if r.Far.Strain > leashBreaks && r.Distance > burstSpreads*y.now {
			r.Far.Strain = fullStrain
			r.flag(Far, true)
		} else if r.Far.pull(r.Distance, y.spread, max(farSpreads*y.spread, y.reach), y.reach, maxPull) {
			r.flag(Far, true)
		}
		r.Doubtful = r.Distance > leashLength*max(y.spread, r.Far.Usual)
	}
}

// testRestless finds clients whose noise has leapt. On uneven data that shows long before their distance does.
func (e *Examiner) testRestless(y yardsticks) {
	honest := e.honestMax(func(r *row) float64 { return r.jitter })
	blend(&e.state.Jitter, honest, e.state.Rounds, shortSpan)
	e.state.PeakJitter = max(e.state.PeakJitter, e.state.Jitter)
	spread := max(honest, e.state.Jitter, sketchScale*y.floor)
	limit := max(restlessSpreads*spread, e.state.PeakJitter)
	for _, r := range e.rows {
		if r.Count < restlessAfter {
			r.Restless.Usual = max(r.Restless.Usual, r.jitter, spread)
		} else if r.jitter > 0 && r.Restless.pull(r.jitter, spread, limit, math.Inf(1), weakPull) {
			r.flag(Restless, true)
		}
	}
}
