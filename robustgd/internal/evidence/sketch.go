package evidence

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
	// sketchScale keeps the sum of maxBlocks values, and the difference of two such sums, finite in float32.
	sketchScale = 1.0 / (4 * maxBlocks)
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

// cloneIf returns a copy of s if it has the given length, and otherwise nil.
func (s Floats) cloneIf(length int) Floats {
	if len(s) != length {
		return nil
	}
	return slices.Clone(s)
}

// follow moves a running mean the given share of the way to v, and leaves in offset how far v was from it.
func (s *Floats) follow(offset, v Floats, share float64) {
	if *s == nil {
		*s = slices.Clone(v)
	}
	f32.Sub(offset, v, *s)
	f32.AddScaled(*s, float32(share), offset)
}

// sketcher makes short stand-ins for vectors, with about the same angles and proportional distances.
// It adds up a vector's blocks under secret random signs: a count sketch that vector instructions can compute.
type sketcher struct {
	width   int
	sampled int // values of a vector that go into its sketch
	blocks  []block
}

type block struct {
	start int
	signs []float32
}

func newSketcher(size int, seed uint64) sketcher {
	random := rand.New(rand.NewPCG(seed, uint64(size)))
	signs := make([]float32, signCount+sketchWidth)
	for i := range signs {
		signs[i] = sketchScale * float32(2*random.IntN(2)-1)
	}
	all := (size + sketchWidth - 1) / sketchWidth
	s := sketcher{width: min(size, sketchWidth), blocks: make([]block, min(all, maxBlocks))}
	for i := range s.blocks {
		// One block from each stretch of the model, so that every layer is seen.
		first, end := i*all/len(s.blocks), (i+1)*all/len(s.blocks)
		start := (first + random.IntN(end-first)) * sketchWidth
		s.blocks[i] = block{start, signs[random.IntN(signCount):][:min(sketchWidth, size-start)]}
		s.sampled += len(s.blocks[i].signs)
	}
	return s
}

// sketch sets dst to the sketch of v, and returns the plain sum of the values that went into it.
func (s sketcher) sketch(dst Floats, v []float32) (sum float64) {
	clear(dst)
	for _, b := range s.blocks {
		values := v[b.start:][:len(b.signs)]
		f32.MulAdd(dst[:len(values)], b.signs, values)
		sum += float64(f32.Sum(values))
	}
	return sum
}
