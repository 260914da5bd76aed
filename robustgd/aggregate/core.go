package aggregate

import (
	"math"
	"slices"

	"github.com/tphakala/simd/f64"

	"github.com/robustgd/robustgd/robustgd/internal/rank"
)

// wholeWeight is the heaviest row's weight. Weights are whole numbers, so that their sums are exact: the least
// remainder of a liar's weight would let a value such as 3e38 through.
const wholeWeight = 1 << 36

// LiarsWeight is the largest part of all the weight that auto lets f liars among n clients hold: a third,
// or what equal weights give them if that is more.
func LiarsWeight(n, f int) float64 { return max(1.0/3, float64(f)/float64(n)) }

// core is the tight part of the fleet that is left once the liars' weight is taken from the rows farthest from an anchor.
// The anchor is the row for which that part is nearest. Liars cannot make it much wider than the honest rows are spread.
type core struct {
	pairs     *pairs
	weights   []float64   // by row
	trimmable []float64   // the same, but 0 for a row too heavy to be withstood
	total     float64     // of the weights
	budget    float64     // the weight that is taken
	costs     []float64   // by anchor: the weighted sum of the squared distances to its part
	parts     [][]float64 // by worker: the weights that are left

	shares   []float64 // by row, with a sum of one
	spread   float64   // the root mean square distance from the core's mean; it errs only downwards
	leftOut  float64   // budget, as a part of all the weight
	heaviest float64   // the largest trimmable weight, likewise
}

func newCore(b *builder, p *pairs) *core {
	byRow := func() []float64 { return reserve[float64](b, b.inputs) }
	return &core{pairs: p, weights: byRow(), trimmable: byRow(), costs: byRow(), shares: byRow(), parts: reserveScratch[float64](b, b.inputs)}
}

func (c *core) mayLie(row int) bool { return c.trimmable[row] > 0 }

// find works on rows that have been measured, of which fewer than half may be liars.
func (c *core) find(standings []Standing, liars int) {
	n := len(standings)
	c.weights, c.trimmable, c.costs, c.shares = c.weights[:n], c.trimmable[:n], c.costs[:n], c.shares[:n]
	c.setBudget(standings, liars)
	_ = c.pairs.team.run(c, n, rankingCost(n)*int64(c.shortlist())/int64(n)) // it reads no row
	part, _ := c.around(slices.Index(c.costs, slices.Min(c.costs)), 0)
	f64.Scale(c.shares, part, 1/f64.Sum(part))
	c.spread = c.pairs.spread(c.shares)
}

func (c *core) setBudget(standings []Standing, liars int) {
	const rounding = 1e-6 // of weights that were capped at the limit
	var largest, excluded float64
	for _, s := range standings {
		largest = max(largest, s.Weight)
	}
	for i, s := range standings {
		c.weights[i] = math.Ceil(s.Weight / largest * wholeWeight)
	}
	n := len(standings)
	c.total = f64.Sum(c.weights)
	limit := math.Floor(c.total * LiarsWeight(n, liars) * (1 + rounding))
	for i, weight := range c.weights {
		c.trimmable[i] = weight * float64(count(weight <= limit))
		excluded += c.trimmable[i] * float64(count(standings[i].Excluded))
	}
	ranked := c.costs[:copy(c.costs, c.trimmable)]
	rank.Select(ranked, n-1-liars)
	c.budget = min(min(f64.Sum(ranked[n-liars:]), limit)+excluded, math.Floor(c.total/2))
	c.leftOut, c.heaviest = c.budget/c.total, slices.Max(c.trimmable)/c.total
}

// shortlist makes the cost infinite for each row that cannot be the anchor, and returns how many are left. It tries
// the most central row, whose edge gives a lower bound on every cost that is close for rows like it.
func (c *core) shortlist() (left int) {
	const rounding = 1e-9
	c.pairs.cappedSums(c.costs, c.weights, math.MaxFloat64)
	central := slices.Index(c.costs, slices.Min(c.costs))
	edge, _ := c.edge(c.pairs.from(central, 0), 0)
	// Weight that is taken from the capped distances lowers their sum by at most the cap.
	limit := (f64.DotProduct(c.around(central, 0)) + c.budget*edge) * (1 + rounding)
	c.pairs.cappedSums(c.costs, c.weights, edge)
	for i, sum := range c.costs {
		if sum > limit {
			c.costs[i] = math.Inf(1)
		} else {
			left++
		}
	}
	return left
}

// do tries row i as the anchor, if it is on the shortlist.
func (c *core) do(i, worker int) bool {
	if !math.IsInf(c.costs[i], 1) {
		c.costs[i] = f64.DotProduct(c.around(i, worker))
	}
	return true
}

// around returns the weights that are left around an anchor, and the squared distances from it.
func (c *core) around(anchor, worker int) (part, distances []float64) {
	distances = c.pairs.from(anchor, worker)
	edge, taken := c.edge(distances, worker)
	part = c.parts[worker][:len(distances)]
	for j, distance := range distances {
		part[j] = c.weights[j] - c.trimmable[j]*float64(count(distance > edge))
		if distance == edge {
			part[j] -= taken * c.trimmable[j]
		}
	}
	return part, distances
}

// edge returns the distance beyond which rows lose all their trimmable weight, and the part of it that those at the edge lose.
// It bisects the ranks, from a first guess that is right if the weights are equal.
func (c *core) edge(distances []float64, worker int) (edge, taken float64) {
	n := len(distances)
	ranked := c.pairs.scratch[worker][:copy(c.pairs.scratch[worker], distances)]
	low, high := 0, n-1
	for guess := high - int(c.leftOut*float64(n)+1e-6); ; guess = (low + high) / 2 {
		edge = rank.Select(ranked[low:high+1], guess-low)
		var beyond, at float64
		for j, distance := range distances {
			beyond += c.trimmable[j] * float64(count(distance > edge))
			at += c.trimmable[j] * float64(count(distance == edge))
		}
		switch {
		case beyond > c.budget:
			low = guess + 1
		case beyond+at <= c.budget && guess > low:
			high = guess - 1
		default:
			return edge, min(1, (c.budget-beyond)/max(at, 1))
		}
	}
}
