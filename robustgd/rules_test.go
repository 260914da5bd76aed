package robustgd_test

import (
	"math"
	"slices"
	"testing"

	"github.com/robustgd/robustgd/robustgd/aggregate"
	"github.com/robustgd/robustgd/robustgd/optim"
)

func TestEveryDefenceHoldsWithEveryOptimizer(t *testing.T) {
	methods := []string{optim.AdvGD, optim.RATMM, optim.RAAGD, optim.GD, optim.HeavyBall, optim.AGD, optim.TMM}
	for _, rule := range slices.DeleteFunc(aggregate.Rules(), func(rule string) bool { return rule == "mean" }) {
		for _, before := range [][]string{nil, {"arc", "nnm"}, {"bucketing"}} {
			if rule == "auto" && before != nil {
				continue
			}
			for _, method := range methods {
				s := model(2, 13)
				s.Tolerate, s.Aggregator, s.Before, s.Reference = new(1), rule, before, "c13"
				s.Optimizer = optim.Settings{Method: method, Smoothness: 2, Convexity: 0.1}
				r := start(t, s)
				for range 100 {
					x := r.Params()
					rows := slices.Repeat([][]float32{{x[0] - 1, (x[1] - 1) / 2}}, s.Clients+1)
					rows[0] = []float32{3e38, -1e3 * rows[0][1]}
					r.step(rows...)
				}
				if x := r.Model(); !(math.Hypot(x[0]-1, x[1]-1) < 1e-3) {
					t.Errorf("%v, %s and %s end at %v", before, rule, method, x)
				}
			}
		}
	}
}
