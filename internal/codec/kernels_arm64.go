package codec

// supported returns the kernels that this CPU runs, fastest first. Every arm64 has NEON.
func supported() []kernels { return []kernels{neon, plain} }

var neon = kernels{"NEON", flipNEON, hadamardNEON, quantizeNEON, expandNEON, toBFloat16NEON, fromBFloat16NEON}

func flipNEON(b *block, signs *blockSigns, scale float32)
func hadamardNEON(b *block)
func quantizeNEON(dst *codes, z *block) (zu, uu float32)
func expandNEON(u *block, src *codes)
func toBFloat16NEON(dst *[blockValues]uint16, src *block)
func fromBFloat16NEON(dst *block, src *[blockValues]uint16)
