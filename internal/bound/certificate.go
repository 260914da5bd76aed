package bound

import (
	"math"

	"github.com/robustgd/robustgd/internal/optim"
	"github.com/robustgd/robustgd/internal/pnorm"
)

// Problem is what a [Certificate] supposes.
type Problem struct {
	L, Mu float64
	G     float64 // bounds the true gradient's length; 0 if unknown, which rules out the Published form
	Size  int     // values in the model
	Sigma float64 // deviation of the noise in each coordinate

	P           float64 // the budget's norm over steps, from 1 to +Inf
	ToEuclidean float64 // the Euclidean length that one unit of budget can buy; 0 if there is no budget
}

// noiseLength is the root of the noise's total variance.
func (p Problem) noiseLength() float64 { return p.Sigma * math.Sqrt(float64(p.Size)) }

// conjugates returns the Hölder conjugates that pair with the corruptions and with their squares.
func (p Problem) conjugates() (linear, square float64) {
	linear, square = math.Inf(1), math.Inf(1)
	if p.P > 1 {
		linear = 1 / (1 - 1/p.P)
	}
	if p.P > 2 {
		square = 1 / (1 - 2/p.P)
	}
	return linear, square
}

// StartGap bounds the gap at a point from the length of a gradient received there and a bound on its
// error. Under noise it fails with probability at most tail.
func (p Problem) StartGap(received, errorLength, tail float64) float64 {
	length := received + errorLength
	if p.Sigma > 0 {
		length += p.noiseLength() / math.Sqrt(tail)
	}
	return length * length / (2 * p.Mu)
}

// Certificate bounds the gap of a run. Under noise, all of its bounds but [Certificate.Tail] are on the mean gap.
type Certificate struct {
	Root Root `cbor:"root"`

	// The forms below hold for gradient descent only.
	Descent   bool    `cbor:"descent"`
	Published Sum     `cbor:"published"`
	Energy    Sum     `cbor:"energy"`
	Tight     float64 `cbor:"tight"` // the lowest form when every error is known; it allows for no budget
}

// StartDescent begins a certificate for gradient descent from a bound on the gap.
func StartDescent(gap float64) Certificate {
	return Certificate{Root: Root{Start: gap}, Descent: true, Published: Sum{Fixed: gap}, Energy: Sum{Fixed: gap}, Tight: gap}
}

// StartMomentum begins a certificate for method m from a bound on the gap at its query point. speed
// is the length of its last move, which is 0 at the start of a run.
func StartMomentum(m optim.Certified, gap, speed float64) Certificate {
	// Each half of the Lyapunov function is within gap at the query point, plus what speed adds to it.
	inGap := math.Sqrt(m.L/2) * m.Gamma
	inDistance := math.Sqrt(m.Vartheta/(2*m.Eta)) - math.Sqrt(m.Mu/2)*(1+m.Gamma)
	return Certificate{Root: Root{Start: 2 * gap, Known: speed * math.Hypot(inGap, inDistance)}}
}

// Accelerate accounts for a step of method m whose gradient had a known error of length e.
func (c *Certificate) Accelerate(p Problem, m optim.Certified, e float64) {
	c.Root.step(p, m.Rho2(), m.K, e)
}

// Descend accounts for a step of gradient descent, of size eta up to 1/L, whose gradient had a known
// error of length e. After steps of momentum, call [Certificate.Switch] first.
func (c *Certificate) Descend(p Problem, eta, e float64) {
	guarantee := optim.Descent(p.L, p.Mu, eta)
	rate, curve := guarantee.Rho2(), guarantee.K
	short, noise := math.Abs(1-p.L*eta), p.noiseLength()
	fromNoise, withNoise := curve*noise*noise, 2*curve*noise

	c.Root.step(p, rate, curve, e)
	c.Published.step(p, rate, fromNoise, p.G*eta*short+withNoise, curve, e)
	c.Energy.step(p, max(0, 1-p.Mu*eta), fromNoise, withNoise, eta/2, e)

	// The worst length that the true gradient can have, given the gap.
	worst := min(max(short*e/(1+short), math.Sqrt(2*p.Mu*c.Tight)), math.Sqrt(2*p.L*c.Tight))
	c.Tight = max(0, c.Tight-eta*(1+short)/2*worst*worst+eta*short*worst*e+curve*e*e) + fromNoise + withNoise*e
}

// Switch carries a certificate over from momentum to gradient descent, when the budget so far is b.
func (c *Certificate) Switch(p Problem, b float64) {
	root := c.Root
	*c = StartDescent(root.Form(p).At(b))
	c.Root = root
}

