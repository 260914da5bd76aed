package evidence

import (
	"math"

	"github.com/tphakala/simd/f32"

	"github.com/robustgd/robustgd/internal/simd"
)

const (
	habitGradients = 5  // a client's first, from which its habit is learnt
	habitSpreads   = 3  // within which it needs none
	habitGrowth    = 3  // from one of those gradients to the next
	maxHabitLength = 30 // times the typical norm
	habitMargin    = 2  // times its habit, that a client may stay out
)

// Habit is how far from the centre a client has been since its first gradient, for a reason that honest sites have:
// more or less data than the others, or updates that are sparse or noised. It is zero for most clients.
type Habit struct {
	_        struct{} `cbor:",toarray"`
	Distance float64
	Ratio    float64 // of that to the typical norm, since a scaled update grows with the others'
	Seen     float64 // the largest distance so far, with or without such a reason
}

// learnHabits follows the habits of newcomers, and sets each row's ownReach.
func (e *Examiner) learnHabits(s scales) {
	for _, r := range e.rows {
		flagged := r.Bursts > 0 && r.Count > 2 // a burst in its first gradient is not flagged
		if h := &r.Habit; r.Count <= habitGradients && !flagged && r.Norm <= maxHabitLength*e.typical {
			distance := r.offset
			if r.Count > 1 { // a leap is a change, and no habit
				distance = min(distance, habitGrowth*h.Seen)
			}
			h.Seen = max(h.Seen, distance)
			if distance > habitSpreads*s.now && e.looksHonest(r, s) {
				h.Distance, h.Ratio = max(h.Distance, h.Seen), max(h.Ratio, distance/e.typical)
			}
		}
		r.ownReach = max(r.Habit.Distance, r.Habit.Ratio*e.state.Recent)
	}
}

// looksHonest reports whether a gradient differs from the centre in the way of a large, small, sparse or noised update.
func (e *Examiner) looksHonest(r *row, s scales) bool {
	offset := e.scratch
	f32.Sub(offset, r.sketch, e.centre)
	switch {
	case cosine(offset, e.centre) > 0.6: // more of the same
		return true
	case r.Norm < e.typical && cosine(offset, r.sketch) < 0.2: // less of it, or a part of it
		return true
	case r.jitter > 0.4*simd.Norm(offset): // fresh noise in every round
		return true
	}
	// More of its own data, which differs from the others' no more than is usual, brings more noise too.
	simd.Scale(offset, r.sketch, e.typical/max(r.Norm, e.typical))
	return simd.Distance(offset, e.centre) < habitSpreads*s.spread*e.unit && r.jitter > 1.5*e.median(func(r *row) float64 { return r.jitter })
}

// mayBeHabit reports whether the gradient is a client's first, and short enough to turn out to be its habit.
func (e *Examiner) mayBeHabit(r *row) bool { return r.Count == 1 && r.Norm <= maxHabitLength*e.typical }

// cosine is 0 if either vector is zero.
func cosine(a, b sketch) float64 {
	return simd.Dot(a, b) / max(simd.Norm(a)*simd.Norm(b), math.SmallestNonzeroFloat64)
}
