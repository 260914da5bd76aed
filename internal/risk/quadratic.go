package risk

import (
	"math"

	"github.com/robustgd/robustgd/internal/optim"
)

// Quadratic is a momentum method on a quadratic whose Hessian has the positive eigenvalues in Spectrum.
// Its long-run figures are infinite unless it is [Quadratic.Stable].
type Quadratic struct {
	optim.Momentum
	Spectrum []float64
}

// mode is the error along one eigenvector: next = p·error − d·previous − η·noise.
type mode struct{ lambda, eta, p, d float64 }

func (q Quadratic) mode(lambda float64) mode {
	return mode{lambda, q.Eta, 1 + q.Beta - q.Eta*(1+q.Gamma)*lambda, q.Beta - q.Eta*q.Gamma*lambda}
}

func (m mode) rate() float64 {
	// The best tunings have a double root, where the square root would magnify rounding to 1e-8.
	if discriminant := m.p*m.p - 4*m.d; discriminant > 4e-15*m.d {
		return (math.Abs(m.p) + math.Sqrt(discriminant)) / 2
	}
	return math.Sqrt(m.d)
}

// stable leaves out the third condition, p < 1 + d, which every positive step meets.
func (m mode) stable() bool { return math.Abs(m.d) < 1 && -m.p < 1+m.d }

func (m mode) damping() float64 {
	if !m.stable() {
		return 0
	}
	return (1 - m.d) * (1 + m.d + m.p) / (m.eta * (1 + m.d))
}

// gain is the peak over all frequencies; cosine is that of the frequency at which it lies.
func (m mode) gain() float64 {
	if !m.stable() {
		return math.Inf(1)
	}
	cosine := math.Copysign(1, m.p)
	if m.d > 0 {
		cosine = min(max(m.p*(1+m.d)/(4*m.d), -1), 1)
	}
	inPhase := (1+m.d)*(cosine-1) + m.eta*m.lambda
	return m.eta * math.Sqrt(m.lambda/2) / math.Hypot(inPhase, (1-m.d)*math.Sqrt(1-cosine*cosine))
}

func (q Quadratic) largest(of func(mode) float64) float64 {
	top := math.Inf(-1)
	for _, lambda := range q.Spectrum {
		top = max(top, of(q.mode(lambda)))
	}
	return top
}

func (q Quadratic) sum(of func(damping float64) float64) (total float64) {
	for _, lambda := range q.Spectrum {
		total += of(q.Damping(lambda))
	}
	return total
}

// Rate returns the factor by which the distance to the minimum shrinks in a step. The gap shrinks by its square.
func (q Quadratic) Rate() float64 { return q.largest(mode.rate) }

// Stable reports whether the method converges.
func (q Quadratic) Stable() bool { return q.LeastDamping() > 0 }

// Damping returns u(λ): noise of variance σ² leaves a mean gap of σ²/(2u) along that eigenvalue.
func (q Quadratic) Damping(lambda float64) float64 { return q.mode(lambda).damping() }

// LeastDamping returns the least [Quadratic.Damping] over the spectrum, which governs the tail of the gap.
func (q Quadratic) LeastDamping() float64 {
	return -q.largest(func(m mode) float64 { return -m.damping() })
}

// Amplification returns the long-run mean gap for noise of unit variance.
func (q Quadratic) Amplification() float64 {
	return q.sum(func(u float64) float64 { return 1 / (2 * u) })
}

// Gain returns the H∞ gain: the least H with Σgap ≤ H²·Σ‖error‖² for any gradient errors, starting at the minimum.
func (q Quadratic) Gain() float64 { return q.largest(mode.gain) }

// Entropic returns the long-run entropic risk (2σ²/θ)·ln E exp(θ·gap/(2σ²)), for a risk aversion θ above 0.
func (q Quadratic) Entropic(sigma, theta float64) float64 {
	if theta >= 2*q.LeastDamping() {
		return math.Inf(1)
	}
	return -sigma * sigma / theta * q.sum(func(u float64) float64 { return math.Log1p(-theta / (2 * u)) })
}

// EVaR returns the exact long-run entropic value at risk, and the risk aversion that attains it.
func (q Quadratic) EVaR(sigma, tail float64) (evar, theta float64) {
	if !q.Stable() {
		return math.Inf(1), 0
	}
	theta, _ = optim.Bisect(0, 2*q.LeastDamping(), func(theta float64) bool {
		return q.sum(func(u float64) float64 { return theta/(2*u-theta) + math.Log1p(-theta/(2*u)) }) < -2*math.Log(tail)
	})
	return sigma * sigma * q.sum(func(u float64) float64 { return 1 / (2*u - theta) }), theta
}

// EVaRBound returns the paper's closed-form bound on [Quadratic.EVaR].
func (q Quadratic) EVaRBound(sigma, tail float64) float64 {
	size, surprise := float64(len(q.Spectrum)), -math.Log(tail)
	share := 2 / (1 + math.Sqrt(1+2*size/surprise))
	return sigma * sigma * (2*surprise - size*math.Log1p(-share)) / (2 * share * q.LeastDamping())
}

// After returns the exact mean gap and entropic risk after n steps. start holds the first error along
// each eigenvalue, and sigma and theta are above 0.
func (q Quadratic) After(n int, start []float64, sigma, theta float64) (mean, entropic float64) {
	for i, lambda := range q.Spectrum {
		m := q.mode(lambda)
		offset, lastOffset := start[i], start[i]
		response, lastResponse, variance := q.Eta*sigma, 0.0, 0.0
		for range n {
			variance += response * response
			offset, lastOffset = m.p*offset-m.d*lastOffset, offset
			response, lastResponse = m.p*response-m.d*lastResponse, response
		}
		mean += lambda * (offset*offset + variance) / 2
		if load := theta * lambda * variance / (2 * sigma * sigma); load < 1 {
			entropic += lambda*offset*offset/(2*(1-load)) - sigma*sigma/theta*math.Log1p(-load)
		} else {
			entropic = math.Inf(1)
		}
	}
	return mean, entropic
}
