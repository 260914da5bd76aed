package evidence

import (
	"cmp"
	"math"
	"slices"

	"github.com/robustgd/robustgd/internal/simd"
)

const (
	copiesAfter = 6   // gradients running
	crowdRest   = 100 // rounds for which a test rests once honest clients have shown what it looks for
	twinRatio   = 0.005
	twinChance  = 1e-5 // that some pair of a round is that close by accident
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
	usual := e.crowded(repeating, &e.state.RepeatsUsualUntil)
	moving := e.honestMax(func(r *row) float64 { return r.jitter }) > e.rounding()
	for _, r := range e.rows {
		if usual {
			r.Repeats = 0
		} else if r.Repeats >= copiesAfter && moving {
			r.flag(Stuck, true)
		}
	}
}

// crowded reports whether a habit has lately been shown by too many clients at once for all of them to be liars.
// Coarse sensors and flat losses make honest clients repeat themselves and each other.
func (e *Examiner) crowded(clients int, until *uint64) bool {
	if clients > e.settings.Tolerate {
		*until = e.state.Rounds + crowdRest
	}
	return e.state.Rounds < *until
}

// testTwins finds clients that send the same gradient.
func (e *Examiner) testTwins(y yardsticks) {
	n := float64(len(e.rows))
	ratio := min(twinRatio, math.Pow(twinChance/(n*n/2), 1/float64(min(e.settings.Size, fewDimensions))))
	// Twins are equally far from the centre, so only neighbours in this order need comparing.
	order := e.order[:copy(e.order, e.rows)]
	slices.SortStableFunc(order, func(a, b *row) int { return cmp.Compare(a.Distance, b.Distance) })
	twins := 0
	for i, lead := range order {
		if lead.group != nil {
			continue
		}
		near := ratio * min(y.spread, lead.Distance, lead.Norm)
		for _, r := range order[i+1:] {
			if r.Distance-lead.Distance > near {
				break
			}
			if r.group == nil && simd.Distance(r.sketch, lead.sketch) <= near*sketchScale {
				if lead.group == nil {
					lead.group = lead
					twins++
				}
				r.group = lead
				twins++
			}
		}
	}
	usual := e.crowded(twins, &e.state.TwinsUsualUntil)
	for _, r := range e.rows {
		if r.group == nil || usual {
			r.Twin = 0
		} else if r.Twin++; r.Twin >= copiesAfter {
			r.flag(Twin, true)
			r.Original = r.Test == Twin && !r.group.spared
			r.group.spared = true
		}
	}
}
