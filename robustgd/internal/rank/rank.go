// Package rank finds the value of a given rank in linear time.
package rank

import (
	"math"
	"slices"
)

// Select moves the value of rank n, from 0, to v[n], with none greater before it, and returns it. NaNs rank first,
// as in [slices.Sort]. This is quickselect, which hands over to a sort if its pivots keep being bad.
func Select(v []float64, n int) float64 {
	for tries := 48; len(v) > 6 && tries > 0; tries-- {
		a, b, c := v[0], v[len(v)/2], v[len(v)-1]
		pivot := max(min(a, b), min(max(a, b), c))
		if math.IsNaN(pivot) {
			break
		}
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

// Median reorders values, which must not be empty, and returns the middle one. Of two it takes the lower,
// which a liar cannot raise.
func Median(values []float64) float64 { return Select(values, (len(values)-1)/2) }

// partition moves NaNs and the values below pivot to the front, and counts them. It has no branch to mispredict.
func partition(v []float64, pivot float64) (below int) {
	for i, x := range v {
		v[i], v[below] = v[below], x
		isBelow := 1
		if x >= pivot {
			isBelow = 0
		}
		below += isBelow
	}
	return below
}
