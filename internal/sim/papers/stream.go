package papers

import "math"

// Stream is a keyed SplitMix64 sequence that can be read at any index, so that runs can share their
// noise or proceed in parallel.
type Stream uint64

// Uniform returns the i-th draw from the open interval (0, 1).
func (s Stream) Uniform(i uint64) float64 {
	t := uint64(s) + (i+1)*0x9E3779B97F4A7C15
	t = (t ^ t>>30) * 0xBF58476D1CE4E5B9
	t = (t ^ t>>27) * 0x94D049BB133111EB
	t ^= t >> 31
	return (float64(t>>12) + 0.5) / (1 << 52)
}

// Normal returns the i-th standard normal draw, made from the uniform draws 2i and 2i + 1.
func (s Stream) Normal(i uint64) float64 {
	return math.Sqrt(-2*math.Log(s.Uniform(2*i))) * math.Cos(2*math.Pi*s.Uniform(2*i+1))
}
