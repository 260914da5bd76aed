package history

import (
	"math"

	"github.com/robustgd/robustgd/internal/simd"
)

// A gradient's inner product with the parameters says how its loss would change if the model were scaled up, that is, made
// more sure of itself. That is about 0 for data that the model has learnt. It stays positive for wrong labels, and for
// a push that undoes what was learnt. The effect is smaller than a sketch's error, so it is measured on the gradient itself.

const (
	// A client loses up to shrinkingCost of its trust, in full once its cosine with the parameters is shrinkingBy above an honest one's.
	shrinkingCost = 0.9
	shrinkingBy   = 0.035
	// That holds in a fleet whose peak descent is from movingFrom to movingTo. Below that, whole classes are learnt late.
	movingFrom = 0.06
	movingTo   = 0.13

	// The mean of an honest client grows while it is neglected. That excuses it from grownFrom to grownTo times its shortest.
	grownFrom = 1.4
	grownTo   = 1.7
)

// shrinking is the cosine between the client's mean and the parameters.
func (r *Record) shrinking() float64 {
	return r.WithParams / max(r.length()*simd.Norm(r.MeanParams), math.Abs(r.WithParams), math.SmallestNonzeroFloat64)
}

// judgeShrinking lowers the trust in clients that ask for smaller parameters. One honest client may do so, so each is
// held only to as strong a sign as more than half of the tolerated number of liars show.
func (h *History) judgeShrinking(known []*Record) {
	if h.settings.Size < manyDimensions {
		return
	}
	n, liars := len(known), h.liarsAmong(len(known))
	highest, usual := ranked(h, known, n-1-liars, (*Record).shrinking), ranked(h, known, (n-1-liars)/2, (*Record).shrinking)
	// While most clients would still grow the model, one whose data is learnt late is as far on the other side.
	honest := max(0, -usual, highest+(highest-usual)/2)
	for _, r := range known {
		if r.Shortest == 0 || r.length() < r.Shortest {
			r.Shortest = max(r.length(), math.SmallestNonzeroFloat32)
		}
	}
	sign := func(r *Record) float64 {
		return ramp(r.shrinking()-honest, 0, shrinkingBy) * ramp(r.length()/r.Shortest, grownTo, grownFrom)
	}
	shared := ranked(h, known, n-1-liars/2, sign)
	cost := shrinkingCost * ramp(h.state.PeakDescent, movingFrom, movingTo)
	for _, r := range known {
		r.scaleTrust(1 - cost*min(sign(r), shared))
	}
}
