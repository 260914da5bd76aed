package aggregate

import (
	"math"
	"slices"
)

// centreKey names centred clipping's last result among a state's vectors.
const centreKey = "aggregate.centre"

// State is what an Aggregator carries from round to round, apart from vectors of the model's size.
type State struct {
	Norms []float64 `cbor:"norms,omitempty"` // the clipped mean's history, oldest first
}

// State returns what the rule remembers, and adds any vector of the model's size to vectors.
// That vector is shared, and changes in the next round.
func (a *Aggregator) State(vectors map[string][]float64) State {
	switch r := a.rule.(type) {
	case *clippedMean:
		return State{Norms: slices.Clone(r.history)}
	case *centredClipping:
		vectors[centreKey] = r.centre
	}
	return State{}
}

// Restore copies in a state. What another rule saved, or no rule could have, counts as a fresh start.
func (a *Aggregator) Restore(s State, vectors map[string][]float64) {
	switch r := a.rule.(type) {
	case *clippedMean:
		r.history = r.history[:0]
		for _, norm := range s.Norms {
			r.remember(norm)
		}
	case *centredClipping:
		saved := vectors[centreKey]
		outOfRange := func(x float64) bool { return !(math.Abs(x) <= 2*math.MaxFloat32) }
		if len(saved) == len(r.centre) && !slices.ContainsFunc(saved, outOfRange) {
			copy(r.centre, saved)
		} else {
			clear(r.centre)
		}
	}
}
