package bound

import (
	"errors"

	"github.com/robustgd/robustgd/internal/optim"
)

// Course ties a [Certificate] to the steps of an optimizer's plan.
type Course struct {
	Problem
	method optim.Linear
	proof  optim.Proof
}

// Follow returns the course of plan on problem p, whose L and Mu it takes from the plan.
// The error says why no certificate covers the plan.
func Follow(plan optim.Plan, p Problem) (Course, error) {
	p.L, p.Mu = plan.L, plan.Mu
	method, linear := plan.Method.(optim.Linear)
	switch {
	case !plan.Declared && (linear || plan.NeedsLoss()): // the others cannot take them
		return Course{}, errors.New("smoothness and convexity are not declared")
	case len(plan.Statistics) > 0:
		return Course{}, errors.New("the model holds running statistics, which are averaged and not trained")
	}
	proof, err := plan.Proof(p.L, p.Mu)
	return Course{Problem: p, method: method, proof: proof}, err
}

// Settle takes in what a run has chosen for itself, from [optim.Optimizer.Linear].
func (c *Course) Settle(method optim.Linear) {
	c.method = method
	c.proof, _ = method.Proof(c.L, c.Mu) // no choice loses the proof that Follow found
}

// TailShare is the part of the chance of failure that a bound under noise may use.
func (c Course) TailShare() float64 { return c.proof.Share }

// Accelerates reports whether the k-th step, counted from 1, is one of momentum.
func (c Course) Accelerates(k uint64) bool { return k <= c.proof.Until }

// Start begins a certificate before the k-th step. gap bounds the gap at the query point, and speed is
// the length of the model's last move.
func (c Course) Start(k uint64, gap, speed float64) Certificate {
	if c.Accelerates(k) {
		return StartMomentum(c.proof.Momentum, gap, speed)
	}
	return StartDescent(gap)
}

// Advance accounts for the k-th step, whose gradient had a known error of length e. b is the budget at that step.
func (c Course) Advance(certificate *Certificate, k uint64, e, b float64) {
	if !c.Accelerates(k) {
		certificate.Descend(c.Problem, c.method.StepSize(k), e)
		return
	}
	certificate.Accelerate(c.Problem, c.proof.Momentum, e)
	if !c.Accelerates(k + 1) {
		certificate.Switch(c.Problem, b)
	}
}

// Ahead returns the certificate after the first n steps from a gap of at most gap. atSwitch is the
// budget when momentum gives way to descent, if it does.
func (c Course) Ahead(gap float64, n uint64, atSwitch float64) Certificate {
	certificate := c.Start(1, gap, 0)
	for k := range n {
		c.Advance(&certificate, k+1, 0, atSwitch)
	}
	return certificate
}

// Forecast returns the bounds after the first n steps from a gap of at most gap, as functions of the
// budget at step n. share is the part of that budget that is there when momentum gives way to descent.
func (c Course) Forecast(gap float64, n uint64, share float64) []Form {
	forms := c.Ahead(gap, n, 0).Forms(c.Problem)
	if c.proof.Until == 0 || n < c.proof.Until {
		return forms
	}
	// The forms of descent start from momentum's last bound, and keep a fixed part of it.
	handed, kept := c.Ahead(gap, c.proof.Until, 0).Root.Form(c.Problem), StartDescent(1)
	kept.Root = Root{}
	quiet := c.Problem
	quiet.Sigma, quiet.P = 0, 1
	for k := c.proof.Until + 1; k <= n; k++ {
		kept.Descend(quiet, c.method.StepSize(k), 0)
	}
	for i, part := range kept.Forms(quiet) {
		forms[i].Linear += part.Constant * handed.Linear * share
		forms[i].Square += part.Constant * handed.Square * share * share
	}
	return forms
}

// First returns what the first step guarantees.
func (c Course) First() optim.Guarantee {
	if c.Accelerates(1) {
		return c.proof.Momentum.Guarantee
	}
	return optim.Descent(c.L, c.Mu, c.method.StepSize(1))
}
