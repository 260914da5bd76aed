package round

import "math"

// Gradient is one client's whole answer, as a closed round hands it to the engine. Only Client and Values are required.
type Gradient struct {
	Client   string
	Values   []float32 // finite, and as long as the model
	Round    uint64    // the round whose parameters it was taken at; 0 is the open one
	Loss     float32   // 0 or NaN if the client sent none
	Examples uint32    // how many examples the client claims to have used; 0 is no claim
	Coarse   bool      // some of it came as float16 or bfloat16
	Literal  bool      // a Round of 0 is round 0, and a Loss of 0 is a loss
}

// Explicit returns g with its zero values spelt out. Where the optimizer needs a loss, 0 is one.
func Explicit(g Gradient, open uint64, needsLoss bool) Gradient {
	if !g.Literal && g.Round == 0 {
		g.Round = open
	}
	if !g.Literal && g.Loss == 0 && !needsLoss {
		g.Loss = float32(math.NaN())
	}
	g.Literal = true
	return g
}
