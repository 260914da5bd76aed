package risk_test

import (
	"fmt"

	"github.com/robustgd/robustgd/robustgd/optim"
	"github.com/robustgd/robustgd/robustgd/risk"
)

// The exact risk of the default design on one quadratic, beside the bound for every function with its constants.
func Example() {
	design := optim.RiskAverse(optim.RATMM, 105, 6, optim.DefaultSlack)
	quadratic := risk.Quadratic{Momentum: design.Momentum, Spectrum: []float64{6, 9, 14, 21, 30, 41, 54, 69, 86, 105}}
	exact, _ := quadratic.EVaR(1, 0.05)
	fmt.Printf("%.3f ≤ %.3f\n", exact, risk.Noise{Size: 10, Sigma: 1, Tail: 0.05}.EVaR(design.Floor()))
	// Output: 0.069 ≤ 0.680
}
