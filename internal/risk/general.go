package risk

import (
	"math"

	"github.com/robustgd/robustgd/internal/optim"
)

// Noise is Gaussian gradient noise, with the tail probability at which its effect is judged.
// Its methods give long-run bounds that hold on every smooth, strongly convex function.
type Noise struct {
	Size  int     // values in the model
	Sigma float64 // deviation of each
	Tail  float64 // 0.05 asks for a 95% guarantee
}

// Mean bounds the mean gap of a method whose [optim.Certified.Floor] is floor.
func (n Noise) Mean(floor float64) float64 { return floor * float64(n.Size) * n.Sigma * n.Sigma }

// EVaR bounds the entropic value at risk of a method whose [optim.Certified.Floor] is floor.
// The bound is our own, and is far below [Noise.Published] unless κ is close to 1.
func (n Noise) EVaR(floor float64) float64 {
	reach := n.Sigma * (math.Sqrt(float64(n.Size)) + math.Sqrt(-2*math.Log(n.Tail)))
	return floor * reach * reach
}

// Slack returns the least slack at which both designs of [optim.RiskAverse] keep [Noise.EVaR] within target.
func (n Noise) Slack(l, mu, target float64) float64 {
	// At speed w = 1/(1 + slack), RA-AGD's floor is w(1 + w²)/(2√(μL)), and RA-TMM's is lower.
	unit := n.EVaR(1 / (2 * math.Sqrt(mu*l)))
	if 2*unit <= target {
		return 0
	}
	speed, _ := optim.Bisect(0, min(1, target/unit), func(w float64) bool { return unit*w*(1+w*w) <= target })
	return 1/speed - 1
}

// PublishedBound is the paper's bound on the risk of a member of its family.
type PublishedBound struct {
	V           float64 // the paper's v: how strongly the noise couples to the Lyapunov function
	MaxTheta    float64 // the entropic risk is bounded for risk aversions below this
	Theta       float64 // the risk aversion used
	Rho2        float64 // the rate at which the risk approaches its bound
	Entropic    float64 // bounds the entropic risk at Theta
	EVaR        float64
	FirstBranch bool // the best risk aversion for this tail lies below Theta
}

// Published returns the paper's bound for method c.
func (n Noise) Published(c optim.Certified) PublishedBound {
	const aversion = 0.99 // the paper's share of the largest θ
	size, variance, surprise := float64(n.Size), n.Sigma*n.Sigma, -math.Log(n.Tail)
	lag, short, gain := c.Beta-c.Gamma, 1-c.Eta*c.L, 2*c.K

	var b PublishedBound
	b.V = 2*c.L*c.L/c.Mu*(2*lag*lag+short*short*(1+2*c.Gamma*(1+c.Gamma))) + c.Vartheta*c.Rho2()/(2*c.Eta)
	b.MaxTheta = 2 * c.Decay / (8*b.V*c.Eta*c.Eta + gain*c.Decay)
	b.Theta = aversion * b.MaxTheta
	room := 2 - b.Theta*gain
	t := 4 * b.Theta * c.Eta * c.Eta * b.V / room
	b.Rho2 = (c.Rho2() + t + math.Sqrt((c.Rho2()+t)*(c.Rho2()+t)+4*t)) / 2
	spread := size / (1 - b.Rho2)
	b.Entropic = variance * spread * gain / room

	ratio := b.Theta * gain / room
	if b.FirstBranch = surprise <= spread/2*ratio*ratio; b.FirstBranch {
		reach := math.Sqrt(spread) + math.Sqrt(2*surprise)
		b.EVaR = variance * c.K * reach * reach
	} else {
		b.EVaR = b.Entropic + 2*variance*surprise/b.Theta
	}
	return b
}
