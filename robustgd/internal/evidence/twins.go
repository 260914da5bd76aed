package evidence

import (
	"cmp"
	"math"
	"slices"

	"github.com/tphakala/simd/f32"

	"github.com/robustgd/robustgd/internal/simd"
)

const (
	twinsAfter     = 6  // gradients running, for a copy to be flagged
	identicalAfter = 20 // and for twins to be reported without blame
	twinRatio      = 0.005
	twinChance     = 1e-5 // that some pair of a round is that close by accident
)

// TwinRun is the evidence on where a client's gradients have come from since it has had a twin.
type TwinRun struct {
	_        struct{} `cbor:",toarray"`
	Usual    float64  // its distance from its running mean before; 0 if it had no past
	Away     float64  // that distance since, summed
	Follow   float64  // by how much more than the others its jitter follows the fleet's, summed
	Variance float64  // of that sum
	Copy     bool     // they are not its own
	Surplus  bool     // a twin stands for it in the next step
}

// testTwins finds clients that send the same gradient, and blames those whose own it cannot be.
// Anybody can copy an honest client, so having a twin is no evidence by itself.
func (e *Examiner) testTwins(s scales) {
	twins := e.findTwins(s)
	// Every liar and the client that they copy make one more than tolerate.
	common := e.isCommon(twins, e.settings.Tolerate+1, &e.state.TwinsCommonUntil)
	for _, r := range e.rows {
		if r.twinOf == nil || common {
			r.Twin, r.TwinRun = 0, nil
		} else if r.Twin++; r.TwinRun == nil {
			r.Twin, r.TwinRun = 1, &TwinRun{}
			if r.Moves > shortSpan {
				r.TwinRun.Usual = r.Away
			}
		}
	}
	if twins == 0 || common {
		return
	}
	e.followTwins()
	allMayLie := twins <= e.settings.Tolerate
	for _, r := range e.rows {
		if run := r.TwinRun; r.Twin >= twinsAfter {
			run.Copy = run.Copy || e.fitsAnother(r) || allMayLie && (run.leftItsPast(r.Twin) || run.followsTheFleet(r.Twin))
			if run.Copy {
				r.flag(Twin, true)
			}
		}
	}
	for _, r := range e.rows {
		if r.twinOf == r {
			e.countOnce(r)
		}
	}
}

// countOnce deals with those of first's twins that are not blamed. All but one are surplus in the next round, in turns,
// so that copying gains no weight and being copied is no ban. If they go on, they are reported.
func (e *Examiner) countOnce(first *row) {
	twins := e.order[:0]
	for _, r := range e.rows {
		if r.twinOf == first {
			r.TwinRun.Surplus = false
			if r.Twin >= twinsAfter && r.Test == "" {
				twins = append(twins, r)
			}
		}
	}
	due := len(twins) > 1 && slices.ContainsFunc(twins, func(r *row) bool { return r.Twin == identicalAfter })
	for i, r := range twins {
		r.TwinRun.Surplus, r.Identical = uint64(i) != e.state.Rounds%uint64(len(twins)), due
	}
}

// findTwins sets twinOf, and returns the number of rows that have a twin.
func (e *Examiner) findTwins(s scales) (twins int) {
	n := float64(len(e.rows))
	ratio := min(twinRatio, math.Pow(twinChance/(n*n/2), 1/float64(min(e.settings.Size, fewDimensions))))
	// Twins are equally far from the centre, so only neighbours in this order need comparing.
	order := e.order[:copy(e.order, e.rows)]
	slices.SortStableFunc(order, func(a, b *row) int { return cmp.Compare(a.Distance, b.Distance) })
	for i, first := range order {
		if first.twinOf != nil {
			continue
		}
		near := ratio * min(s.spread, first.Distance, first.Norm)
		for _, r := range order[i+1:] {
			if r.Distance-first.Distance > near {
				break
			}
			if r.twinOf == nil && simd.Distance(r.sketch, first.sketch) <= near*e.unit {
				if first.twinOf == nil {
					first.twinOf = first
					twins++
				}
				r.twinOf = first
				twins++
			}
		}
	}
	return twins
}

// followTwins adds the round to each twin's run.
func (e *Examiner) followTwins() {
	isPeer := func(r *row) bool { return r.twinOf == nil && r.noisy }
	clear(e.sum)
	var peers, total, squares, growth float64
	for _, r := range e.rows {
		if isPeer(r) {
			f32.Add(e.sum, e.sum, r.heading)
		}
	}
	for _, r := range e.rows {
		if isPeer(r) {
			f32.Sub(e.scratch, e.sum, r.heading)
			c := cosine(r.heading, e.scratch)
			peers, total, squares = peers+1, total+c, squares+c*c
		}
	}
	// When the whole fleet moves, so may a twin.
	growth = e.median(func(r *row) float64 { return r.away / r.Away })
	if !(growth > 1) {
		growth = 1
	}
	for _, r := range e.rows {
		run := r.TwinRun
		if run == nil {
			continue
		}
		run.Away += r.away / growth
		if r.noisy && peers > 2 {
			mean := total / peers
			run.Follow += cosine(r.heading, e.sum) - mean
			run.Variance += max(squares/peers-mean*mean, 1/float64(len(e.sum)))
		}
	}
}

// fitsAnother reports whether a twin's gradients are much nearer to the past of one of its twins than to its own.
func (e *Examiner) fitsAnother(r *row) bool {
	own := r.TwinRun
	return own.Usual > 0 && own.Away > 1.3*own.Usual*float64(r.Twin) && slices.ContainsFunc(e.rows, func(other *row) bool {
		return other.twinOf == r.twinOf && other.Twin == r.Twin && other.TwinRun.Usual > 0 && own.Away > 1.5*other.TwinRun.Away
	})
}

// leftItsPast reports whether the run's gradients are far from what their client used to send.
func (t *TwinRun) leftItsPast(length uint64) bool {
	return t.Usual > 0 && t.Away > usualMargin*t.Usual*float64(length)
}

// followsTheFleet reports whether the run's gradients carry the other clients' noise, and so were made from theirs.
func (t *TwinRun) followsTheFleet(length uint64) bool {
	return math.Abs(t.Follow) > 0.2*float64(length)+3*math.Sqrt(t.Variance)
}
