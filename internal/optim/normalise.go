package optim

import (
	"math"

	"github.com/tphakala/simd/f64"
)

// This file holds what the methods share that divide a gradient by its root mean square.

// maxDirection bounds each value of such a quotient, which only odd decays bring near it.
const maxDirection = 1000

// canMove reports whether g is of float32's range, and a normalised step of this size surely keeps within that
// range a vector whose largest magnitude is given.
func (r *run) canMove(g []float64, largest, size float64) bool {
	return !overflows(r.length(g)/math.Sqrt(float64(len(g)))) && !overflows(largest+size*maxDirection)
}

// updateSquare adds g to a running mean square. It overwrites spare.
func updateSquare(square, g []float64, decay float64, spare []float64) {
	f64.Mul(spare, g, g)
	f64.Scale(square, square, decay)
	f64.AddScaled(square, 1-decay, spare)
}

// normalise sets dst to g/(correction·√square + epsilon).
func normalise(dst, g, square []float64, correction, epsilon float64) {
	f64.Sqrt(dst, square)
	f64.Affine(dst, dst, correction, epsilon)
	f64.Div(dst, g, dst)
}

// flushFaded now and then zeroes the values of a running mean that have faded, before they turn subnormal and slow.
func flushFaded(mean []float64, age float64) {
	if math.Mod(age, 1024) != 0 {
		return
	}
	for i, v := range mean {
		if math.Abs(v) < 1e-200 {
			mean[i] = 0
		}
	}
}
