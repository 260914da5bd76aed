package round

import "math"

// Gradient is one client's whole answer, as a closed round hands it to the engine. Only Client and Values are required.
type Gradient struct {
	Client   string
	Values   []float32 // finite, and as long as the model
	Round    uint64    // the round whose parameters it was taken at; 0 is the open one, once round 0 is too old
	Loss     float32   // 0 or NaN if the client sent none
	Examples uint32    // how many examples the client claims to have used; 0 is no claim
	Coarse   bool      // some of it came as float16 or bfloat16
	ZeroLoss bool      // a Loss of 0 is meant
	// CodecError is the sender's word on how far compression has moved Values.
	CodecError float64
}

// Explicit returns g with its zero values spelt out. Round 0 stays round 0 while max_staleness allows a gradient
// from it, since an error bound must not take a stale gradient for a fresh one. Where the optimizer needs a loss, 0 is one.
func (s Settings) Explicit(g Gradient, open uint64) Gradient {
	if g.Round == 0 && open > s.MaxStaleness {
		g.Round = open
	}
	if g.Loss == 0 && !g.ZeroLoss && !s.NeedsLoss {
		g.Loss = float32(math.NaN())
	}
	return g
}
