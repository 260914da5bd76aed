package aggregate

import "github.com/robustgd/robustgd/robustgd/internal/rank"

// cutoff marks off the k smallest of some values: those below limit, and the first ties that equal it.
type cutoff struct {
	limit float64
	ties  int
}

// smallest returns the cutoff for the k smallest values, k ≥ 1. It overwrites scratch.
func smallest(values, scratch []float64, k int) cutoff {
	scratch = append(scratch[:0], values...)
	c := cutoff{limit: rank.Select(scratch, k-1)}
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

func count(condition bool) int {
	if condition {
		return 1
	}
	return 0
}
