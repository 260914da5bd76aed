package evidence

import (
	"math"
	"slices"

	"github.com/tphakala/simd/f32"

	"github.com/robustgd/robustgd/internal/simd"
)

const (
	stuckAfter  = 6    // repeats
	frozenAfter = 12   // gradients running
	frozenRatio = 10   // by which the angle between a client's gradients must fall
	frozenNorm  = 0.02 // of the typical norm: a learnt example leaves only the regulariser's gradient, which has no noise
	noisySine   = 0.02 // that a client must have shown, to have noise to lose
	minSine     = 1e-6
)

// testStuck finds clients that repeat their last gradient while the others move on.
func (e *Examiner) testStuck() {
	repeating := 0
	for _, r := range e.rows {
		if r.Last != nil && r.Norm == r.LastNorm && slices.Equal(r.sketch, r.Last) {
			r.Repeats++
			repeating++
		} else {
			r.Repeats = 0
		}
	}
	common := e.isCommon(repeating, e.settings.Tolerate, &e.state.RepeatsCommonUntil)
	moving := e.honestMax(func(r *row) float64 { return r.jitter }) > e.rounding()
	for _, r := range e.rows {
		if common {
			r.Repeats = 0
		} else if r.Repeats >= stuckAfter && moving {
			r.flag(Stuck, true)
		}
	}
}

// testFrozen finds clients whose data has stopped changing. Their gradients still follow the model, but mostly in length:
// new data is what turns a gradient from one round to the next.
func (e *Examiner) testFrozen() {
	for _, r := range e.rows {
		r.swing = e.measureSwing(r)
	}
	fleet, drop, freezing := e.median(func(r *row) float64 { return r.swing }), math.Log(frozenRatio), 0
	for _, r := range e.rows {
		switch {
		case r.jitter == 0:
		case r.Swings >= shortSpan && r.Swing > math.Log(noisySine) && r.swing < min(r.Swing, fleet)-drop:
			if r.Norm > frozenNorm*e.typical {
				r.Frozen++
			}
		case r.Frozen > r.frozenLimit(): // one that was caught is forgiven slowly, since a large step can turn its gradient
			r.Frozen = min(r.Frozen, 2*r.frozenLimit()) - 1
		default:
			if r.Frozen < r.frozenLimit() {
				r.Lulls = max(r.Lulls, r.Frozen)
			}
			r.Frozen = 0
			r.Swings++
			blend(&r.Swing, r.swing, r.Swings, shortSpan)
		}
		if r.Frozen >= frozenAfter/2 {
			freezing++
		}
	}
	common := e.isCommon(freezing, e.settings.Tolerate, &e.state.FrozenCommonUntil)
	for _, r := range e.rows {
		if r.Frozen >= r.frozenLimit() {
			r.flag(Frozen, true)
		} else if common {
			r.Frozen = min(r.Frozen, frozenAfter/2)
		}
	}
}

// frozenLimit is the run of gradients without noise that flags the client. It is longer for one that has had such runs
// before, as a client with a handful of examples does.
func (r *Record) frozenLimit() uint64 { return frozenAfter + 5*r.Lulls }

// measureSwing returns a row's swing. A single value, or a sparse update of one, cannot turn, so its relative change stands in.
func (e *Examiner) measureSwing(r *row) float64 {
	length := simd.Norm(r.sketch)
	if r.jitter == 0 || length == 0 {
		return 0
	}
	change := r.jitter
	if last := simd.Norm(r.Last); !isSingle(r.sketch) && last > e.rounding() {
		simd.Scale(e.scratch, r.Last, simd.Dot(r.sketch, r.Last)/last/last)
		f32.Sub(e.scratch, e.scratch, r.sketch)
		change = simd.Norm(e.scratch)
	}
	return math.Log(min(max(change/length, minSine), 1))
}

// isSingle reports whether all values but one are zero.
func isSingle(v sketch) bool {
	nonzero := func(value float32) bool { return value != 0 }
	return !slices.ContainsFunc(v[slices.IndexFunc(v, nonzero)+1:], nonzero)
}
