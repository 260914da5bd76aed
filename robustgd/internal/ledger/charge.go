package ledger

import (
	"hash/fnv"
	"math"

	"gonum.org/v1/gonum/floats"

	"github.com/robustgd/robustgd/internal/pnorm"
	"github.com/robustgd/robustgd/internal/simd"
	"github.com/robustgd/robustgd/robustgd/internal/evidence"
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
		l.blame[i] = l.errorOf(r, i, f) * r.weight(i)
	}
	blamed := floats.Sum(l.blame)

	full := len(findings) == l.model.Round.Clients
	if full && l.mean != nil {
		l.average(r)
	}
	jumped := l.jumpCharge(r, findings, full)

	if !full || reference == nil || !l.model.exact() {
		limit := maxCharge * l.limit()
		l.shareOut(min(blamed, limit))
		return min(max(blamed, jumped), limit)
	}
	charge := max(0, l.exactCharge(reference)-l.compressionError(r))
	if charge > 0 && blamed == 0 {
		// Nobody stands out from the fleet, so each answers for its own distance from the truth.
		for i, g := range r.Gradients {
			l.blame[i] = l.distance(g.Values, reference) * r.weight(i)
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

// weight is the i-th gradient's part in the round's mean.
func (r Round) weight(i int) float64 {
	if r.Weights == nil {
		return 1 / float64(len(r.Gradients))
	}
	return r.Weights[i]
}

// Fingerprint tells a round's weights from any others. It is 0 for nil.
func Fingerprint(weights []float64) uint64 {
	if weights == nil {
		return 0
	}
	hash := fnv.New64a()
	hash.Write(simd.Bytes(weights))
	return hash.Sum64()
}

func (l *Ledger) average(r Round) {
	clear(l.mean)
	var total float64
	for i, g := range r.Gradients {
		simd.Widen(l.wide, g.Values)
		relative := r.weight(i) / r.weight(0)
		floats.AddScaled(l.mean, relative, l.wide)
		total += relative
	}
	// Dividing, unlike scaling by 1/n, returns equal gradients exactly.
	for j := range l.mean {
		l.mean[j] /= total
	}
}

func (l *Ledger) exactCharge(reference []float32) float64 {
	size, q := len(reference), l.model.Budget.Q
	var charge float64
	simd.Widen(l.wide, reference)
	if q == 2 {
		charge = floats.Distance(l.mean, l.wide, 2)
	} else {
		charge = qNorm(size, q, func(j int) float64 { return l.mean[j] - l.wide[j] })
	}
	if noise := l.model.Noise; noise != nil {
		charge -= noiseAllowance * *noise * noiseNorm(size, q)
	}
	return max(0, charge)
}

// compressionError bounds, in the q-norm, how far compression has moved the fleet's mean from the reference.
func (l *Ledger) compressionError(r Round) float64 {
	euclidean := r.ReferenceError
	for i, moved := range r.CodecErrors {
		euclidean += r.weight(i) * moved
	}
	return euclidean * math.Pow(float64(len(r.Reference)), max(0, 1/l.model.Budget.Q-0.5))
}

func (l *Ledger) jumpCharge(r Round, findings []evidence.Finding, full bool) float64 {
	if l.jump == nil {
		return 0
	}
	if !full {
		l.jump.Skip()
		return 0
	}
	if weighing := Fingerprint(r.Weights); weighing != l.state.Weighing { // the mean is now of another loss
		l.jump.Skip()
		l.state.Weighing = weighing
	}
	// The proof is of a Euclidean error that two rounds may share, and an even split has the least p-norm.
	b := l.model.Budget
	return l.jump.Examine(r.Number, r.Gradients, r.weight, r.Params, l.mean, findings) * math.Exp2(1/b.P-1) / pnorm.ToEuclidean(len(l.mean), b.Q)
}
