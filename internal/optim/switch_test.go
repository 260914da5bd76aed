package optim_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"

	"github.com/robustgd/robustgd/internal/optim"
)

// Each run must hand over, but only when its gap is down to what momentum alone keeps in the long run.
func TestTheAutomaticSwitchWaitsForTheNoiseFloor(t *testing.T) {
	const size = 20
	random := rand.New(rand.NewPCG(4, 4))
	for _, kappa := range []float64{2, 30, 1e3, 1e5} {
		for _, noise := range []float64{1e-2, 1e-8} {
			spectrum := floats.LogSpan(make([]float64, size), 1/kappa, 1)
			start := slices.Repeat([]float64{100}, size)
			o := optim.New(resolve(t, optim.Settings{Smoothness: 1, Convexity: 1 / kappa, SwitchAt: optim.Auto}), start)
			g := make([]float64, size)
			for o.Linear().At(o.Steps()+1).Beta != 0 && o.Steps() < 1e5 {
				floats.AddScaled(floats.MulTo(g, spectrum, o.Query()), noise, gaussian(random, size))
				o.Step(g)
			}
			gap := floats.Dot(floats.MulTo(g, spectrum, o.Model()), o.Model()) / 2
			floor := optim.RiskAverse(optim.RATMM, 1, 1/kappa, optim.DefaultSlack).Floor() * size * noise * noise
			if gap > floor || float64(o.Steps()) > 80*math.Sqrt(kappa) {
				t.Errorf("κ = %v, noise %v: it switched after %d steps, at %.3g times the floor", kappa, noise, o.Steps(), gap/floor)
			}
		}
	}
}
