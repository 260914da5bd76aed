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

// Sketch is a short stand-in for a vector, with about the same angles to other sketches and proportional distances.
type Sketch []float32

// MarshalBinary lets a state be encoded without visiting each value.
func (s Sketch) MarshalBinary() ([]byte, error) { return simd.Bytes(s), nil }

// UnmarshalBinary reverses [Sketch.MarshalBinary].
func (s *Sketch) UnmarshalBinary(data []byte) error {
	*s = slices.Clone(simd.Values[float32](data))
	return nil
}

// sketcher adds up blocks of a vector under secret random signs: a count sketch that vector instructions can compute.
type sketcher struct {
	width  int
	blocks []block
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
	}
	return s
}

func (s sketcher) sketch(dst Sketch, v []float32) {
	clear(dst)
	for _, b := range s.blocks {
		n := len(b.signs)
		f32.MulAdd(dst[:n], b.signs, v[b.start:b.start+n])
	}
}

// follow moves a running mean by the given share of the way to v, and leaves in change how far v was from it.
func (s Sketch) follow(change, v Sketch, share float64) {
	f32.Sub(change, v, s)
	f32.AddScaled(s, float32(share), change)
}
