package bound_test

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/robustgd/robustgd/internal/bound"
	"github.com/robustgd/robustgd/internal/optim"
)

func randomProblem(random *rand.Rand) bound.Problem {
	norms := []float64{1, 1.3, 2, 3, 4, math.Inf(1)}
	return bound.Problem{L: 4, Mu: 4 * math.Exp(-4*random.Float64()), G: 3, P: norms[random.IntN(len(norms))], ToEuclidean: 1.5}
}

func TestTheClosedFormIsNeverBelowTheExactCoefficients(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 300 {
		p, omega := randomProblem(random), 1+float64(random.IntN(13))/4
		schedule, c := optim.Schedule{Max: 1 / p.L, Mu: p.Mu, Omega: omega}, bound.StartDescent(1)
		for n := uint64(1); n <= 400; n++ {
			c.Descend(p, schedule.StepSize(n), 0)
			exact, closed := c.Published.Form(), bound.ClosedForm(p, omega, 1, n)
			if max(exact.Constant/closed.Constant, exact.Square/closed.Square) > 1+1e-9 || exact.Linear > closed.Linear+1e-12 {
				t.Fatalf("%+v, ω = %v, step %d: %+v is below %+v", p, omega, n, closed, exact)
			}
		}
	}
}

func TestTightIsTheLowestFormAndABudgetCoversWhatItAllows(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 2))
	for range 300 {
		p := randomProblem(random)
		p.P, p.G = 1, 0
		known, budgeted, spent := bound.StartDescent(1), bound.StartDescent(1), 0.0
		for range 100 {
			eta, seen, hidden := random.Float64()/p.L, math.Pow(random.Float64(), 8), math.Pow(random.Float64(), 20)
			known.Descend(p, eta, seen+p.ToEuclidean*hidden)
			budgeted.Descend(p, eta, seen)
			spent += hidden
			for i, form := range known.Forms(p) {
				if form.At(0) < known.Tight*(1-1e-12) || budgeted.Forms(p)[i].At(spent) < form.At(0)*(1-1e-12) {
					t.Fatalf("form %d: tight %v, known %v, budgeted %v", i, known.Tight, form.At(0), budgeted.Forms(p)[i].At(spent))
				}
			}
		}
	}
}

func TestAMomentumCertificateCanStartInFlight(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 3))
	for range 2000 {
		p := randomProblem(random)
		m := optim.RiskAverse(optim.RATMM, p.L, p.Mu, 2*random.Float64())
		curve, x, previous := p.Mu+(p.L-p.Mu)*random.Float64(), random.NormFloat64(), random.NormFloat64()
		y := x + m.Gamma*(x-previous)
		distance := math.Sqrt(m.Vartheta/(2*m.Eta))*(x-previous) + math.Sqrt(p.Mu/2)*previous
		lyapunov := curve*x*x/2 + distance*distance
		if got := bound.StartMomentum(m, curve*y*y/2, math.Abs(x-previous)).Gap(p, 0); got < lyapunov*(1-1e-12) {
			t.Fatalf("%v is below the Lyapunov function, %v", got, lyapunov)
		}
	}
}
