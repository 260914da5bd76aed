package guard

import "math"

// Without losses, a step that is far too large from the start is hard to see. The gradients of a cross-entropy are
// bounded, and a new model's are near that bound already. So the first model stays the good one for a few steps, as long
// as each ends uphill of it, and two more tests apply. A smaller rise of the gradients begins a trial.
//
// And the first step gets a probe, which shows the fleet in turn a point a short way along that step, and the first model.
// If the way leads downhill at first, but by that point is already uphill and steeper than a quadratic could be, then the
// step overshoots. Ever shorter ways then tell by how much.
const (
	openingSteps = 5
	openingRise  = 2
	fallenShare  = 0.3 // of the first gradients, below which the first step needs no probe

	probeCut    = 5 // how many times shorter each way is
	probeRounds = pairRounds + 2
)

// Opening is the state of those tests.
type Opening struct {
	Over    bool    `cbor:"over"`
	Slope   float64 `cbor:"slope"`   // at the end of the first step
	Probe   int     `cbor:"probe"`   // its open round, from 1
	Cleared bool    `cbor:"cleared"` // it has found no overshoot
}

// way returns the share of the first step that the probe shows, which is 0 for the first model.
func (o Opening) way() float64 {
	if o.Probe <= pairRounds {
		return float64(o.Probe%2) / probeCut
	}
	return math.Pow(probeCut, float64(pairRounds-1-o.Probe))
}

// judgeOpening returns Ask if a round of the opening begins a test, and otherwise Step.
func (g *Guard) judgeOpening(r Round, now Reading) Verdict {
	switch s := &g.state; {
	case s.Opening.Over || r.Steps == 0:
	case !s.HasGood || g.hasLoss(now) || r.NoTrial || r.Steps > openingSteps || g.slope(r) <= 0:
		s.Opening.Over = true
	case r.Steps > 1 && s.Gradient.exceeds(now.Gradient, 1, openingRise) && !g.Normalised: // Adam's first steps overshoot at its best tuning
		s.High++
		return g.beginTrial(now, true)
	case r.Steps == 1 && !s.Opening.Cleared && s.Gradient.rise(now.Gradient, 1) > fallenShare && !g.tooHigh(now):
		s.High, s.Opening = s.High+1, Opening{Probe: 1, Slope: g.slope(r)}
		return Ask
	}
	return Step
}

// probe handles a round of the probe, whose gradients are never of the optimizer's point.
func (g *Guard) probe(r Round) (v Verdict, cut float64) {
	o, slope := &g.state.Opening, levelOf(g.slopes(r), g.Tolerate)
	way := o.way()
	overshoots := way > 0 && slope.Low > o.Slope/probeCut || way == 0 && slope.High < 0
	switch {
	case overshoots && o.Probe < probeRounds:
		o.Probe++
		return Ask, 0
	case o.Probe <= pairRounds:
		o.Cleared = true
		g.EndTrial()
		return Ask, 0
	case !overshoots:
		way *= probeCut
	}
	g.rewind()
	return GoBack, min(1/way, maxCut)
}
