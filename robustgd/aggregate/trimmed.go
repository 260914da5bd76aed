package aggregate

import (
	"math"

	"github.com/robustgd/robustgd/internal/simd"
)

// allButTheMiddle is the trim that makes a trimmed mean the median.
const allButTheMiddle = math.MaxInt

// trimmedMean averages each coordinate without its lowest and highest values (Yin et al. 2018).
// The mean and the median are its two extremes.
type trimmedMean struct {
	tiler   *tiler
	mixer   *mixer // nil unless the rows are mixed first
	trim    int    // values to drop from each end
	network simd.Network
	planned int              // rows that the network is for
	means   [][]simd.WideRow // by worker, for a last tile that is not full

	kept, ranked []float64 // by row, for shares

	dst []float64
}

func newTrimmedMean(b *builder, trim int, mixes bool) *trimmedMean {
	t := &trimmedMean{tiler: newTiler(b), trim: trim, means: reserveScratch[simd.WideRow](b, 1)}
	t.kept, t.ranked = reserve[float64](b, b.inputs), reserve[float64](b, b.inputs)
	if trim > 0 {
		t.network = newNetwork(b)
	}
	if mixes {
		t.mixer = newMixer(b)
	}
	return t
}

func (t *trimmedMean) trimOf(n int) int { return min(t.trim, (n-1)/2) }

func (t *trimmedMean) combine(dst []float64, rows [][]float32, _ []float32) error {
	if t.mixer != nil {
		if err := t.mixer.plan(rows); err != nil {
			return err
		}
	}
	if n := len(rows); t.trim > 0 && n != t.planned {
		t.network.Trim(n, t.trimOf(n))
		t.tiler.stack = max(1, stackRows/n)
		t.network.Repeat(t.tiler.stack)
		t.planned = n
	}
	t.dst = dst
	return t.tiler.each(rows, t)
}

func (t *trimmedMean) use(tiles []simd.Row, offset, worker int) {
	n := len(t.tiler.rows)
	if t.mixer != nil {
		for first := 0; first < len(tiles); first += n {
			t.mixer.mix(tiles[first:][:n], worker)
		}
	}
	trim := t.trimOf(n)
	if trim > 0 {
		t.network.Apply(tiles, t.tiler.ahead(offset)) // of a short stack, it also orders leftovers
	}
	for ; len(tiles) > 0; tiles, offset = tiles[n:], offset+simd.Lanes {
		t.average(t.dst[offset:], tiles[trim:n-trim], worker)
	}
}

func (t *trimmedMean) average(dst []float64, tile []simd.Row, worker int) {
	if len(dst) >= simd.Lanes {
		simd.Mean((*simd.WideRow)(dst), tile)
		return
	}
	mean := &t.means[worker][0]
	simd.Mean(mean, tile)
	copy(dst, mean[:])
}
