package ledger

import (
	"math"

	"gonum.org/v1/gonum/floats"

	"github.com/robustgd/robustgd/internal/pnorm"
	"github.com/robustgd/robustgd/internal/simd"
	"github.com/robustgd/robustgd/robustgd/internal/evidence"
	"github.com/robustgd/robustgd/robustgd/round"
)

const (
	// maxCharge, in budgets, keeps one absurd message from holding the alarm on for ever.
	maxCharge = 2
	// noiseAllowance is how many times its usual norm declared noise may reach before it counts as corruption.
	noiseAllowance = 3
)

// charge returns what the round costs, and leaves each gradient's part of that in l.blame.
func (l *Ledger) charge(r Round, findings []evidence.Finding) float64 {
	reference := r.Reference
	l.blame = l.blame[:len(findings)]
	for i, f := range findings {
		l.blame[i] = l.errorOf(r, i, f) / float64(len(findings))
	}
	blamed := floats.Sum(l.blame)

	full := len(findings) == l.model.Round.Clients
	if full && l.mean != nil {
		l.average(r.Gradients)
	}
	jumped := l.jumpCharge(r, findings, full)

	if !full || reference == nil || !l.model.exact() {
		limit := maxCharge * l.limit()
		l.shareOut(min(blamed, limit))
		return min(max(blamed, jumped), limit)
	}
	charge := l.exactCharge(reference)
	if charge > 0 && blamed == 0 {
		// Nobody stands out from the fleet, so each answers for its own distance from the truth.
		for i, g := range r.Gradients {
			l.blame[i] = l.distance(g.Values, reference)
		}
	}
	l.shareOut(charge)
	return charge
}

// errorOf returns the q-norm of the error that a finding shows in the round's i-th gradient.
func (l *Ledger) errorOf(r Round, i int, f evidence.Finding) float64 {
	values := r.Gradients[i].Values
	switch {
	case f.Test == "":
		return 0
	case f.Test == evidence.Proof:
		return l.norm(values, f) * (1 - l.model.MaxGradient/f.Norm)
	case r.Distances == nil:
		return l.norm(values, f)
	case l.model.Budget.Q == 2:
		return f.Distance
	}
	return qNorm(len(values), l.model.Budget.Q, func(j int) float64 { return float64(values[j]) - r.WholeCentre[j] })
}

func (l *Ledger) norm(values []float32, f evidence.Finding) float64 {
	if l.model.Budget.Q == 2 {
		return f.Norm
	}
	return qNorm(len(values), l.model.Budget.Q, func(j int) float64 { return float64(values[j]) })
}

func (l *Ledger) distance(a, b []float32) float64 {
	if l.model.Budget.Q == 2 {
		return simd.Distance(a, b)
	}
	return qNorm(len(a), l.model.Budget.Q, func(j int) float64 { return float64(a[j]) - float64(b[j]) })
}

// shareOut scales the blame so that it adds up to total.
func (l *Ledger) shareOut(total float64) {
	if sum := floats.Sum(l.blame); sum > 0 {
		for i, part := range l.blame {
			l.blame[i] = part / sum * total
		}
	}
}

func (l *Ledger) average(gradients []round.Gradient) {
	clear(l.mean)
	for _, g := range gradients {
		simd.Widen(l.wide, g.Values)
		floats.Add(l.mean, l.wide)
	}
	// Dividing, unlike scaling by 1/n, returns equal gradients exactly.
	for j := range l.mean {
		l.mean[j] /= float64(len(gradients))
	}
}

func (l *Ledger) exactCharge(reference []float32) float64 {
	size, q := len(reference), l.model.Budget.Q
	var charge float64
	if simd.Widen(l.wide, reference); q == 2 {
		charge = floats.Distance(l.mean, l.wide, 2)
	} else {
		charge = qNorm(size, q, func(j int) float64 { return l.mean[j] - l.wide[j] })
	}
	if noise := l.model.Noise; noise != nil {
		charge -= noiseAllowance * *noise * noiseNorm(size, q)
	}
	return max(0, charge)
}

func (l *Ledger) jumpCharge(r Round, findings []evidence.Finding, full bool) float64 {
	if l.jump == nil {
		return 0
	}
	if !full {
		l.jump.Skip()
		return 0
	}
	// The proof is of a Euclidean error that two rounds may share, and an even split has the least p-norm.
	b := l.model.Budget
	return l.jump.Examine(r.Number, r.Gradients, r.Params, l.mean, findings) * math.Exp2(1/b.P-1) / pnorm.ToEuclidean(len(l.mean), b.Q)
}
