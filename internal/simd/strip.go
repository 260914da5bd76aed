package simd

import "math"

const (
	// StripWidth is the number of coordinates in a [Strip].
	StripWidth = 1024
	// MaxStrips is the most strips that [CrossDistances.Add] compares with at once.
	MaxStrips = 128

	// A float32 sum of squares above this has lost nothing that matters to underflow.
	leastExactSum = 0x1p-100
)

// Strip is a piece of one vector, copied so that it is aligned and close to those it is compared with.
type Strip = [StripWidth]float32

// Pack copies up to StripWidth coordinates of each vector, from offset on, into strips. It returns
// their width, which it pads with zeros to a multiple of Lanes.
func Pack(strips []Strip, vectors [][]float32, offset int) (width int) {
	for i, vector := range vectors {
		copied := copy(strips[i][:], vector[offset:])
		width = whole(copied + Lanes - 1)
		clear(strips[i][copied:width])
	}
	return width
}

// CrossDistances is the working memory for comparing four strips with many.
type CrossDistances struct {
	sums [MaxStrips / 2][2][4]float32
}

// Add adds the squared distance between four[i] and others[j] to dst[i][j], for each element of dst.
// It reads others in twos, so their number must be even. It reports whether all were finite.
//
// The sums are taken in float32, at twice the speed, and again in float64 where they left its range.
func (c *CrossDistances) Add(dst *[4][]float64, four *[4]Strip, others []Strip, width int) (finite bool) {
	pairs := (max(len(dst[0]), len(dst[1]), len(dst[2]), len(dst[3])) + 1) / 2
	if pairs == 0 {
		return true
	}
	best.crossDistances(c.sums[:pairs], four, others[:2*pairs], width)
	finite = true
	for i, totals := range dst {
		for j := range uint(len(totals)) {
			sum := float64(c.sums[j/2][j%2][i])
			if !(sum > leastExactSum && sum <= math.MaxFloat32) {
				sum = best.squaredDistance(four[i][:width], others[j][:])
				finite = finite && sum <= math.MaxFloat64
			}
			totals[j] += sum
		}
	}
	return finite
}
