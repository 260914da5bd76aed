package design

import (
	"gonum.org/v1/gonum/floats"

	"github.com/robustgd/robustgd/robustgd/optim"
)

// Curve is a named series of designs for one problem.
type Curve struct {
	Name    string
	Designs []Answer
}

// Tradeoffs sets the answer among its alternatives: the risk-averse methods from no slack upwards,
// gradient descent with ever shorter steps, and the standard tunings. The last curve is the answer
// itself. Every design has an EVaR, for a noise of 1 if the question gave none.
func (a Answer) Tradeoffs() []Curve {
	noise := a.question.noise(a.plan)
	design := func(m optim.Momentum) Answer {
		plan := a.plan
		plan.Method, plan.Momentum, plan.SwitchAt, plan.Noise = optim.TMM, m, 0, &noise.Sigma
		return a.question.describe(plan, Answer{})
	}
	l, mu := a.plan.L, a.plan.Mu
	curves := []Curve{{Name: "ra-tmm, by slack"}, {Name: "ra-agd, by slack"}, {Name: "gd, by step size"}}
	for _, slowdown := range floats.LogSpan(make([]float64, 30), 1, max(10, 2*(1+a.plan.Slack))) {
		curves[0].Designs = append(curves[0].Designs, design(optim.RiskAverse(optim.RATMM, l, mu, slowdown-1).Momentum))
		curves[1].Designs = append(curves[1].Designs, design(optim.RiskAverse(optim.RAAGD, l, mu, slowdown-1).Momentum))
		curves[2].Designs = append(curves[2].Designs, design(optim.Momentum{Eta: 1 / (l * slowdown)}))
	}
	for _, method := range []string{optim.AGD, optim.TMM, optim.HeavyBall} {
		curves = append(curves, Curve{method, []Answer{design(optim.Tuning(method, l, mu))}})
	}
	return append(curves, Curve{"this design", []Answer{design(a.Momentum)}})
}
