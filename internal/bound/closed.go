package bound

import (
	"math"

	"github.com/robustgd/robustgd/internal/optim"
	"github.com/robustgd/robustgd/internal/pnorm"
)

// ClosedForm returns the paper's closed-form bound after n steps of the plain Adv-GD schedule, without
// noise, from a gap of at most gap. It is never below the Published form, and shows its rates.
func ClosedForm(p Problem, omega, gap float64, n uint64) Form {
	kappa, unit := p.L/p.Mu, p.ToEuclidean*p.ToEuclidean
	knee := optim.Schedule{Max: 1 / p.L, Mu: p.Mu, Omega: omega}.Knee()
	if float64(n) < knee {
		form := Form{Constant: gap * math.Pow(1-1/kappa, float64(n)), Square: unit / (2 * p.L)}
		if p.P > 2 {
			form.Square = unit / (2 * p.Mu)
		}
		return form
	}

	m := float64(n + 1)
	linearNorm, squareNorm := p.conjugates()
	sinceKnee := math.Pow(knee/m, omega)
	form := Form{
		Constant: gap * math.Pow(1-1/kappa, knee-1) * sinceKnee,
		Linear:   p.G * p.ToEuclidean * omega / (p.Mu * m),
	}
	if p.P > 1 {
		form.Linear *= math.Pow(1+m/(1+linearNorm*(omega-1)), 1/linearNorm)
	}

	early, late := unit/(2*p.L)*sinceKnee, p.L*unit*omega*omega/(2*p.Mu*p.Mu)
	if p.P <= 2 {
		form.Square = max(early, late/(m*m)*max(1, math.Pow(m/(knee+1), 2-omega)))
		return form
	}
	root := 1 / squareNorm
	switch t := squareNorm*(omega-2) + 1; {
	case math.Abs(t) < 1e-9:
		late *= math.Pow(math.Log(m/knee), root) / math.Pow(m, omega)
	case t < 0:
		late *= math.Pow(knee, t*root) * math.Pow(-t, -root) / math.Pow(m, omega)
	case t <= 1:
		late *= math.Pow(m/t, root) / (m * m)
	default:
		late *= math.Pow(m/t+1, root) / (m * m)
	}
	form.Square = pnorm.Accumulate(early, math.Pow(kappa, root), late, squareNorm)
	return form
}

// Distance returns a bound on ‖x − x*‖ after a step of gradient descent, of size eta up to 1/L and with
// a gradient error of length e, from a bound before it. It needs strong convexity and no noise. Like the
// Energy form, it also holds when each step is projected on a convex set and x* is the minimum within that set.
func (p Problem) Distance(before, eta, e float64) float64 { return (1-p.Mu*eta)*before + eta*e }
