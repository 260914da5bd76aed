package aggregate

import (
	"math"
	"slices"

	"github.com/robustgd/robustgd/internal/simd"
)

// bulyan picks n − 2f rows by running Krum on those left, again and again. In each coordinate it then
// averages the n − 4f picked values nearest to their median (El Mhamdi et al. 2018).
//
// Scoring afresh for each pick would cost n³. A pick takes just one term from every other score, so
// the scores are updated instead.
type bulyan struct {
	pairs      *pairs
	tiler      *tiler
	network    simd.Network
	tolerate   int
	candidates []candidate
	order      [][]uint16   // by row: all rows, nearest first
	keys       [][]uint64   // by worker, for sorting an order
	sorted     [][]simd.Row // by worker
	picked     [][]float32

	dst []float64
}

// candidate is a row's standing among the rows not yet picked.
type candidate struct {
	picked bool
	score  float64
	summed float64 // the score when it was last added up in full
	last   int     // the place in the row's order of the farthest row in the score
}

func newBulyan(b *builder) *bulyan {
	n := b.inputs
	return &bulyan{
		pairs:      newPairs(b, b.inputs),
		tiler:      newTiler(b),
		network:    newNetwork(b),
		tolerate:   b.Tolerate,
		candidates: reserve[candidate](b, n),
		order:      reserveRows[uint16](b, n, n),
		keys:       reserveScratch[uint64](b, n),
		sorted:     reserveScratch[simd.Row](b, n),
		picked:     reserve[[]float32](b, n),
	}
}

func (b *bulyan) combine(dst []float64, rows [][]float32, _ []float32) error {
	n := len(rows)
	b.candidates = b.candidates[:n]
	clear(b.candidates)
	if err := b.pairs.rank(rows, b); err != nil {
		return err
	}
	for i := range n {
		b.addUp(i, scoredRows(n, b.tolerate))
	}
	for left := n; left > 2*b.tolerate; left-- {
		b.pick(left)
	}
	picked := b.picked[:0]
	for i, c := range b.candidates {
		if c.picked {
			picked = append(picked, rows[i])
		}
	}
	b.network.Sort(len(picked))
	b.dst = dst
	return b.tiler.each(picked, b)
}

// orderKey sorts by distance, and then by row. The bits that it takes for the row are far below the
// precision of a distance.
func orderKey(distance float64, row int) uint64 {
	return math.Float64bits(distance)&^math.MaxUint16 | uint64(row)
}

// do sorts the neighbours of row i.
func (b *bulyan) do(i, worker int) bool {
	keys := b.keys[worker][:0]
	for j, distance := range b.pairs.from(i, worker) {
		keys = append(keys, orderKey(distance, j))
	}
	slices.Sort(keys)
	for place, key := range keys {
		b.order[i][place] = uint16(key)
	}
	return true
}

// addUp scores row i by as many of its nearest remaining rows as there are terms.
func (b *bulyan) addUp(i, terms int) {
	var c candidate
	for place, j := range b.order[i][:len(b.candidates)] {
		if !b.candidates[j].picked && terms > 0 {
			c.score += b.pairs.between(i, int(j))
			c.last = place
			terms--
		}
	}
	c.summed = c.score
	b.candidates[i] = c
}

// pick takes the best of the rows left, and brings the others' scores up to date.
func (b *bulyan) pick(left int) {
	winner, lowest := 0, math.Inf(1)
	for i, c := range b.candidates {
		if !c.picked && c.score < lowest {
			winner, lowest = i, c.score
		}
	}
	b.candidates[winner].picked = true
	terms := scoredRows(left-1, b.tolerate)
	for i, distance := range b.pairs.from(winner, 0) {
		c := &b.candidates[i]
		if c.picked {
			continue
		}
		// Mutual nearest neighbours tie exactly once a score is one distance, and much subtraction
		// leaves mostly rounding error. Both call for a fresh sum.
		if terms > 2 {
			b.dropTerm(i, winner, distance)
		}
		if terms == 2 || c.score < c.summed/2 {
			b.addUp(i, terms)
		}
	}
}

// dropTerm takes the winner out of row i's score, or the farthest row if the winner was not in it.
func (b *bulyan) dropTerm(i, winner int, distance float64) {
	c, order := &b.candidates[i], b.order[i]
	farthest := int(order[c.last])
	if reach := b.pairs.between(i, farthest); orderKey(distance, winner) >= orderKey(reach, farthest) {
		distance = reach
		for c.last--; b.candidates[order[c.last]].picked; {
			c.last--
		}
	}
	c.score -= distance
}

// use averages the values around each coordinate's median.
func (b *bulyan) use(tile []simd.Row, offset, worker int) {
	n, keep := len(tile), len(tile)-2*b.tolerate
	sorted := b.sorted[worker]
	copy(sorted, tile)
	b.network.Apply(sorted, b.tiler.ahead(offset))
	for lane := range min(simd.Lanes, len(b.dst)-offset) {
		at := func(rank int) float64 { return float64(sorted[rank][lane]) }
		median := (at((n-1)/2) + at(n/2)) / 2
		// The nearest values are a run of the sorted ones: slide it up while that brings it nearer.
		first, tied := 0, false
		for start := range n - keep {
			below, above := median-at(start), at(start+keep)-median
			first += count(above < below)
			tied = tied || above == below && above > 0
		}
		var sum float64
		if tied {
			sum = sumInRowOrder(tile, lane, median, max(median-at(first), at(first+keep-1)-median), keep)
		} else {
			for rank := range keep {
				sum += at(first + rank)
			}
		}
		b.dst[offset+lane] = sum / float64(keep)
	}
}

// sumInRowOrder sums the keep values of a lane that lie nearest to median, of which the farthest is
// reach away. Where values on both sides are that far, the earlier rows win.
func sumInRowOrder(tile []simd.Row, lane int, median, reach float64, keep int) (sum float64) {
	near := cutoff{limit: reach, ties: keep}
	for i := range tile {
		near.ties -= count(math.Abs(float64(tile[i][lane])-median) < reach)
	}
	for i := range tile {
		if x := float64(tile[i][lane]); near.admits(math.Abs(x - median)) {
			sum += x
		}
	}
	return sum
}
