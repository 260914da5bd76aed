package aggregate

import (
	"encoding/binary"
	"math"
	"math/rand/v2"

	"github.com/robustgd/robustgd/internal/simd"
)

// adaptiveClipping is ARC (Allouah et al. 2024): it clips the longest rows to the length of the next.
type adaptiveClipping struct {
	team           *team
	tolerate       int
	norms, scratch []float64
	limit          float64
	copies         [][]float32 // for the rows that are clipped
	rows           [][]float32
}

// clippedRows is how many of n rows ARC clips.
func clippedRows(n, f int) int { return 2 * f * (n - f) / n }

func newAdaptiveClipping(b *builder) *adaptiveClipping {
	return &adaptiveClipping{
		team:     b.team,
		tolerate: b.Tolerate,
		norms:    reserve[float64](b, b.inputs),
		scratch:  reserve[float64](b, b.inputs),
		copies:   reserveRows[float32](b, clippedRows(b.inputs, b.Tolerate), b.Size),
		rows:     reserve[[]float32](b, b.inputs),
	}
}

func (c *adaptiveClipping) apply(rows [][]float32, _ uint64) ([][]float32, error) {
	n := len(rows)
	c.rows = append(c.rows[:0], rows...)
	if err := c.team.run(c, n, readCost(rows)); err != nil {
		return nil, err
	}
	c.limit = smallest(c.norms[:n], c.scratch, n-clippedRows(n, c.tolerate)).limit
	copies := c.copies
	for i, norm := range c.norms[:n] {
		if norm > c.limit {
			c.rows[i], copies = copies[0], copies[1:]
			simd.Scale(c.rows[i], rows[i], c.limit/norm)
		}
	}
	return c.rows, nil
}

// do measures row i.
func (c *adaptiveClipping) do(i, _ int) (finite bool) {
	c.norms[i] = simd.Norm(c.rows[i])
	return c.norms[i] <= math.MaxFloat64
}

// bucketing shuffles the rows and averages them in twos (Karimireddy et al. 2022). An odd one stays.
type bucketing struct {
	tiler    *tiler
	seed     uint64
	source   rand.ChaCha8
	random   *rand.Rand
	order    []int // the row at each place
	shuffled [][]float32
	means    [][]float32
	wide     [][]simd.WideRow // by worker
}

func newBucketing(b *builder) *bucketing {
	s := &bucketing{tiler: newTiler(b), seed: b.Seed, order: reserve[int](b, b.inputs), shuffled: reserve[[]float32](b, b.inputs)}
	s.random = rand.New(&s.source)
	b.inputs = divideUp(b.inputs, 2)
	s.means, s.wide = reserveRows[float32](b, b.inputs, b.Size), reserveScratch[simd.WideRow](b, 1)
	return s
}

func (s *bucketing) apply(rows [][]float32, round uint64) ([][]float32, error) {
	var key [32]byte
	binary.LittleEndian.PutUint64(key[:], s.seed)
	binary.LittleEndian.PutUint64(key[8:], round)
	s.source.Seed(key)
	s.order = s.order[:len(rows)]
	for i := range s.order {
		s.order[i] = i
	}
	s.random.Shuffle(len(rows), func(i, j int) { s.order[i], s.order[j] = s.order[j], s.order[i] })
	shuffled := s.shuffled[:len(rows)]
	for place, row := range s.order {
		shuffled[place] = rows[row]
	}
	return s.means[:divideUp(len(rows), 2)], s.tiler.each(shuffled, s)
}

func (s *bucketing) use(tile []simd.Row, offset, worker int) {
	mean := &s.wide[worker][0]
	for i := 0; i < len(tile); i += 2 {
		simd.Mean(mean, tile[i:min(i+2, len(tile))])
		dst := s.means[i/2][offset:]
		simd.Narrow(dst, mean[:min(len(dst), simd.Lanes)])
	}
}
