package evidence

import (
	"hash/fnv"

	"gonum.org/v1/gonum/floats"

	"github.com/robustgd/robustgd/internal/round"
	"github.com/robustgd/robustgd/internal/simd"
)

// The relative error allowed to a gradient that was computed in float32, and to one that was sent in half precision.
const (
	jumpSlack   = 1e-6
	coarseSlack = 1.0 / 256
)

// Keys of a [Jump]'s vectors.
const (
	jumpMeanKey   = "jump.mean"
	jumpParamsKey = "jump.params"
)

// Jump proves corruption from smoothness alone: the true gradient cannot change by more than L times the distance
// that the parameters moved, so a larger change in the fleet's mean is error, in this round or the one before.
// It blames nobody, and it is also what too small an L looks like.
type Jump struct {
	smoothness            float64
	mean, params, scratch []float64
	state                 JumpState
}

// JumpState is what a [Jump] remembers of the last round, beside two vectors.
type JumpState struct {
	Fleet    uint64  `cbor:"fleet"`    // a hash of its clients' names; 0 if it cannot be compared with
	Rounding float64 `cbor:"rounding"` // the most that rounding can have moved its mean
	Proved   float64 `cbor:"proved"`   // the error charged to it
}

// NewJump returns the test for a model of size values whose exact gradient has the given smoothness.
func NewJump(size int, smoothness float64) *Jump {
	return &Jump{smoothness: smoothness, mean: make([]float64, size), params: make([]float64, size), scratch: make([]float64, size)}
}

// Skip notes a round whose mean need not be the true gradient, as one with a client missing.
func (j *Jump) Skip() { j.state = JumpState{} }

// Examine takes a full round, with its parameters, its mean and each gradient's weight in that. Summed over rounds,
// what it returns never exceeds the summed Euclidean errors of the means.
func (j *Jump) Examine(number uint64, gradients []round.Gradient, weight func(i int) float64, params []float32, mean []float64, findings []Finding) (proved float64) {
	var rounding float64
	for i, g := range gradients {
		if g.Round < number {
			j.Skip()
			return 0
		}
		slack := jumpSlack
		if g.Coarse {
			slack = coarseSlack
		}
		rounding += weight(i) * (g.CodecError + slack*findings[i].Norm)
	}
	simd.Widen(j.scratch, params)
	now := JumpState{Fleet: Fleet(gradients), Rounding: rounding + jumpSlack*j.smoothness*simd.Norm(params)}
	if last := j.state; last.Fleet == now.Fleet {
		allowed := j.smoothness*floats.Distance(j.scratch, j.params, 2) + now.Rounding + last.Rounding
		now.Proved = ProvedByJump(floats.Distance(mean, j.mean, 2), allowed, last.Proved)
	}
	j.state, j.params, j.scratch = now, j.scratch, j.params
	copy(j.mean, mean)
	return now.Proved
}

// Fleet is a hash, never 0, of the names of gradients that are sorted by client.
func Fleet(gradients []round.Gradient) uint64 {
	names := fnv.New64a()
	for _, g := range gradients {
		names.Write([]byte(g.Client))
		names.Write([]byte{0})
	}
	return names.Sum64() | 1
}

// ProvedByJump is the error that a change of the gradient proves, beyond what is allowed and what was charged to the round before.
func ProvedByJump(change, allowed, provedBefore float64) float64 {
	return max(0, change-allowed-provedBefore)
}

// State returns the test's memory, and adds its vectors to vectors.
func (j *Jump) State(vectors map[string][]float64) JumpState {
	vectors[jumpMeanKey], vectors[jumpParamsKey] = j.mean, j.params
	return j.state
}

// Restore goes on from a state, if its vectors are there.
func (j *Jump) Restore(state JumpState, vectors map[string][]float64) {
	if mean, params := vectors[jumpMeanKey], vectors[jumpParamsKey]; len(mean) == len(j.mean) && len(params) == len(j.params) {
		copy(j.mean, mean)
		copy(j.params, params)
		j.state = state
	}
}
