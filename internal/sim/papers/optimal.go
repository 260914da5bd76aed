package papers

import (
	"math"
	"slices"
)

// reach finds the optimal attack in one dimension by dynamic programming, where the paper calls a solver.
// For steps up to 1/L a step keeps points in order, so for each amount spent only the highest and the
// lowest point that the adversary can reach matter. With longer steps the attack is feasible, if not the worst.
type reach struct {
	f         Function
	amounts   []float64 // rising: a grid up to the last budget, and up to as many rounds' budgets
	high, low []float64 // for each amount that is affordable so far
}

func newReach(f Function, rounds int, nextBudget func() float64) *reach {
	const grid = 1000
	var amounts []float64
	// Each amount costs time in every round, so a long run keeps only some of its budgets, the last among them.
	stride := (rounds + grid - 1) / grid
	for left := rounds - 1; left >= 0; left-- {
		if budget := nextBudget(); left%stride == 0 {
			amounts = append(amounts, budget)
		}
	}
	last := amounts[len(amounts)-1]
	for j := range grid {
		amounts = append(amounts, last*float64(j)/grid)
	}
	slices.Sort(amounts)
	return &reach{f: f, amounts: slices.Compact(amounts), high: []float64{edge}, low: []float64{edge}}
}

func (r *reach) step(_ int, eta, budget float64) {
	for n := len(r.high); n < len(r.amounts) && r.amounts[n] <= budget; n++ {
		r.high, r.low = append(r.high, r.high[n-1]), append(r.low, r.low[n-1])
	}
	up, down := math.Inf(-1), math.Inf(1)
	for j, high := range r.high {
		a, b, push := high-eta*r.f.Gradient(high), r.low[j]-eta*r.f.Gradient(r.low[j]), eta*r.amounts[j]
		up, down = max(up, max(a, b)-push), min(down, min(a, b)+push)
		r.high[j], r.low[j] = min(max(up+push, -edge), edge), min(max(down-push, -edge), edge)
	}
}

func (r *reach) outcome() (gap, spent float64) {
	for j, high := range r.high {
		gap = max(gap, r.f.Value(high), r.f.Value(r.low[j]))
	}
	return gap, r.amounts[len(r.high)-1]
}
