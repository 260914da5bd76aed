package aggregate

import (
	"math"
	"slices"

	"github.com/robustgd/robustgd/robustgd/internal/rank"
)

const (
	historyLength = 100 // norms that the clipped mean remembers
	historyNeeded = 5   // before it clips
	clipFactor    = 4   // times their median
)

// clippedMean is auto with no liars to tolerate: the mean of the rows, each clipped to a multiple of
// the recent median norm. It remembers norms unclipped, so the limit follows gradients that really grow.
type clippedMean struct {
	walker  *walker
	weights []float64 // nil if they are equal
	history []float64 // oldest first
	sorted  []float64
}

func newClippedMean(b *builder) *clippedMean {
	return &clippedMean{
		walker:  newWalker(b),
		history: reserve[float64](b, historyLength)[:0],
		sorted:  reserve[float64](b, max(historyLength, b.inputs)),
	}
}

func (c *clippedMean) weigh(weights []float64) { c.weights = weights }

func (c *clippedMean) combine(dst []float64, rows [][]float32, _ []float32) error {
	w := c.walker
	clear(dst)
	if err := w.start(dst, rows); err != nil {
		return err
	}
	// A round too large for the history is sampled evenly by norm, so that no name counts for more.
	norms := c.sorted[:copy(c.sorted, w.distances)]
	slices.Sort(norms)
	samples := min(len(norms), historyLength)
	for i := range samples {
		c.remember(norms[(2*i+1)*len(norms)/(2*samples)])
	}
	limit := c.limit()
	w.clipWeights(limit)
	if c.weights != nil {
		// A heavier client has more data, which makes its update longer too.
		usual := upperMedian(c.weights, c.sorted)
		for i, weight := range c.weights {
			w.weights[i] = weight
			if reach := limit * max(1, weight/usual); w.distances[i] > reach {
				w.weights[i] *= reach / w.distances[i]
			}
		}
	}
	return w.step(move)
}

// remember adds a norm to the history. It leaves out zeros, which say nothing of the scale, and whose
// median would stop all learning.
func (c *clippedMean) remember(norm float64) {
	if !(norm > 0 && norm <= math.MaxFloat64) {
		return
	}
	if len(c.history) == historyLength {
		c.history = slices.Delete(c.history, 0, 1)
	}
	c.history = append(c.history, norm)
}

func (c *clippedMean) limit() float64 {
	n := len(c.history)
	if n < historyNeeded {
		return math.Inf(1)
	}
	norms := c.sorted[:copy(c.sorted, c.history)]
	upper := rank.Select(norms, n/2)
	lower := slices.Max(norms[:(n+1)/2])
	return clipFactor * (lower + upper) / 2
}
