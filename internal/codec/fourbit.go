package codec

import (
	"fmt"
	"math"

	"github.com/robustgd/robustgd/internal/simd"
)

// fourBit rotates each block at random, which makes its values near normal whatever they were, and then rounds
// them to 16 even levels. The rotation is a flip of signs and a Hadamard transform, as in Suresh et al. 2017.
type fourBit struct{}

const (
	blockBytes = 4 + codeBytes // a scale, and the codes
	// levelSpacing, in standard deviations, gives a normal value the least squared error.
	levelSpacing = 0.335
	// hadamardGain is the factor by which the transform lengthens a block.
	hadamardGain = 16
	// sumMargin, as a part of a block's squared length, covers the rounding of sums in float32.
	sumMargin = 5e-5
)

func (fourBit) size(count int) int { return (count + blockValues - 1) / blockValues * blockBytes }

func (fourBit) encode(body []byte, values []float32, seed uint64, goal Goal) (lost float64) {
	var z block
	var signs blockSigns
	for stream := newSignStream(seed); len(values) > 0; body = body[blockBytes:] {
		part := values[:min(len(values), blockValues)]
		values = values[len(part):]
		stream.next(&signs)
		energy := simd.Dot(part, part)
		if energy == 0 {
			clear(body[:blockBytes])
			continue
		}
		// In units of the spacing, nothing overflows or vanishes in float32.
		spacing := levelSpacing * math.Sqrt(energy/blockValues)
		simd.Scale(z[:], part, 1/(spacing*hadamardGain))
		clear(z[len(part):])
		best.flip(&z, &signs, 1)
		best.hadamard(&z)
		zu, uu := best.quantize((*codes)(body[4:]), &z)

		along, length := spacing*float64(zu), float64(uu)
		factor := along / length
		if goal == Unbiased {
			factor = energy / along
		}
		scale := float32(factor / hadamardGain)
		le.PutUint32(body, math.Float32bits(scale))
		factor = float64(scale) * hadamardGain
		lost += energy*(1+sumMargin) - 2*factor*along + factor*factor*length
	}
	return lost
}

func (fourBit) decode(dst []float32, body []byte, seed uint64) error {
	var u block
	var signs blockSigns
	for stream := newSignStream(seed); len(dst) > 0; body = body[blockBytes:] {
		scale := math.Float32frombits(le.Uint32(body))
		if !(scale >= 0 && scale <= math.MaxFloat32) {
			return fmt.Errorf("a block's scale must be finite and at least 0, not %v", scale)
		}
		stream.next(&signs)
		best.expand(&u, (*codes)(body[4:]))
		best.hadamard(&u) // of small integers, so it is exact
		best.flip(&u, &signs, scale)
		dst = dst[copy(dst, u[:]):]
	}
	return nil
}

// signStream gives a payload's random signs, 64 for each value of a counter.
type signStream uint64

func newSignStream(seed uint64) signStream { return signStream(splitMix(seed)) }

func (s *signStream) next(signs *blockSigns) {
	for i := 0; i < len(signs); i += 8 {
		le.PutUint64(signs[i:], splitMix(uint64(*s)))
		*s++
	}
}

// splitMix is the output of SplitMix64 from the state x.
func splitMix(x uint64) uint64 {
	x += 0x9e3779b97f4a7c15
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}
