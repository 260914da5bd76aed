package risk

import (
	"math"

	"github.com/robustgd/robustgd/internal/optim"
)

// PaperEpsilon is the share by which the paper's experiments let the squared rate exceed the best one.
const PaperEpsilon = 0.25

// Search is the outcome of one of the paper's grid searches for RA-AGD or RA-TMM.
type Search struct {
	optim.Momentum
	Feasible bool    // some point of the grid is fast enough; otherwise there are no coefficients
	MaxRho2  float64 // the constraint on the squared rate
}

// Vacuous reports that the constraint lets every convergent point pass, so that the search gives
// up all speed and returns about the smallest step of its grid.
func (s Search) Vacuous() bool { return s.MaxRho2 >= 1 }

// PublishedQuadratic minimises [Quadratic.EVaRBound] on the authors' grid, for any spectrum between mu
// and l. Its result is proved for quadratics only.
func PublishedQuadratic(method string, l, mu, epsilon float64) Search {
	const cells = 49
	fastest := 1 - 2/math.Sqrt(3*l/mu+1)
	search := Search{MaxRho2: (1 + epsilon) * fastest * fastest}
	longest := 1 / l
	if method == optim.RAAGD {
		longest = 2 / (l + mu)
	}
	// The slowest and the least damped mode both lie at an end of the spectrum.
	q, best := Quadratic{Spectrum: []float64{mu, l}}, 0.0
	for step := 1; step <= cells; step++ {
		for beta := range cells + 1 {
			for gamma := range cells + 1 {
				if method == optim.RAAGD && gamma != beta {
					continue
				}
				q.Momentum = optim.Momentum{Eta: longest * float64(step) / cells, Beta: float64(beta) / cells, Gamma: float64(gamma) / cells}
				if rate, damping := q.Rate(), q.LeastDamping(); rate < 1 && rate*rate <= search.MaxRho2 && damping > best {
					search.Momentum, search.Feasible, best = q.Momentum, true, damping
				}
			}
		}
	}
	return search
}

// PublishedGeneral minimises the EV@R of [Noise.Published] over the paper's family, on a grid of ours.
// The result does not depend on the noise's Sigma.
func PublishedGeneral(method string, l, mu, epsilon float64, noise Noise) Search {
	const stepCells, ratioCells = 200, 20
	search := Search{MaxRho2: (1 + epsilon) * (1 - math.Sqrt(mu/l))}
	noise.Sigma = 1
	best := math.Inf(1)
	for step := 1; step <= 2*stepCells; step++ {
		for ratio := range 5*ratioCells + 1 {
			if method == optim.RAAGD && ratio != ratioCells {
				continue
			}
			c, admissible := optim.Family(l, mu, float64(step)/stepCells/l, float64(ratio)/ratioCells)
			if !admissible || c.Rho2() > search.MaxRho2 {
				continue
			}
			if bound := noise.Published(c); bound.Rho2 < 1 && bound.EVaR < best {
				search.Momentum, search.Feasible, best = c.Momentum, true, bound.EVaR
			}
		}
	}
	return search
}
