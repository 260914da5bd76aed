package simd

import (
	"math"

	"github.com/tphakala/simd/f16"
	"github.com/tphakala/simd/f32"
)

// whole returns how many of n values fill whole rows. The assembly takes those, and plain Go the rest.
func whole(n int) int { return n &^ (Lanes - 1) }

// FirstNonFinite returns the index of the first NaN or infinity in v, or -1.
func FirstNonFinite(v []float32) int {
	if sum := f32.Sum(v); sum*0 == 0 {
		return -1 // either would have spoilt the sum
	}
	return firstNonFiniteGo(v)
}

// Widen converts src to float64.
func Widen(dst []float64, src []float32) {
	n := whole(len(src))
	widenGo(dst[n:len(src)], src[n:])
	best.widen(dst, src[:n])
}

// Narrow rounds src to float32. Values beyond its range become infinite.
func Narrow(dst []float32, src []float64) {
	n := whole(len(src))
	narrowGo(dst[n:len(src)], src[n:])
	best.narrow(dst, src[:n])
}

// FromHalf converts IEEE float16 values to float32.
func FromHalf(dst []float32, src []uint16) { f16.ToFloat32Slice(dst[:len(src)], src) }

// Scale sets dst, which may be src, to src times by. The factor itself need not fit in a float32.
func Scale(dst, src []float32, by float64) {
	n := whole(len(src))
	scaleGo(dst[n:len(src)], src[n:], by)
	best.scale(dst, src[:n], by)
}

// Dot returns the inner product of a and b.
func Dot(a, b []float32) float64 {
	n := whole(len(a))
	return dotGo(a[n:], b[n:len(a)]) + best.dot(a[:n], b)
}

// Norm returns the Euclidean length of a.
func Norm(a []float32) float64 { return math.Sqrt(Dot(a, a)) }

// Distance returns the Euclidean distance from a to b. It subtracts before it squares, so close
// vectors far from the origin lose nothing.
func Distance(a, b []float32) float64 {
	n := whole(len(a))
	return math.Sqrt(squaredDistanceGo(a[n:], b[n:len(a)]) + best.squaredDistance(a[:n], b))
}

// SquaredDistanceTo returns the squared Euclidean distance from a to point.
func SquaredDistanceTo(a []float32, point []float64) float64 {
	n := whole(len(a))
	return squaredDistanceToGo(a[n:], point[n:len(a)]) + best.squaredDistanceTo(a[:n], point)
}

// Pull adds weight·(a − point) to sum.
func Pull(sum []float64, a []float32, point []float64, weight float64) {
	n := whole(len(a))
	pullGo(sum[n:len(a)], a[n:], point[n:len(a)], weight)
	best.pull(sum, a[:n], point, weight)
}

// WeightedSum sets dst to the sum of the vectors' coordinates from offset on, each vector times its weight.
// It goes over dst once for every few vectors, so dst should fit the cache.
func WeightedSum(dst []float64, vectors [][]float32, offset int, weights []float64) {
	const streams = 12 // that a CPU can fetch side by side
	clear(dst)
	n := whole(len(dst))
	for first := 0; first < len(vectors); first += streams {
		end := min(first+streams, len(vectors))
		addWeightedGo(dst[n:], vectors[first:end], offset+n, weights[first:end]) // which checks the lengths
		best.addWeighted(dst[:n], vectors[first:end], offset, weights[first:end])
	}
}

// Add adds b to a, in float32.
func Add(a, b []float32) { f32.Add(a, a, b[:len(a)]) }

// Sub subtracts b from a, in float32.
func Sub(a, b []float32) { f32.Sub(a, a, b[:len(a)]) }
