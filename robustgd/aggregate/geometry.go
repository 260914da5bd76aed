package aggregate

import (
	"math"

	"github.com/tphakala/simd/f64"
)

// The methods of this file measure sums of the rows without reading them. Take the origin as one more row, whose
// coefficient brings the total to 0 or 1. If D holds the mutual squared distances, then the sum with the coefficients v,
// whose total is 0, has the squared length −vᵀDv/2, and row i is at (Dw)ᵢ − wᵀDw/2 from the mean with the weights w.

// pairError bounds the relative error of a squared distance, whose terms are added in float32, up to 128 at a time.
// Each result is moved by this much of the terms that went into it, so that no cancellation can break a bound.
const pairError = 1e-5

// earlier returns the squared distances from row i to the rows before it.
func (p *pairs) earlier(i int) []float64 { return p.triangle[0][pairsAmong(i):][:i] }

// length returns the Euclidean length of the sum of the rows with the given coefficients, or a little more.
func (p *pairs) length(coefficients []float64) float64 {
	sizes := p.lines[0][:len(coefficients)]
	f64.Abs(sizes, coefficients)
	origin := -f64.Sum(coefficients)
	var square, terms float64
	for i, v := range coefficients {
		square -= v * (f64.DotProduct(p.earlier(i), coefficients[:i]) + origin*p.squares[0][i])
		terms += sizes[i] * (f64.DotProduct(p.earlier(i), sizes[:i]) + math.Abs(origin)*p.squares[0][i])
	}
	return math.Sqrt(max(0, square+pairError*terms))
}

// spread returns the root mean square distance of the rows from their mean, with shares that add up to 1, or a little less.
func (p *pairs) spread(shares []float64) float64 {
	var square float64
	for i, share := range shares {
		square += share * f64.DotProduct(p.earlier(i), shares[:i])
	}
	return math.Sqrt(square * (1 - pairError))
}

// distances sets dst to each row's distance from the sum of the rows with the given coefficients, or a little more.
func (p *pairs) distances(dst, coefficients []float64) {
	squares, origin := p.squares[0][:len(coefficients)], max(0, 1-f64.Sum(coefficients))
	for i, w := range coefficients {
		dst[i] = f64.DotProduct(p.earlier(i), coefficients[:i]) + origin*squares[i]
		f64.AddScaled(dst[:i], w, p.earlier(i))
	}
	half := (f64.DotProduct(dst, coefficients) + origin*f64.DotProduct(squares, coefficients)) / 2
	for i := range coefficients {
		dst[i] = math.Sqrt(max(0, dst[i]-half+pairError*(dst[i]+half)))
	}
}
