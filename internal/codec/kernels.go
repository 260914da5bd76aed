package codec

import "math"

const (
	blockValues = 256
	codeBytes   = blockValues / 2

	largestBFloat16 = 0x7f7f0000 // as the bits of a float32
)

type (
	block      [blockValues]float32
	blockSigns [blockValues / 8]byte // a set bit is a minus, lowest bit first
	codes      [codeBytes]byte       // byte i has value i in its low half, and value i + 128 in its high half
)

// kernels is one instruction set's version of the loops over a block. The plain ones define them.
type kernels struct {
	name         string
	flip         func(b *block, signs *blockSigns, scale float32)
	hadamard     func(b *block)
	quantize     func(dst *codes, z *block) (zu, uu float32)
	expand       func(u *block, src *codes)
	toBFloat16   func(dst *[blockValues]uint16, src *block)
	fromBFloat16 func(dst *block, src *[blockValues]uint16)
}

var plain = kernels{"Go", flipGo, hadamardGo, quantizeGo, expandGo, toBFloat16Go, fromBFloat16Go}

// best is the fastest set that this CPU runs.
var best = supported()[0]

// flipGo multiplies each value by scale and its sign.
func flipGo(b *block, signs *blockSigns, scale float32) {
	factors := [2]float32{scale, -scale}
	for i := range b {
		b[i] *= factors[signs[i/8]>>(i%8)&1]
	}
}

// hadamardGo multiplies b by Sylvester's matrix of ones and minus ones.
func hadamardGo(b *block) {
	for span := 1; span < blockValues; span *= 2 {
		for start := 0; start < blockValues; start += 2 * span {
			for i := start; i < start+span; i++ {
				b[i], b[i+span] = b[i]+b[i+span], b[i]-b[i+span]
			}
		}
	}
}

// quantizeGo gives each z the code k + 8, where k is its floor kept within -8 and 7. That code stands for
// u = 2k + 1. The results are the sums of z·u and of u².
func quantizeGo(dst *codes, z *block) (zu, uu float32) {
	clear(dst[:])
	for i, x := range z {
		k := min(max(int(math.Floor(float64(x))), -8), 7)
		dst[i%codeBytes] |= byte(k+8) << (i / codeBytes * 4)
		u := float32(2*k + 1)
		zu, uu = zu+x*u, uu+u*u
	}
	return zu, uu
}

// expandGo sets u to what the codes stand for.
func expandGo(u *block, src *codes) {
	for i, pair := range src {
		u[i], u[i+codeBytes] = float32(2*int(pair&15)-15), float32(2*int(pair>>4)-15)
	}
}

// toBFloat16Go rounds ties to even, and never rounds to an infinity.
func toBFloat16Go(dst *[blockValues]uint16, src *block) {
	largest := math.Float32frombits(largestBFloat16)
	for i, x := range src {
		bits := math.Float32bits(min(max(x, -largest), largest))
		dst[i] = uint16((bits + 0x7fff + bits>>16&1) >> 16)
	}
}

func fromBFloat16Go(dst *block, src *[blockValues]uint16) {
	for i, half := range src {
		dst[i] = math.Float32frombits(uint32(half) << 16)
	}
}
