package design

import (
	"cmp"
	"math"

	"github.com/robustgd/robustgd/internal/optim"
	"github.com/robustgd/robustgd/internal/setting"
)

// Curve is a named series of designs for one problem.
type Curve struct {
	Name    string
	Designs []Answer
}

// Tradeoffs sets the answer among its alternatives: the risk-averse methods from no slack upwards,
// gradient descent with ever shorter steps, and the standard tunings. The last curve is the answer
// itself. Every design has an EVaR, for a noise of 1 if the question gave none, or 0.
//
// A long spectrum takes a while, so progress hears the share that is done, and can stop the work with an error.
func (a Answer) Tradeoffs(progress func(share float64) error) ([]Curve, error) {
	sigma := cmp.Or(a.question.noise(a.plan).Sigma, 1)
	design := func(m optim.Momentum) Answer {
		plan := a.plan
		plan.Name, plan.Method, plan.Noise = optim.TMM, optim.Constant{Momentum: m}, &sigma
		return a.question.describe(plan, Answer{})
	}
	l, mu := a.plan.L, a.plan.Mu
	curves := []Curve{{Name: "ra-tmm, by slack"}, {Name: "ra-agd, by slack"}, {Name: "gd, by step size"}}
	const points = 30
	for i := range points {
		share := float64(i) / (points - 1)
		if err := progress(share); err != nil {
			return nil, err
		}
		// The points crowd near no slack, where RA-TMM's risk falls steeply.
		slowdown := math.Pow(max(10, 2*(1+setting.Or(a.Slack, 0))), share*share)
		curves[0].Designs = append(curves[0].Designs, design(optim.RiskAverse(optim.RATMM, l, mu, slowdown-1).Momentum))
		curves[1].Designs = append(curves[1].Designs, design(optim.RiskAverse(optim.RAAGD, l, mu, slowdown-1).Momentum))
		curves[2].Designs = append(curves[2].Designs, design(optim.Momentum{Eta: 1 / (l * slowdown)}))
	}
	for _, method := range []string{optim.AGD, optim.TMM, optim.HeavyBall} {
		curves = append(curves, Curve{method, []Answer{design(optim.Tuning(method, l, mu))}})
	}
	return append(curves, Curve{"this design", []Answer{design(a.Momentum)}}), nil
}
