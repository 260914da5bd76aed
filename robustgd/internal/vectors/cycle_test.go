package vectors_test

import (
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"

	"github.com/robustgd/robustgd/internal/optim"
	"github.com/robustgd/robustgd/robustgd/internal/vectors"
)

func TestHeavyBallCyclesWhereTheRiskAverseMethodsConverge(t *testing.T) {
	for method, want := range map[string][]float64{
		optim.HeavyBall: {-2208.0 / 1225, 792.0 / 1225, 2592.0 / 1225},
		optim.RATMM:     {0, 0, 0},
		optim.RAAGD:     {0, 0, 0},
	} {
		plan := must(optim.Settings{Method: method, Smoothness: 25, Convexity: 1}.Resolve())
		o := optim.New(plan, []float64{3.3})
		var path []float64
		for range 300 {
			o.Step([]float64{vectors.CycleGradient(o.Query()[0])})
			path = append(path, o.Model()[0])
		}
		_, certified := optim.Certify(25, 1, plan.Method.(optim.Constant).Momentum)
		if last := slices.Sorted(slices.Values(path[297:])); !floats.EqualApprox(last, want, 1e-12) || certified == (method == optim.HeavyBall) {
			t.Errorf("%s ends on %v, and certified is %v", method, last, certified)
		}
	}
}
