package robustgd

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/robustgd/robustgd/internal/pnorm"
	"github.com/robustgd/robustgd/internal/simd"
)

// Exposure is the most corruption that can have reached the model, as long as fewer than Limit clients lied.
type Exposure struct {
	Total float64 `cbor:"total"`
	Limit int     `cbor:"limit"` // 0 before the first step
}

func (x *Exposure) add(r reading, p float64) {
	x.Total = pnorm.Accumulate(x.Total, 1, r.exposure, p)
	if x.Limit == 0 || r.liars < x.Limit {
		x.Limit = r.liars + 1
	}
}

// exposureUnder returns the part of a state's exposure that carries over to plan: none if the ledger restarts.
func (s State) exposureUnder(plan Plan) Exposure {
	if s.Ledger.P != plan.Budget.P || s.Ledger.Q != plan.Budget.Q {
		return Exposure{}
	}
	return s.Exposure
}

// exposure returns the figure for tolerate liars, or NaN and the reason why there is none.
func (p *pipeline) exposure() (total float64, reason string) {
	x := p.progress.Exposure
	if x.Limit == 0 || p.plan.Round.Tolerate < x.Limit {
		return x.Total, ""
	}
	return math.NaN(), "a round had no more than tolerate gradients, or ran under a lower tolerate; a budget reset starts it again"
}

// blockSize values of a few dozen gradients stay in the cache, so that reading a block twice costs one pass over memory.
const blockSize = 2048

// gauge measures how far a round's applied gradient lies from what the fleet sent.
type gauge struct {
	block   []float64
	squares []float64 // each gradient's squared distance from the mean
}

func newGauge(size, clients int) gauge {
	return gauge{block: make([]float64, min(size, blockSize)), squares: make([]float64, clients)}
}

// reading holds Euclidean lengths.
type reading struct {
	applied  float64
	fromMean float64 // from the applied gradient to the mean of all that was sent
	exposure float64 // the most that it can be from the mean of the honest gradients
	liars    int     // how many exposure allows for: at least one gradient must be honest
}

// read takes the gradients as they were sent: clipping would hide how far the honest ones are from the applied one.
func (g gauge) read(applied []float64, gradients []Gradient, tolerate int) reading {
	squares := g.squares[:len(gradients)]
	clear(squares)
	var length, fromMean float64
	for from := 0; from < len(applied); from += blockSize {
		to := min(from+blockSize, len(applied))
		part, mean := applied[from:to], g.block[:to-from]
		clear(mean)
		for _, gradient := range gradients {
			simd.Pull(mean, gradient.Values[from:to], part, 1/float64(len(gradients)))
		}
		length += floats.Dot(part, part)
		fromMean += floats.Dot(mean, mean)
		if tolerate > 0 {
			floats.Add(mean, part)
			for i, gradient := range gradients {
				squares[i] += simd.SquaredDistanceTo(gradient.Values[from:to], mean)
			}
		}
	}

	// Leaving the liars out moves the mean by the sum of their offsets over the number of the others.
	honest := max(1, len(gradients)-tolerate)
	slices.Sort(squares)
	var offsets float64
	for _, square := range squares[honest:] {
		offsets += math.Sqrt(square)
	}
	r := reading{applied: math.Sqrt(length), fromMean: math.Sqrt(fromMean), liars: len(gradients) - honest}
	r.exposure = r.fromMean + offsets/float64(honest)
	return r
}
