package robustgd

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/robustgd/robustgd/internal/simd"
)

const (
	// blockSize values of a few dozen gradients stay in the cache, so that reading a block twice costs one pass over memory.
	blockSize = 2048
	// grossFactor is how many times further from the centre than an honest gradient is far, or long, a gross one lies.
	grossFactor = 100
)

// gauge is room for measuring how far a round's applied gradient lies from what the fleet sent.
type gauge struct {
	block                       []float64
	rows                        [][]float32
	weights, distances, scratch []float64 // by gradient
}

func newGauge(size, clients int) gauge {
	byClient := func() []float64 { return make([]float64, clients) }
	return gauge{block: make([]float64, min(size, blockSize)), rows: make([][]float32, clients), weights: byClient(), distances: byClient(), scratch: byClient()}
}

// reading holds Euclidean lengths. Its means are weighted.
type reading struct {
	weights  []float64 // of the gradients, with a sum of one; nil if they are equal
	applied  float64
	fromMean float64 // from the applied gradient to the mean of all that was sent
	exposure float64 // the most that it can be from the mean of the honest gradients
	liars    int     // how many exposure allows for: at least one gradient must be honest

	gross        int     // gradients that are grossly wrong
	withoutGross float64 // exposure, if those are among the liars, and with what compression may add

	compression float64 // the most that it has moved the mean of the honest gradients
	gap         float64 // that it left between the parameters and the optimizer's point
}

// read measures the applied gradient against the gradients as they were sent: clipping would hide how far the honest
// ones are from it. fromCentre holds their distances from the centre, or is nil.
func (p *pipeline) read(b batch, fromCentre []float64) reading {
	n := len(b.gradients)
	r := reading{weights: p.unequalWeights(b), applied: p.reading.applied, gap: p.gap, liars: min(p.plan.Round.Tolerate, n-1)}
	r.fromMean, r.exposure = p.expose(b, b.weights, r.liars)
	r.compression = p.compressionError(b, b.weights, r.liars)
	if r.withoutGross = r.exposure + r.compression + p.gapError(); fromCentre == nil {
		return r
	}
	weights, sorted := p.gauge.weights[:copy(p.gauge.weights, b.weights)], p.gauge.scratch[:n]
	for i := range sorted {
		sorted[i] = max(fromCentre[i], p.norms[i])
	}
	slices.Sort(sorted)
	for i, s := range b.samples {
		if s.Excluded || fromCentre[i] > grossFactor*sorted[n-1-r.liars] && sorted[n-1-r.liars] > 0 {
			weights[i] = 0
			r.gross++
		}
	}
	if r.gross > 0 {
		floats.Scale(1/floats.Sum(weights), weights)
		_, r.withoutGross = p.expose(b, weights, max(0, r.liars-r.gross))
		r.withoutGross += p.compressionError(b, weights, max(0, r.liars-r.gross)) + p.gapError()
	}
	return r
}

// expose returns the distance from the applied gradient to the mean with the given weights, and the most that it can
// be once the liars are left out of that mean.
func (p *pipeline) expose(b batch, weights []float64, liars int) (fromMean, exposure float64) {
	n := len(weights)
	distances := p.gauge.distances[:n]
	switch {
	case p.auto != nil && p.centring == nil && !b.clipped: // the rule's distances tell all, and nothing need be read again
		p.auto.Distances(distances, weights)
		fromMean = p.auto.Apart(p.seen.coefficients, weights)
	case liars > 0:
		fromMean = p.gauge.pass(distances, weights, b.gradients, p.applied)
	default:
		fromMean = p.gauge.pass(nil, weights, b.gradients, p.applied)
	}
	if liars == 0 {
		return fromMean, fromMean
	}
	// Leaving the liars out moves the mean by the weighted sum of their offsets over the weight of the others.
	floats.Mul(distances, weights)
	slices.Sort(distances)
	return fromMean, fromMean + floats.Sum(distances[n-liars:])/p.gauge.honestWeight(weights, liars)
}

// compressionError bounds how far compression has moved the weighted mean of the honest gradients.
func (p *pipeline) compressionError(b batch, weights []float64, liars int) (sum float64) {
	for i, g := range b.gradients {
		sum += weights[i] * g.CodecError
	}
	if sum == 0 {
		return 0
	}
	return sum / p.gauge.honestWeight(weights, liars)
}

// honestWeight is the least that is left of the weights without the liars'.
func (g gauge) honestWeight(weights []float64, liars int) float64 {
	lightest := g.scratch[:copy(g.scratch, weights)]
	slices.Sort(lightest)
	return floats.Sum(lightest[:len(weights)-liars])
}

// pass reads the gradients once. It returns the distance from applied to their sum with the given coefficients,
// and sets distances, unless that is nil, to each one's own from that sum.
func (g gauge) pass(distances, coefficients []float64, gradients []Gradient, applied []float64) float64 {
	clear(distances)
	rows := g.rows[:len(gradients)]
	for i, gradient := range gradients {
		rows[i] = gradient.Values
	}
	var square float64
	for from := 0; from < len(applied); from += blockSize {
		to := min(from+blockSize, len(applied))
		sum := g.block[:to-from]
		simd.WeightedSum(sum, rows, from, coefficients)
		for i := range distances {
			distances[i] += simd.SquaredDistanceTo(rows[i][from:to], sum)
		}
		floats.Sub(sum, applied[from:to])
		square += floats.Dot(sum, sum)
	}
	for i, square := range distances {
		distances[i] = math.Sqrt(square)
	}
	return math.Sqrt(square)
}
