package aggregate

import (
	"math/bits"

	"github.com/robustgd/robustgd/internal/simd"
)

// mixer replaces each row by the mean of its n − f nearest (Allouah et al. 2023).
//
// Neighbourhoods overlap, so it sums a base set of rows once, and corrects that sum for each row.
// The base holds the rows that are in most neighbourhoods. That makes at most f corrections a row on
// average. It also keeps out any row that no honest client has as a neighbour, so a value such as
// 3e38 is never added and then subtracted, which would wipe out the honest digits.
type mixer struct {
	pairs    *pairs
	tolerate int
	far      []rowSet         // by row: the f rows outside its neighbourhood
	absences []int            // by row: how many neighbourhoods lack it
	outside  rowSet           // the rows outside the base
	lists    []uint16         // for simd.Mix
	wide     [][]simd.WideRow // by worker

	neighbours int
}

// rowSet has one bit for each row.
type rowSet = []uint64

func newMixer(b *builder) *mixer {
	n, words := b.inputs, divideUp(b.inputs, 64)
	return &mixer{
		pairs:    newPairs(b, b.inputs),
		tolerate: b.Tolerate,
		far:      reserveRows[uint64](b, n, words),
		absences: reserve[int](b, n),
		outside:  reserve[uint64](b, words),
		lists:    reserve[uint16](b, 1+n+n*(2+b.Tolerate)),
		wide:     reserveScratch[simd.WideRow](b, n),
	}
}

// plan finds the neighbourhoods, and lists the sums that mix will take.
func (m *mixer) plan(rows [][]float32) error {
	n := len(rows)
	m.neighbours = n - m.tolerate
	if err := m.pairs.rank(rows, m); err != nil {
		return err
	}
	clear(m.absences)
	for _, far := range m.far[:n] {
		for w, word := range far {
			for ; word != 0; word &= word - 1 {
				m.absences[64*w+bits.TrailingZeros64(word)]++
			}
		}
	}
	clear(m.outside)
	m.lists = m.lists[:1]
	for j, absences := range m.absences[:n] {
		if 2*absences < n {
			m.lists = append(m.lists, uint16(j))
		} else {
			m.outside[j/64] |= 1 << (j % 64)
		}
	}
	m.lists[0] = uint16(len(m.lists) - 1)
	for _, far := range m.far[:n] {
		m.listDifference(m.outside, far)
		m.listDifference(far, m.outside)
	}
	return nil
}

// do finds the neighbourhood of row i.
func (m *mixer) do(i, worker int) bool {
	distances, near := m.pairs.nearest(i, m.neighbours, worker)
	far := m.far[i]
	clear(far)
	for j, distance := range distances {
		far[uint(j)/64] |= uint64(count(!near.admits(distance))) << (uint(j) % 64)
	}
	return true
}

// listDifference lists the rows that are in a but not in b.
func (m *mixer) listDifference(a, b rowSet) {
	start := len(m.lists)
	m.lists = append(m.lists, 0)
	for w := range a {
		for word := a[w] &^ b[w]; word != 0; word &= word - 1 {
			m.lists = append(m.lists, uint16(64*w+bits.TrailingZeros64(word)))
		}
	}
	m.lists[start] = uint16(len(m.lists) - start - 1)
}

func (m *mixer) mix(tile []simd.Row, worker int) {
	simd.Mix(tile, m.wide[worker], m.lists, 1/float64(m.neighbours))
}

// mixingStage stores the mixed rows, for a rule that needs them whole.
type mixingStage struct {
	mixer *mixer
	tiler *tiler
	mixed [][]float32
}

func newMixingStage(b *builder) *mixingStage {
	return &mixingStage{newMixer(b), newTiler(b), reserveRows[float32](b, b.inputs, b.Size)}
}

func (s *mixingStage) apply(rows [][]float32, _ uint64) ([][]float32, error) {
	if err := s.mixer.plan(rows); err != nil {
		return nil, err
	}
	return s.mixed[:len(rows)], s.tiler.each(rows, s)
}

func (s *mixingStage) use(tile []simd.Row, offset, worker int) {
	s.mixer.mix(tile, worker)
	for i := range tile {
		copy(s.mixed[i][offset:], tile[i][:])
	}
}
