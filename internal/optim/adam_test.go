package optim_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"

	"github.com/robustgd/robustgd/internal/optim"
)

func TestAdamFollowsThePapersAlgorithm(t *testing.T) {
	const size, step, beta1, beta2, epsilon = 700, 0.01, 0.9, 0.99, 1e-9
	random := rand.New(rand.NewPCG(3, 3))
	x, m, v := gaussian(random, size), make([]float64, size), make([]float64, size)
	o := optim.New(resolve(t, optim.Settings{Method: optim.Adam, Step: step}), slices.Clone(x))
	for k := 1.0; k <= 50; k++ {
		g := gaussian(random, size)
		g[0] = 0 // a frozen value
		for i := range x {
			m[i], v[i] = beta1*m[i]+(1-beta1)*g[i], beta2*v[i]+(1-beta2)*g[i]*g[i]
			x[i] -= step * m[i] / (1 - math.Pow(beta1, k)) / (math.Sqrt(v[i]/(1-math.Pow(beta2, k))) + epsilon)
		}
		if o.Step(g); !floats.EqualApprox(o.Model(), x, 1e-12) || o.Model()[0] != x[0] {
			t.Fatalf("step %v departs from the formula", k)
		}
	}
}
