package optim

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
)

// Saddle holds the constants of SAPD (Zhang, Aybat and Gürbüzbalaban, "Robust Accelerated Primal-Dual
// Methods for Computing Saddle Points"), which solves
//
//	min over x, max over y, of  MuX·‖x‖²/2 + Φ(x, y) − MuY·‖y‖²/2
type Saddle struct {
	MuX, MuY float64
	Theta    float64 // from [LeastTheta] up to 1; larger is slower and quieter
}

// LeastTheta returns the smallest momentum at which SAPD is sure to converge; it is also the rate.
// lxx is the Lipschitz constant of ∇ₓΦ in x, and lyx and lyy are those of ∇ᵧΦ in x and in y.
// The rule is our scalar reduction of the paper's matrix inequality.
func LeastTheta(muX, muY, lxx, lyx, lyy float64) float64 {
	_, theta := Bisect(0, 1, func(theta float64) bool {
		room := muX*theta/(1-theta) - lxx
		return room <= 0 || (muY/(1-theta)-2*lyy/math.Sqrt(theta))*room < lyx*lyx
	})
	return theta
}

// StepSizes returns the proximal steps in x and in y.
func (s Saddle) StepSizes() (tau, delta float64) {
	ratio := (1 - s.Theta) / s.Theta
	return ratio / s.MuX, ratio / s.MuY
}

// ascend returns one coordinate of the next y, before projection, from its last two gradients.
func (s Saddle) ascend(y, gradient, lastGradient float64) float64 {
	return s.Theta*y + (1-s.Theta)*((1+s.Theta)*gradient-s.Theta*lastGradient)/s.MuY
}

// Coupling is the function Φ of a [Saddle] problem, convex in x and concave in y. Its gradients
// are told the step, counted from 0, so that two chains can share their noise.
type Coupling interface {
	GradientX(dst, x, y []float64, step int)
	GradientY(dst, x, y []float64, step int)
	Project(y []float64) // on the convex set that y must stay in
}

// Point is a pair of primal and dual variables.
type Point struct{ X, Y []float64 }

// Chain is a run of SAPD on a general problem.
type Chain struct {
	Point
	saddle  Saddle
	phi     Coupling
	steps   int
	primal  *Optimizer
	inX     []float64
	inY     []float64
	lastInY []float64
}

// Start begins a chain at a copy of start.
func (s Saddle) Start(phi Coupling, start Point) *Chain {
	c := &Chain{Point: Point{slices.Clone(start.X), slices.Clone(start.Y)}, saddle: s, phi: phi}
	c.primal = New(Plan{Method: Robust{Saddle: s}}, c.X)
	c.inX, c.inY, c.lastInY = make([]float64, len(c.X)), make([]float64, len(c.Y)), make([]float64, len(c.Y))
	return c
}

// Step moves y and then x. It returns false if x would no longer be finite.
func (c *Chain) Step() bool {
	c.phi.GradientY(c.inY, c.X, c.Y, c.steps)
	if c.steps == 0 {
		copy(c.lastInY, c.inY)
	}
	for i, y := range c.Y {
		c.Y[i] = c.saddle.ascend(y, c.inY[i], c.lastInY[i])
	}
	c.inY, c.lastInY = c.lastInY, c.inY
	c.phi.Project(c.Y)
	c.phi.GradientX(c.inX, c.X, c.Y, c.steps)
	c.steps++
	return c.primal.Step(c.inX)
}

// Extrapolation is VR-SAPD (Can, Gürbüzbalaban and Aybat, "A Variance-Reduced Stochastic Accelerated
// Primal Dual Algorithm"). Under noise, the time average of a chain misses the saddle point by a
// multiple of 1 − θ. Two chains, at θ and 2θ − 1, cancel that term.
type Extrapolation struct {
	chains [2]*Chain
	means  [2]Point
	burnIn int
}

// Extrapolate begins both chains. 2·Theta − 1 must be at least [LeastTheta]. The averages leave out
// the first burnIn steps.
func (s Saddle) Extrapolate(phi Coupling, start Point, burnIn int) *Extrapolation {
	coarse := Saddle{MuX: s.MuX, MuY: s.MuY, Theta: 2*s.Theta - 1}
	e := &Extrapolation{chains: [2]*Chain{s.Start(phi, start), coarse.Start(phi, start)}, burnIn: burnIn}
	for i := range e.means {
		e.means[i] = Point{slices.Clone(start.X), slices.Clone(start.Y)}
	}
	return e
}

// Step advances both chains. It returns false if either would no longer be finite.
func (e *Extrapolation) Step() bool {
	for i, c := range e.chains {
		if !c.Step() {
			return false
		}
		share := 1 / float64(max(1, c.steps-e.burnIn))
		blend(e.means[i].X, c.X, share)
		blend(e.means[i].Y, c.Y, share)
	}
	return true
}

// Means returns the time averages of the chains at θ and at 2θ − 1. They are valid until the next step.
func (e *Extrapolation) Means() (fine, coarse Point) { return e.means[0], e.means[1] }

// Estimate returns the extrapolated saddle point.
func (e *Extrapolation) Estimate() Point {
	fine, coarse := e.Means()
	estimate := Point{slices.Clone(coarse.X), slices.Clone(coarse.Y)}
	blend(estimate.X, fine.X, 2)
	blend(estimate.Y, fine.Y, 2)
	e.chains[0].phi.Project(estimate.Y)
	return estimate
}

// blend moves dst the given share of the way to target.
func blend(dst, target []float64, share float64) {
	floats.Scale(1-share, dst)
	floats.AddScaled(dst, share, target)
}