// Forms returns the bounds that hold for this run, as functions of the budget.
func (c Certificate) Forms(p Problem) []Form {
	forms := append(make([]Form, 0, 3), c.Root.Form(p))
	if c.Descent {
		forms = append(forms, c.Energy.Form())
		if p.G > 0 {
			forms = append(forms, c.Published.Form())
		}
	}
	return forms
}

// Gap returns the best bound on the gap if corruption has kept within a budget of b.
func (c Certificate) Gap(p Problem, b float64) float64 {
	best := math.Inf(1)
	if c.Descent && b == 0 {
		best = c.Tight
	}
	for _, form := range c.Forms(p) {
		best = min(best, form.At(b))
	}
	return best
}

// Tail returns a bound that the gap exceeds with probability at most tail, if the noise is Gaussian.
// It also bounds the gap's entropic value at risk.
func (c Certificate) Tail(p Problem, b, tail float64) float64 {
	root := c.Root.offset(p) + c.Root.Budget*b + math.Sqrt(-2*math.Log(tail)*c.Root.Noise)
	return root * root
}

// MaxBudget returns the largest budget under which the gap is at most target, or 0 if there is none.
func (c Certificate) MaxBudget(p Problem, target float64) (b float64) {
	for _, form := range c.Forms(p) {
		b = max(b, form.MaxBudget(target))
	}
	return b
}

// Form is a bound as a function of the budget b: Constant + Linear·b + Square·b².
type Form struct{ Constant, Linear, Square float64 }

// At returns the bound for a budget of b.
func (f Form) At(b float64) float64 { return f.Constant + b*(f.Linear+b*f.Square) }

// MaxBudget returns the largest budget at which the bound is at most target, or 0 if there is none.
func (f Form) MaxBudget(target float64) float64 {
	room := target - f.Constant
	if room <= 0 {
		return 0
	}
	return 2 * room / (f.Linear + math.Sqrt(f.Linear*f.Linear+4*f.Square*room))
}

// Root follows a recursion on the square root of the gap, in which errors add up by their lengths.
// It serves gradient descent and momentum alike.
type Root struct {
	Start  float64 `cbor:"start"`  // what is left of the first gap
	Noise  float64 `cbor:"noise"`  // what the noise in one coordinate has added
	Known  float64 `cbor:"known"`  // what known errors have added to the root
	Budget float64 `cbor:"budget"` // the most that a unit of budget can have added to the root
}

func (r *Root) step(p Problem, rate, gain, e float64) {
	linear, _ := p.conjugates()
	rootRate, rootGain := math.Sqrt(rate), math.Sqrt(gain)
	r.Start = fade(r.Start, rate)
	r.Noise = rate*r.Noise + gain*p.Sigma*p.Sigma
	r.Known = fade(r.Known, rootRate) + rootGain*e
	r.Budget = pnorm.Accumulate(r.Budget, rootRate, p.ToEuclidean*rootGain, linear)
}

func (r Root) offset(p Problem) float64 { return math.Sqrt(r.Start+float64(p.Size)*r.Noise) + r.Known }

// Form returns the bound.
func (r Root) Form(p Problem) Form {
	offset := r.offset(p)
	return Form{offset * offset, 2 * offset * r.Budget, r.Budget * r.Budget}
}

// Sum follows a recursion gap ← rate·gap + constant + linear·e + square·e², unrolled by Hölder's inequality.
type Sum struct {
	Fixed  float64 `cbor:"fixed"`  // from the first gap, the noise, and the linear term of known errors
	Known  float64 `cbor:"known"`  // from the squares of known errors
	Linear float64 `cbor:"linear"` // the most that the linear term gives for a unit of budget
	Square float64 `cbor:"square"` // and the square term
}

func (s *Sum) step(p Problem, rate, constant, linear, square, e float64) {
	linearNorm, squareNorm := p.conjugates()
	s.Fixed = fade(s.Fixed, rate) + constant + linear*e
	s.Known = fade(s.Known, rate) + square*e*e
	s.Linear = pnorm.Accumulate(s.Linear, rate, p.ToEuclidean*linear, linearNorm)
	s.Square = pnorm.Accumulate(s.Square, rate, p.ToEuclidean*p.ToEuclidean*square, squareNorm)
}

// Form returns the bound. Known errors and budgeted ones add up under the root, by Minkowski's inequality.
func (s Sum) Form() Form {
	return Form{s.Fixed + s.Known, s.Linear + 2*math.Sqrt(s.Square*s.Known), s.Square}
}

// fade multiplies by rate, and lets go of a term before it turns subnormal, where it would stick and slow every step.
func fade(term, rate float64) float64 {
	if term < 1e-300 {
		return 0
	}
	return term * rate
}
