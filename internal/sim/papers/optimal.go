package papers

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/robustgd/robustgd/internal/optim"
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

// Attack searches for a strong attack on gradient descent over the bowl, in any dimension, and returns the
// largest last gap that it finds. budgets[k] limits the sum of the corruptions' lengths up to step k + 1.
// Each sweep moves every piece of the budget to the later step at which it does most harm to the run
// before. That finds a local maximum.
func (b Bowl) Attack(plan optim.Plan, start, budgets []float64, sweeps int) (worst float64) {
	size := len(b)
	corruptions := make([]float64, len(budgets)*size)
	harm, direction, gradient := make([]float64, size), make([]float64, size), make([]float64, size)
	for range sweeps {
		o := optim.New(plan, slices.Clone(start))
		for corruption := range slices.Chunk(corruptions, size) {
			b.Gradient(gradient, o.Query())
			floats.Add(gradient, corruption)
			o.Step(gradient)
		}
		worst = max(worst, b.Value(o.Model()))

		clear(corruptions)
		b.Gradient(harm, o.Model())
		var target []float64
		var leverage float64
		for k, budget := range slices.Backward(budgets) {
			eta, length := plan.StepSize(uint64(k+1)), floats.Norm(harm, 2)
			if eta*length > leverage {
				target, leverage = corruptions[k*size:(k+1)*size], eta*length
				floats.ScaleTo(direction, -1/length, harm)
			}
			if k > 0 {
				budget -= budgets[k-1]
			}
			if target != nil {
				floats.AddScaled(target, budget, direction)
			}
			b.Gradient(gradient, harm)
			floats.AddScaled(harm, -eta, gradient)
		}
	}
	return worst
}
