package codec

import "github.com/tphakala/simd/cpu"

// supported returns the kernels that this CPU runs, fastest first.
func supported() []kernels {
	if cpu.HasAVX2() && cpu.HasFMA() {
		return []kernels{avx2, plain}
	}
	return []kernels{plain}
}

var avx2 = kernels{"AVX2", flipAVX2, hadamardAVX2, quantizeAVX2, expandAVX2, toBFloat16AVX2, fromBFloat16AVX2}

func flipAVX2(b *block, signs *blockSigns, scale float32)
func hadamardAVX2(b *block)
func quantizeAVX2(dst *codes, z *block) (zu, uu float32)
func expandAVX2(u *block, src *codes)
func toBFloat16AVX2(dst *[blockValues]uint16, src *block)
func fromBFloat16AVX2(dst *block, src *[blockValues]uint16)
