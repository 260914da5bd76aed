package aggregate

import (
	"math"

	"github.com/tphakala/simd/f64"

	"github.com/robustgd/robustgd/internal/simd"
)

const (
	// mostHullRows is about where measuring every pair comes to cost as much as a walk.
	mostHullRows = 128
	// mostCancellation is how many times greater than a squared distance the terms that give it may be.
	// The pairs are good to about seven digits, and this spends one.
	mostCancellation = 10
)

// hull moves a weighted mean of the rows about without reading them. If D holds their mutual squared
// distances, then row i is at the squared distance (Dw)ᵢ − wᵀDw/2 from the mean with weights w.
type hull struct {
	pairs     *pairs
	weights   []float64 // by row, with a sum of one: the point
	next      []float64 // the same, set by the caller of move
	distances []float64 // by row, from the point
}

func newHull(b *builder) *hull {
	n := min(b.inputs, mostHullRows)
	return &hull{newPairs(b, n), reserve[float64](b, n), reserve[float64](b, n), reserve[float64](b, n)}
}

// suits reports whether the rows are few and long enough for a hull to save time.
func (*hull) suits(rows [][]float32) bool {
	return len(rows) <= mostHullRows && len(rows[0]) >= simd.StripWidth
}

// start measures the pairs, and puts the point at the plain mean.
func (h *hull) start(rows [][]float32) error {
	n := len(rows)
	h.weights, h.next, h.distances = h.weights[:n], h.next[:n], h.distances[:n]
	for i := range h.weights {
		h.weights[i] = 1 / float64(n)
	}
	return h.pairs.measure(rows)
}

// measure sets the distances. It gives up if one would be inexact, which happens when the point is
// almost at a row, or when some rows are very much farther off than others.
func (h *hull) measure() (exact bool) {
	half := h.form(h.weights) / 2
	for i, term := range h.distances {
		if mostCancellation*(term-half) <= term {
			return false
		}
		h.distances[i] = math.Sqrt(term - half)
	}
	return true
}

// move takes the point to next, and returns the length of that step.
func (h *hull) move() float64 {
	f64.Sub(h.weights, h.next, h.weights)
	squared := -h.form(h.weights) / 2
	copy(h.weights, h.next)
	return math.Sqrt(math.Abs(squared)) // rounding may leave it below zero
}

// form returns vᵀDv, and leaves Dv in the distances.
func (h *hull) form(v []float64) float64 {
	for i := range v {
		h.distances[i] = f64.DotProduct(h.pairs.from(i, 0), v)
	}
	return f64.DotProduct(h.distances, v)
}
