package simd

import (
	"math/bits"
	"slices"
	"unsafe"
)

// Lanes is the number of coordinates in a [Row].
const Lanes = 32

const rowBytes = 4 * Lanes

// Row holds neighbouring coordinates of one vector. A tile is the same Row of every vector: it fits
// in the nearest cache, and each instruction on it serves many coordinates at once.
type Row = [Lanes]float32

// WideRow is a [Row] in float64.
type WideRow = [Lanes]float64

// Gather fills tile with the coordinates from offset on of vectors, which are equally long, and with
// zeros past their end. It reports whether all are finite.
func Gather(tile []Row, vectors [][]float32, offset int) (finite bool) {
	tile = tile[:len(vectors)]
	if len(vectors[0][offset:]) < Lanes {
		return gatherGo(tile, vectors, offset)
	}
	return best.gather(tile, vectors, offset)
}

// Mean sets each lane of dst to its mean over tile, which is not empty.
func Mean(dst *WideRow, tile []Row) { best.mean(dst, tile) }

// Network orders every lane of a tile by a fixed series of exchanges between rows. It has no
// branches, so its time does not depend on the values.
type Network struct {
	pairs [][2]uint32
	used  []bool
	rows  int
}

// NewNetwork returns a Network with room for tiles of up to maxRows rows.
func NewNetwork(maxRows int) Network {
	return Network{pairs: make([][2]uint32, 0, maxExchanges(maxRows)), used: make([]bool, maxRows)}
}

// NetworkBytes returns what [NewNetwork] allocates.
func NetworkBytes(maxRows int) int64 { return 8*int64(maxExchanges(maxRows)) + int64(maxRows) }

func maxExchanges(rows int) int {
	depth := bits.Len(uint(rows - 1))
	return rows * (depth*depth - depth + 4) / 4
}

// Sort makes the network sort the given number of rows, by Batcher's merge exchange.
func (w *Network) Sort(rows int) {
	w.rows, w.pairs = rows, w.pairs[:0]
	top := 1 << bits.Len(uint(rows-1)) / 2
	for p := top; p > 0; p /= 2 {
		for q, side, gap := top, 0, p; gap > 0; q, side, gap = q/2, p, q-p {
			for i := range rows - gap {
				if i&p == side {
					w.pairs = append(w.pairs, [2]uint32{uint32(i * rowBytes), uint32((i + gap) * rowBytes)})
				}
			}
		}
	}
}

// Trim makes the network move the trim lowest values to the first rows and the trim highest to the
// last. It is a sort without the final exchanges inside those two groups and the one between them.
func (w *Network) Trim(rows, trim int) {
	w.Sort(rows)
	clear(w.used)
	kept := len(w.pairs)
	for _, pair := range slices.Backward(w.pairs) {
		low, high := int(pair[0]/rowBytes), int(pair[1]/rowBytes)
		crosses := low < trim && high >= trim || low < rows-trim && high >= rows-trim
		if crosses || w.used[low] || w.used[high] {
			w.used[low], w.used[high] = true, true
			kept--
			w.pairs[kept] = pair
		}
	}
	w.pairs = slices.Delete(w.pairs, 0, kept)
}

// Repeat makes the network serve several tiles that lie end to end, taking each exchange in all of them.
// Alone, a tile of few rows keeps the CPU waiting, as each exchange needs the result of one just before.
// Their rows together must fit the network's room.
func (w *Network) Repeat(tiles int) {
	single := w.pairs
	w.pairs = w.pairs[:tiles*len(single)]
	for i := range slices.Backward(w.pairs) {
		pair, shift := single[i/tiles], uint32(i%tiles*w.rows*rowBytes)
		w.pairs[i] = [2]uint32{pair[0] + shift, pair[1] + shift}
	}
	w.rows *= tiles
}

// Apply runs the network on tile, whose capacity must hold all its rows.
func (w *Network) Apply(tile []Row, ahead Ahead) {
	// A CPU stalls if it awaits more than a few rows, so the fetches are spread through the exchanges.
	const burst = 12
	tile, pairs, vectors := tile[:w.rows], w.pairs, ahead.Vectors
	share := len(pairs) * burst / max(burst, len(vectors))
	for len(vectors) > burst {
		best.prefetch(Ahead{vectors[:burst], ahead.Offset})
		best.exchange(tile, pairs[:share])
		pairs, vectors = pairs[share:], vectors[burst:]
	}
	best.exchange(tile, pairs)
}

// Mix replaces each row of tile by scale times a sum of rows, taken in float64 with the help of
// scratch. Each of the lists is a count and then that many row numbers. The first gives the rows of a
// base sum. Then come two for each row: what to add to the base, and what to subtract from it.
// The lists are trusted to be well formed.
func Mix(tile []Row, scratch []WideRow, lists []uint16, scale float64) {
	values := len(tile) * Lanes
	scratch = scratch[:len(tile)]
	best.widen(unsafe.Slice(&scratch[0][0], values), unsafe.Slice(&tile[0][0], values))
	best.mix(tile, scratch, lists, scale)
}
