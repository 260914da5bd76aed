package evidence

import (
	"math"
	"slices"
)

const (
	burstRatio = 20
	grossRatio = 200
	farRatio   = 8
	farSpan    = 10
	farAfter   = 5

	// A fleet that agrees exactly has no spread. These floors leave room for clients that round to half
	// precision, and for the rounding that is left once the gradients have shrunk to nothing.
	floorOfNorm = 2e-3
	floorOfPeak = 1e-5
)

// testBurst returns the spread: a distance from the centre that some honest client reaches.
func (e *Examiner) testBurst() (spread float64) {
	e.values = e.values[:0]
	for _, f := range e.findings {
		e.values = append(e.values, f.Distance)
	}
	slices.Sort(e.values)
	honest := e.values[len(e.values)-1-e.settings.Tolerate]
	blend(&e.state.Spread, honest, e.state.Rounds, farSpan)
	e.state.Peak = max(e.state.Peak, e.typical)
	spread = max(honest, e.state.Spread, floorOfNorm*e.typical, floorOfPeak*e.state.Peak, math.SmallestNonzeroFloat32)
	for i, f := range e.findings {
		if f.Distance > burstRatio*spread {
			e.flag(i, Burst, f.Distance > grossRatio*spread)
		}
	}
	return spread
}

func (e *Examiner) testFar(spread float64) {
	for i, r := range e.rows {
		ratio := e.findings[i].Distance / spread
		r.Count++
		blend(&r.Far, math.Log(min(max(ratio, 0.1), 30)), r.Count, farSpan)
		if r.Count >= farAfter && r.Far > math.Log(farRatio) && ratio > 2 {
			e.flag(i, Far, false)
		}
	}
}
