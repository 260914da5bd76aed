package simd

import "math"

const (
	// StripWidth is the number of coordinates in a [Strip].
	StripWidth = 512
	// MaxStrips is the most strips that [CrossDistances.Add] compares with at once.
	MaxStrips = 128

	// The bits of 2⁻¹⁰⁰ and of infinity. A float32 sum of squares between them has not overflowed, and
	// has lost nothing that matters to underflow.
	leastExactSum, infinity = (127 - 100) << 23, 255 << 23
)

// Strip is a piece of one vector, copied so that it is aligned and close to those it is compared with.
type Strip = [StripWidth]float32

// Pack copies up to StripWidth coordinates of each vector, from offset on, into strips. It returns
// their width, which it pads with zeros to a multiple of Lanes. It adds each one's squared length to squares, unless that is nil.
func Pack(strips []Strip, squares []float64, vectors [][]float32, offset int) (width int) {
	for i, vector := range vectors {
		strip, values := &strips[i], vector[offset:min(offset+StripWidth, len(vector))]
		width = whole(len(values) + Lanes - 1)
		if width > len(values) {
			clear(strip[copy(strip[:], values):width])
			values = strip[:width]
		}
		square := best.pack(strip, values)
		if squares != nil {
			squares[i] += square
		}
	}
	return width
}

// CrossDistances is the working memory for comparing four strips with many.
type CrossDistances struct {
	sums [MaxStrips][4]float32
}

// Add adds the squared distance between four[i] and others[j] to dst[i][j], for each element of dst.
// It reads others in twos, so their number must be even. It reports whether all were finite.
//
// The sums are taken in float32, at twice the speed, and again in float64 where they left its range.
func (c *CrossDistances) Add(dst *[4][]float64, four *[4]Strip, others []Strip, width int, ahead Ahead) (finite bool) {
	even := (max(len(dst[0]), len(dst[1]), len(dst[2]), len(dst[3])) + 1) &^ 1
	if even == 0 {
		return true
	}
	best.crossDistances(c.sums[:even], four, others[:even], width, ahead)
	finite = true
	for i, totals := range dst {
		for j := c.addExact(totals, i, 0); j < len(totals); j = c.addExact(totals, i, j+1) {
			totals[j] += best.squaredDistance(four[i][:width], others[j][:])
			finite = finite && totals[j] <= math.MaxFloat64
		}
	}
	return finite
}

// addExact adds the sums of strip i to totals from j on, and stops at the first that is out of range.
func (c *CrossDistances) addExact(totals []float64, i, j int) int {
	for sums := c.sums[:len(totals)]; j < len(totals); j++ {
		sum := sums[j][i]
		if math.Float32bits(sum)-leastExactSum >= infinity-leastExactSum {
			break
		}
		totals[j] += float64(sum)
	}
	return j
}
