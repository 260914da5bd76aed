package history

import (
	"math/rand/v2"
	"slices"

	"github.com/tphakala/simd/f32"

	"github.com/robustgd/robustgd/internal/simd"
)

const (
	sketchWidth = 256
	maxBlocks   = 256 // of sketchWidth values each; a larger model is sampled
	signCount   = 4096

	// SketchScale is the factor on every value that goes into a sketch. It keeps the sum of maxBlocks values,
	// and the difference of two such sums, finite in float32.
	SketchScale = 1.0 / (4 * maxBlocks)
)

// Floats is a short vector that is saved as plain bytes, because a state is encoded every round.
type Floats []float32

// MarshalBinary implements [encoding.BinaryMarshaler].
func (s Floats) MarshalBinary() ([]byte, error) { return simd.Bytes(s), nil }

// UnmarshalBinary implements [encoding.BinaryUnmarshaler].
func (s *Floats) UnmarshalBinary(data []byte) error {
	*s = slices.Clone(simd.Values[float32](data))
	return nil
}

// CloneIf returns a copy of s if it is finite and has the given length, and otherwise nil.
func (s Floats) CloneIf(length int) Floats {
	if len(s) != length || simd.FirstNonFinite(s) >= 0 {
		return nil
	}
	return slices.Clone(s)
}

// Follow moves a running mean the given share of the way to v, and leaves in offset how far v was from it.
// A nil mean starts at v.
func (s *Floats) Follow(offset, v Floats, share float64) {
	if *s == nil {
		*s = slices.Clone(v)
	}
	f32.Sub(offset, v, *s)
	f32.AddScaled(*s, float32(share), offset)
}

// sketcher makes short stand-ins for vectors, with about the same angles and proportional distances.
// It adds up a vector's blocks under secret random signs: a count sketch that vector instructions can compute.
type sketcher []block

type block struct {
	start int
	signs []float32
}

func newSketcher(size int, seed uint64) sketcher {
	random := rand.New(rand.NewPCG(seed, uint64(size)))
	signs := make([]float32, signCount+sketchWidth)
	for i := range signs {
		signs[i] = SketchScale * float32(2*random.IntN(2)-1)
	}
	all := (size + sketchWidth - 1) / sketchWidth
	blocks := make(sketcher, min(all, maxBlocks))
	for i := range blocks {
		// One block from each stretch of the model, so that every layer is seen.
		first, end := i*all/len(blocks), (i+1)*all/len(blocks)
		start := (first + random.IntN(end-first)) * sketchWidth
		blocks[i] = block{start, signs[random.IntN(signCount):][:min(sketchWidth, size-start)]}
	}
	return blocks
}

func (s sketcher) sketch(dst Floats, v []float32) {
	clear(dst)
	for _, b := range s {
		f32.MulAdd(dst[:len(b.signs)], b.signs, v[b.start:][:len(b.signs)])
	}
}

// dot is what the inner product of the sketches of u and v estimates.
func (s sketcher) dot(u, v []float32) (sum float64) {
	for _, b := range s {
		sum += simd.Dot(u[b.start:][:len(b.signs)], v[b.start:][:len(b.signs)])
	}
	return sum * SketchScale * SketchScale
}
