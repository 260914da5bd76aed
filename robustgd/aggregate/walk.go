package aggregate

import (
	"math"

	"github.com/tphakala/simd/f64"

	"github.com/robustgd/robustgd/internal/simd"
)

// walkBlock is how many coordinates a walker takes at once. The point and its step then stay in the
// nearest cache, and the rows in the next. It is also how far the kernels fetch ahead.
const walkBlock = 1024

// walker moves a point towards the rows, and measures how far it is from each. Doing both block by
// block reads the rows from memory once a step.
type walker struct {
	team      *team
	slabs     slabs
	weights   []float64   // by row, set by the caller of a step
	distances []float64   // by row, from the point
	scratch   []float64   // as long as those
	stride    float64     // the length of the last step
	squares   [][]float64 // by slab: its part of each squared distance, and then of the squared stride
	steps     [][]float64 // by worker

	point  []float64
	rows   [][]float32
	action action
}

type action int

const (
	blend   action = 1 << iota // put the point at Σ weights[i]·rows[i]
	move                       // or add Σ weights[i]·(rows[i] − point) to it
	measure                    // then set the distances
)

func newWalker(b *builder) *walker {
	slabs := cut(b.Size, walkBlock, mostSlabs)
	return &walker{
		team:      b.team,
		slabs:     slabs,
		weights:   reserve[float64](b, b.inputs),
		distances: reserve[float64](b, b.inputs),
		scratch:   reserve[float64](b, b.inputs),
		squares:   reserveRows[float64](b, slabs.count, b.inputs+1),
		steps:     reserveScratch[float64](b, min(b.Size, walkBlock)),
	}
}

// start measures the distances from point, which later steps change in place.
func (w *walker) start(point []float64, rows [][]float32) error {
	w.place(point, rows)
	return w.step(measure)
}

// blend sets point to the weighted sum of the rows.
func (w *walker) blend(point []float64, rows [][]float32, weights []float64) error {
	w.place(point, rows)
	copy(w.weights, weights)
	return w.step(blend)
}

func (w *walker) place(point []float64, rows [][]float32) {
	w.point, w.rows = point, rows
	w.weights, w.distances = w.weights[:len(rows)], w.distances[:len(rows)]
}

func (w *walker) step(a action) error {
	w.action = a
	err := w.team.sweep(w, w.slabs.count, readCost(w.rows))
	totals := w.squares[0]
	for _, squares := range w.squares[1:] {
		f64.Add(totals, totals, squares)
	}
	f64.Sqrt(w.distances, totals)
	w.stride = math.Sqrt(totals[len(w.rows)])
	return err
}

func (w *walker) do(slab, worker int) (finite bool) {
	squares := w.squares[slab]
	clear(squares)
	from, to := w.slabs.bounds(slab)
	for ; from < to; from += walkBlock {
		point := w.point[from:min(from+walkBlock, to)]
		if w.action&blend != 0 {
			simd.WeightedSum(point, w.rows, from, w.weights)
			squares[len(w.rows)] += f64.SumOfSquares(point)
		}
		if w.action&move != 0 {
			step := w.steps[worker][:len(point)]
			clear(step)
			for i, row := range w.rows {
				simd.Pull(step, row[from:][:len(point)], point, w.weights[i])
			}
			f64.Add(point, point, step)
			squares[len(w.rows)] += f64.SumOfSquares(step)
		}
		if w.action&measure != 0 {
			for i, row := range w.rows {
				squares[i] += simd.SquaredDistanceTo(row[from:][:len(point)], point)
			}
		}
	}
	return f64.Sum(squares) <= math.MaxFloat64
}

func (w *walker) medianDistance() float64 { return upperMedian(w.distances, w.scratch) }

// clipWeights makes the next move the mean of the ways to the rows, each cut short at radius.
func (w *walker) clipWeights(radius float64) {
	for i, distance := range w.distances {
		w.weights[i] = 1 / float64(len(w.rows))
		if distance > radius {
			w.weights[i] *= radius / distance
		}
	}
}
