package pnorm

import (
	"math"
	"testing"
)

func TestAccumulate(t *testing.T) {
	inf := math.Inf(1)
	for _, c := range []struct{ norm, discount, term, t, want float64 }{
		{3, 1, 4, 2, 5},
		{6, 0.5, 4, 1, 7},
		{1e300, 0.9, 1e300, 2, 1.345362404707e300},
		{1e-300, 0.9, 3e-300, 50, 3e-300},
		{0, 0.9, 0, 3, 0},
		{2, 0.9, 1.9, 1001, 1.9},
		{2, 0.9, 1, inf, 1.8},
		{inf, 1, inf, 2, inf},
	} {
		if got := Accumulate(c.norm, c.discount, c.term, c.t); got != c.want && !(math.Abs(got/c.want-1) < 1e-9) {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}
