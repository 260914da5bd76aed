package optim

import "math"

// Guarantee is what a step does, on every function with the given L and μ, to a quantity that is at
// least the gap f(x) − f*.
type Guarantee struct {
	Decay float64 // the share by which an exact step shrinks it
	K     float64 // a gradient error of length e adds at most e·√K to its root
}

// Rho2 returns the factor by which the bound on the gap shrinks in a step.
func (g Guarantee) Rho2() float64 { return 1 - g.Decay }

// Floor returns the bound on the long-run mean gap, for each unit of the noise's total variance.
func (g Guarantee) Floor() float64 { return g.K / g.Decay }

// Gain returns the largest ratio of √gap to a steady gradient error, √K/(1 − ρ).
func (g Guarantee) Gain() float64 { return math.Sqrt(g.K) * (1 + math.Sqrt(g.Rho2())) / g.Decay }

// Descent returns the guarantee of a plain gradient step of size eta, up to 1/L. It is on the gap itself.
func Descent(l, mu, eta float64) Guarantee {
	return Guarantee{Decay: min(1, mu*eta*(2-l*eta)), K: l * eta * eta / 2}
}

// Certified is a member of the (ϑ,ψ) family of Can and Gürbüzbalaban, "Entropic Risk-Averse Generalized
// Momentum Methods". Its guarantee is on a Lyapunov function that starts below twice the gap.
type Certified struct {
	Momentum
	Guarantee
	L, Mu    float64
	Psi      float64 // Gamma/Beta
	Vartheta float64
}

// Family returns the member with step eta and ratio psi, and whether its guarantee holds.
func Family(l, mu, eta, psi float64) (c Certified, admissible bool) {
	const rounding = 1e-12
	vartheta := 1 - l*eta*(1-psi)
	c = Certified{L: l, Mu: mu, Psi: psi, Vartheta: vartheta}
	c.Eta, c.Decay, c.K = eta, min(1, math.Sqrt(vartheta*eta*mu)), eta*(vartheta+l*eta)/2
	admissible = eta > 0 && psi >= 0 && l*eta*psi <= 1+rounding && vartheta >= eta*mu && vartheta*eta*mu <= 1
	if psi == 1 {
		c.Beta = (1 - c.Decay) / (1 + c.Decay)
	} else {
		// The paper's ρ²(1 − a) ≤ (1 − b)², with the ones cancelled so that it stays right at large κ.
		a, b := eta*(mu*psi*psi-l*(1-psi)*(1-psi))/vartheta, eta*psi*mu
		c.Beta = c.Rho2() * (1 - math.Sqrt(eta*mu/vartheta)) / (1 - b)
		admissible = admissible && b < 1 && b*(2-b) <= c.Decay+a*c.Rho2()
	}
	c.Gamma = psi * c.Beta
	return c, admissible
}

// Certify finds m in the family. Coefficients outside it have no guarantee, however well they do on quadratics.
func Certify(l, mu float64, m Momentum) (Certified, bool) {
	psi := 1.0
	if m.Gamma != m.Beta {
		psi = m.Gamma / m.Beta
	}
	c, admissible := Family(l, mu, m.Eta, psi)
	return c, admissible && math.Abs(c.Beta-m.Beta) <= 1e-12
}

// RiskAverse designs RAAGD or RATMM: the member of the family with the lowest noise floor among those
// that need (1 + slack) times the steps of standard AGD. The design is our own; the paper's
// constraint on the rate stops binding once κ reaches 25.
func RiskAverse(method string, l, mu, slack float64) Certified {
	t := 1 / ((1 + slack) * (1 + slack))
	point := func(vartheta float64) (Certified, bool) {
		return Family(l, mu, t/(vartheta*l), 1+(vartheta-1)*vartheta/t)
	}
	if method == RATMM {
		// The rate fixes ϑη, so the largest admissible ϑ has the least K.
		edge, _ := Bisect(1, 1+math.Sqrt(1-t), func(vartheta float64) bool {
			_, admissible := point(vartheta)
			return admissible
		})
		const margin = 1e-6 // keeps the point admissible after rounding
		if c, admissible := point(1 + (edge-1)*(1-margin)); admissible {
			return c
		}
	}
	c, _ := point(1)
	return c
}
