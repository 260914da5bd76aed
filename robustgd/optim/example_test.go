package optim_test

import (
	"fmt"
	"log"

	"github.com/robustgd/robustgd/robustgd/optim"
)

// Risk-averse momentum minimises (x − 3)²/2 + 50(y + 1)².
func Example() {
	plan, err := optim.Settings{Method: optim.RATMM, Smoothness: 100, Convexity: 1}.Resolve()
	if err != nil {
		log.Fatal(err)
	}
	o := optim.New(plan, []float64{0, 0})
	for range 200 {
		at := o.Query()
		o.Step([]float64{at[0] - 3, 100 * (at[1] + 1)})
	}
	fmt.Printf("%.3f\n", o.Model())
	// Output: [3.000 -1.000]
}

// Slack buys a lower noise floor with more steps.
func ExampleRiskAverse() {
	for _, slack := range []float64{0, optim.DefaultSlack, 3} {
		design := optim.RiskAverse(optim.RATMM, 100, 1, slack)
		fmt.Printf("slack %v: eta %.4f, the gap shrinks by %.3f, noise floor %.4f\n", slack, design.Eta, design.Rho2(), design.Floor())
	}
	// Output:
	// slack 0: eta 0.0100, the gap shrinks by 0.900, noise floor 0.1000
	// slack 0.25: eta 0.0052, the gap shrinks by 0.920, noise floor 0.0570
	// slack 3: eta 0.0006, the gap shrinks by 0.975, noise floor 0.0132
}

// Among ten clients, one with a far higher loss can take this much of the weight.
func ExampleKLBall_WorstCase() {
	ball, weights := optim.KLBall{Radius: 0.1}, make([]float64, 10)
	ball.WorstCase(weights, []float64{9, 1, 1, 1, 1, 1, 1, 1, 1, 1})
	fmt.Printf("%.3f\n", weights[0])
	// Output: 0.257
}
