package papers

import (
	"math"
	"slices"

	"github.com/tphakala/simd/f64"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/robustgd/robustgd/internal/optim"
)

// Logistic is logistic regression with a ridge of 1, which is its μ, on separable Gaussian data.
type Logistic struct {
	L, Minimum float64
	rows       [][]float64 // each example times its label
}

// NewLogistic draws the features, of deviation scale, from key, and the separating plane from key + 1.
func NewLogistic(key Stream, examples, size int, scale float64) *Logistic {
	data, plane := make([]float64, examples*size), make([]float64, size)
	for i := range data {
		data[i] = scale * key.Normal(uint64(i))
	}
	for j := range plane {
		plane[j] = (key + 1).Normal(uint64(j))
	}
	p := &Logistic{rows: slices.Collect(slices.Chunk(data, size))}
	for _, row := range p.rows {
		if floats.Dot(row, plane) < 0 {
			floats.Scale(-1, row)
		}
	}
	var svd mat.SVD
	svd.Factorize(mat.NewDense(examples, size, data), mat.SVDNone)
	p.L = 1 + square(svd.Values(nil)[0])/float64(4*examples)

	// AGD gains a factor of e every √L steps, so this many leave only rounding.
	o := optim.New(optim.Plan{Method: optim.Constant{Momentum: optim.Tuning(optim.AGD, p.L, 1)}}, make([]float64, size))
	gradient := make([]float64, size)
	for range int(50 * math.Sqrt(p.L)) {
		p.Gradient(gradient, o.Query())
		o.Step(gradient)
	}
	p.Minimum = p.Value(o.Model())
	return p
}

// Value returns the objective at x, less the Minimum.
func (p *Logistic) Value(x []float64) float64 {
	var loss float64
	for _, row := range p.rows {
		loss += softplus(-f64.DotProduct(row, x))
	}
	return loss/float64(len(p.rows)) + floats.Dot(x, x)/2 - p.Minimum
}

// Gradient sets dst to the gradient at x.
func (p *Logistic) Gradient(dst, x []float64) {
	copy(dst, x)
	var buffer [32]float64 // this many rows stay in the first-level cache between their two uses
	for rows := range slices.Chunk(p.rows, len(buffer)) {
		margins := buffer[:len(rows)]
		f64.DotProductBatch(margins, rows, x)
		for i, margin := range margins {
			margins[i] = -sigmoid(-margin) / float64(len(p.rows))
		}
		for i, row := range rows {
			f64.AddScaled(dst, margins[i], row)
		}
	}
}

func softplus(x float64) float64 { return max(x, 0) + math.Log1p(math.Exp(-math.Abs(x))) }

func sigmoid(x float64) float64 { return 1 / (1 + math.Exp(-x)) }
