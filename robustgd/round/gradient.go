package round

// Gradient is one client's whole answer, as a closed round hands it to the engine.
type Gradient struct {
	Client   string
	Values   []float32 // finite, and as long as the model
	Round    uint64    // the round whose parameters it was taken at
	Loss     float32   // NaN if the client sent none
	Examples uint32    // how many examples the client claims to have used; 0 is no claim
	Coarse   bool      // some of it came as float16 or bfloat16
}
