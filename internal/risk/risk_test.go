package risk_test

import (
	"math"
	"math/rand/v2"
	"testing"

	"gonum.org/v1/gonum/floats"

	"github.com/robustgd/robustgd/internal/optim"
	"github.com/robustgd/robustgd/internal/risk"
)

func TestExactFiguresStayWithinTheirBounds(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 2000 {
		l := math.Exp(8 * random.Float64())
		c, admissible := optim.Family(l, 1, 2*random.Float64()/l, 3*random.Float64())
		if !admissible {
			continue
		}
		q := risk.Quadratic{Momentum: c.Momentum, Spectrum: floats.LogSpan(make([]float64, 2+random.IntN(20)), 1, l)}
		noise := risk.Noise{Size: len(q.Spectrum), Sigma: 0.3, Tail: random.Float64()}
		evar, _ := q.EVaR(noise.Sigma, noise.Tail)
		for name, pair := range map[string][2]float64{
			"rate":          {q.Rate() * q.Rate(), c.Rho2()},
			"mean":          {0.09 * q.Amplification(), min(evar, noise.Mean(c.Floor()))},
			"EV@R":          {evar, min(q.EVaRBound(noise.Sigma, noise.Tail), noise.EVaR(c.Floor()))},
			"paper's bound": {noise.EVaR(c.Floor()), noise.Published(c).EVaR},
			"gain":          {q.Gain(), c.Gain()},
			"least gain":    {math.Sqrt(0.5), q.Gain()},
		} {
			if !(pair[0] <= pair[1]*(1+1e-9)) {
				t.Errorf("%s of %+v: %v is above %v", name, c, pair[0], pair[1])
			}
		}
	}
}

// The quadratic search rests on this.
func TestTheEndsOfASpectrumAreItsWorstModes(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 2))
	for range 5000 {
		m := optim.Momentum{Eta: 0.2 * random.Float64(), Beta: random.Float64(), Gamma: random.Float64()}
		ends, all := risk.Quadratic{Momentum: m, Spectrum: []float64{1, 10}}, risk.Quadratic{Momentum: m, Spectrum: floats.Span(make([]float64, 37), 1, 10)}
		if all.Rate() > ends.Rate()+1e-12 || all.LeastDamping() < ends.LeastDamping()-1e-12 {
			t.Fatalf("%+v has a worse mode inside", m)
		}
	}
}

func TestThePapersConstraintStopsBinding(t *testing.T) {
	general := func(kappa float64) risk.Search {
		return risk.PublishedGeneral(optim.RAAGD, kappa, 1, risk.PaperEpsilon, risk.Noise{Size: 10, Tail: 0.05})
	}
	quadratic := func(kappa float64) risk.Search {
		return risk.PublishedQuadratic(optim.RAAGD, kappa, 1, risk.PaperEpsilon)
	}
	if general(24).Vacuous() || !general(25).Vacuous() || quadratic(119).Vacuous() || !quadratic(120).Vacuous() {
		t.Error("the general constraint should be empty from κ = 25, and the quadratic one from 120")
	}
}
