// Package simd holds the vector kernels.
package simd

import (
	"math"

	"github.com/tphakala/simd/f16"
)

// FirstNonFinite returns the index of the first NaN or infinity, or -1.
func FirstNonFinite(v []float32) int {
	for i, x := range v {
		if x-x != 0 {
			return i
		}
	}
	return -1
}

// Widen converts src to float64.
func Widen(dst []float64, src []float32) {
	for i, x := range src {
		dst[i] = float64(x)
	}
}

// Narrow rounds src to float32.
func Narrow(dst []float32, src []float64) {
	for i, x := range src {
		dst[i] = float32(x)
	}
}

// FromHalf converts IEEE float16 values.
func FromHalf(dst []float32, src []uint16) { f16.ToFloat32Slice(dst[:len(src)], src) }

// Norm returns the Euclidean norm.
func Norm(a []float32) float64 { return math.Sqrt(Dot(a, a)) }

// Distance returns the Euclidean distance.
func Distance(a, b []float32) float64 {
	var sum float64
	for i, x := range a {
		d := float64(x) - float64(b[i])
		sum += d * d
	}
	return math.Sqrt(sum)
}

// Dot returns the inner product.
func Dot(a, b []float32) (sum float64) {
	for i, x := range a {
		sum += float64(x) * float64(b[i])
	}
	return sum
}

// Scale sets dst to src times by.
func Scale(dst, src []float32, by float64) {
	for i, x := range src {
		dst[i] = float32(float64(x) * by)
	}
}
