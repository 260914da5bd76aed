package aggregate

import (
	"github.com/tphakala/simd/f64"

	"github.com/robustgd/robustgd/internal/simd"
)

const (
	bandRows = simd.MaxStrips
	// mostPartialSums limits the slabs of a large fleet, which has bands to share out instead.
	mostPartialSums = 1 << 17
)

// pairs measures the squared distance between every two rows.
//
// It subtracts before it squares. The usual shortcut through a Gram matrix would cancel for close
// vectors. A task takes one slab of coordinates, and compares one band of rows with all later rows.
type pairs struct {
	team     *team
	slabs    slabs
	triangle [][]float64             // by slab, the pairs j < i in row order; the first slab ends up with the totals
	strips   [][]simd.Strip          // by worker: four rows from outside the band, then the band
	cross    [][]simd.CrossDistances // by worker
	lines    [][]float64             // by worker, for from
	scratch  [][]float64             // by worker, for nearest
	squares  [][]float64             // by slab, as triangle: each row's squared length; nil unless asked for

	rows [][]float32
}

// newPairs returns pairs with room for n rows.
func newPairs(b *builder, n int) *pairs {
	slabs := cut(b.Size, simd.StripWidth, max(1, min(mostSlabs, mostPartialSums/(1+pairsAmong(n)))))
	return &pairs{
		team:     b.team,
		slabs:    slabs,
		triangle: reserveRows[float64](b, slabs.count, pairsAmong(n)),
		strips:   reserveScratch[simd.Strip](b, 4+4*divideUp(min(n, bandRows), 4)),
		cross:    reserveScratch[simd.CrossDistances](b, 1),
		lines:    reserveScratch[float64](b, n),
		scratch:  reserveScratch[float64](b, n),
	}
}

// withLengths makes p measure the rows' lengths too, while they are in the cache.
func (p *pairs) withLengths(b *builder) *pairs {
	p.squares = reserveRows[float64](b, p.slabs.count, b.inputs)
	return p
}

// pairsAmong counts the pairs of n rows, which is also where row n starts in a triangle.
func pairsAmong(n int) int { return n * (n - 1) / 2 }

// pairsCost is the cost of measuring n rows, and of ranking each one's neighbours.
func pairsCost(n, size int) int64 { return int64(n)*int64(size)*int64(2+n/8) + rankingCost(n) }

func rankingCost(n int) int64 { return 32 * int64(n) * int64(n) }

func (p *pairs) measure(rows [][]float32) error {
	p.rows = rows
	n := len(rows)
	for _, sums := range p.triangle {
		clear(sums[:pairsAmong(n)])
	}
	for _, sums := range p.squares {
		clear(sums)
	}
	err := p.team.sweep(p, p.slabs.count*divideUp(n, bandRows), pairsCost(n, p.slabs.size))
	addUpSlabs(p.triangle, pairsAmong(n))
	addUpSlabs(p.squares, n)
	return err
}

// addUpSlabs adds the first count sums of every later slab to those of the first.
func addUpSlabs(slabs [][]float64, count int) {
	for i := 1; i < len(slabs); i++ {
		f64.Add(slabs[0][:count], slabs[0][:count], slabs[i][:count])
	}
}

func (p *pairs) do(task, worker int) (finite bool) {
	slab, first := task%p.slabs.count, task/p.slabs.count*bandRows
	n := len(p.rows)
	end := min(first+bandRows, n)
	outside, band := p.strips[worker][:4], p.strips[worker][4:]
	from, to := p.slabs.bounds(slab)
	var squares []float64
	if p.squares != nil {
		squares = p.squares[slab][first:]
	}
	for offset := from; offset < to; offset += simd.StripWidth {
		width := simd.Pack(band, squares, p.rows[first:end], offset)
		for i := first; i < n; i += 4 {
			rows, four := p.rows[i:min(i+4, n)], outside
			if i < end {
				four = band[i-first:]
			} else {
				simd.Pack(four, nil, rows, offset)
			}
			var sums [4][]float64
			for k := range rows {
				sums[k] = p.triangle[slab][pairsAmong(i+k):][first:min(i+k, end)]
			}
			ahead := simd.Ahead{Vectors: rows, Offset: offset + simd.StripWidth}
			if !p.cross[worker][0].Add(&sums, (*[4]simd.Strip)(four), band, width, ahead) {
				return false
			}
		}
	}
	return true
}

// between returns the squared distance from row i to row j.
func (p *pairs) between(i, j int) float64 {
	if i == j {
		return 0
	}
	return p.triangle[0][pairsAmong(max(i, j))+min(i, j)]
}

// from returns the squared distances from row i to every row. They last until the worker's next call.
func (p *pairs) from(i, worker int) []float64 {
	line, totals := p.lines[worker][:len(p.rows)], p.triangle[0]
	copy(line[:i], totals[pairsAmong(i):])
	line[i] = 0
	for j := i + 1; j < len(line); j++ {
		line[j] = totals[pairsAmong(j)+i]
	}
	return line
}

// cappedSums sets dst to each row's weighted sum of its squared distances to all rows, none taken as more than limit.
func (p *pairs) cappedSums(dst, weights []float64, limit float64) {
	for i, w := range weights {
		capped := p.lines[0][:i]
		f64.Clamp(capped, p.earlier(i), 0, limit)
		dst[i] = f64.DotProduct(capped, weights[:i])
		f64.AddScaled(dst[:i], w, capped)
	}
}

// nearest returns from(i), and the cutoff for the k rows nearest to row i, itself among them.
func (p *pairs) nearest(i, k, worker int) ([]float64, cutoff) {
	line := p.from(i, worker)
	return line, smallest(line, p.scratch[worker], k)
}

// rank measures rows, and then runs j with one task for each of them.
func (p *pairs) rank(rows [][]float32, j job) error {
	if err := p.measure(rows); err != nil {
		return err
	}
	return p.team.run(j, len(rows), rankingCost(len(rows)))
}
