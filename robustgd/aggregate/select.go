package aggregate

import (
	"math"
	"slices"
)

// cutoff marks off the k smallest of some values: those below limit, and the first ties that equal it.
type cutoff struct {
	limit float64
	ties  int
}

// smallest returns the cutoff for the k smallest values, k ≥ 1. It overwrites scratch.
func smallest(values, scratch []float64, k int) cutoff {
	scratch = append(scratch[:0], values...)
	c := cutoff{limit: selectNth(scratch, k-1)}
	for _, x := range scratch[:k] {
		c.ties += count(x == c.limit)
	}
	return c
}

// admits reports whether x is among the smallest. It must be shown the values in order, once each.
func (c *cutoff) admits(x float64) bool {
	if x == c.limit {
		c.ties--
		return c.ties >= 0
	}
	return x < c.limit
}

// upperMedian returns the middle value, or the greater of two. It overwrites scratch.
func upperMedian(values, scratch []float64) float64 {
	return smallest(values, scratch, len(values)/2+1).limit
}

// selectNth moves the value of rank n, from 0, to v[n], with none greater before it, and returns it.
// This is quickselect, which hands over to a sort if its pivots keep being bad.
func selectNth(v []float64, n int) float64 {
	for tries := 48; len(v) > 6 && tries > 0; tries-- {
		a, b, c := v[0], v[len(v)/2], v[len(v)-1]
		pivot := max(min(a, b), min(max(a, b), c))
		below := partition(v, pivot)
		switch {
		case n < below:
			v = v[:below]
		case below > 0:
			v, n = v[below:], n-below
		default: // the pivot is the least value, so take off all its copies
			equal := partition(v, math.Nextafter(pivot, math.Inf(1)))
			if n < equal {
				return pivot
			}
			v, n = v[equal:], n-equal
		}
	}
	slices.Sort(v)
	return v[n]
}

// partition moves the values below pivot to the front, and counts them. It has no branch to mispredict.
func partition(v []float64, pivot float64) (below int) {
	for i, x := range v {
		v[i], v[below] = v[below], x
		below += count(x < pivot)
	}
	return below
}

func count(condition bool) int {
	if condition {
		return 1
	}
	return 0
}
