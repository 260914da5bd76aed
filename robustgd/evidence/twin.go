package evidence

import (
	"cmp"
	"slices"

	"github.com/robustgd/robustgd/internal/simd"
)

const (
	twinRatio = 0.005
	twinAfter = 3
)

// testTwins finds groups of at most Tolerate clients that send the same gradient.
func (e *Examiner) testTwins(spread float64) {
	near := twinRatio * spread
	e.order = e.order[:0]
	for i := range e.rows {
		e.order = append(e.order, i)
	}
	// Twins are equally far from the centre, so only neighbours in this order need comparing.
	slices.SortStableFunc(e.order, func(a, b int) int { return cmp.Compare(e.findings[a].Distance, e.findings[b].Distance) })
	for rest := e.order; len(rest) > 0; {
		lead, size := rest[0], 1
		for k := 1; k < len(rest) && e.findings[rest[k]].Distance-e.findings[lead].Distance <= near; k++ {
			if i := rest[k]; simd.Distance(e.rows[i].sketch, e.rows[lead].sketch) <= near*sketchScale {
				copy(rest[size+1:k+1], rest[size:k])
				rest[size] = i
				size++
			}
		}
		group := rest[:size]
		rest = rest[size:]
		for _, i := range group {
			r := e.rows[i]
			if size == 1 || size > e.settings.Tolerate || e.findings[i].Distance <= near {
				r.Twin = 0
			} else if r.Twin++; r.Twin >= twinAfter {
				e.flag(i, Twin, false)
				e.findings[i].Twin = e.rows[slices.Min(group)].Client
			}
		}
	}
}
