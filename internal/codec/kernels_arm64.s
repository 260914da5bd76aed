// The NEON kernels; kernels.go defines what each computes.

#include "textflag.h"
#include "go_asm.h"

// Go's assembler lacks these instructions. Their operands are register numbers, with the result first.
#define OP(code, d, n, m) WORD $(code | (m)<<16 | (n)<<5 | (d))
#define FADD(d, n, m) OP(0x4E20D400, d, n, m)
#define FSUB(d, n, m) OP(0x4EA0D400, d, n, m)
#define FMUL(d, n, m) OP(0x6E20DC00, d, n, m)
#define FMIN(d, n, m) OP(0x4EA0F400, d, n, m)
#define FMAX(d, n, m) OP(0x4E20F400, d, n, m)
#define FMLA(d, n, m) OP(0x4E20CC00, d, n, m)
#define FADDP(d, n, m) OP(0x6E20D400, d, n, m)
#define USHL(d, n, m) OP(0x6EA04400, d, n, m)
#define FRINTM(d, n) OP(0x4E219800, d, n, 0)
#define FCVTZS(d, n) OP(0x4EA1B800, d, n, 0)
#define SCVTF(d, n) OP(0x4E21D800, d, n, 0)

#define HALF (2*const_blockValues)
#define SIGN 0x80000000
#define SPLAT(bits, v) MOVD $bits, R9; VDUP R9, v.S4
#define REPEAT(counter, label) SUB $1, counter; CBNZ counter, label

// FLIP negates the scale in V1 for the lanes whose bit of V0 the given shifts make a sign, and multiplies v by it.
#define FLIP(v, shifts) USHL(7, 0, shifts); VAND V4.B16, V7.B16, V7.B16; VEOR V1.B16, V7.B16, V7.B16; FMUL(v, v, 7)

TEXT ·flipNEON(SB), NOSPLIT, $0-20
	MOVD  b+0(FP), R0
	MOVD  signs+8(FP), R1
	FMOVS scale+16(FP), F1
	VDUP  V1.S[0], V1.S4
	VMOVQ $0x0000001e0000001f, $0x0000001c0000001d, V2
	VMOVQ $0x0000001a0000001b, $0x0000001800000019, V3
	SPLAT(SIGN, V4)
	MOVD  $(const_blockValues/8), R2

loop:
	MOVBU.P 1(R1), R3
	VDUP    R3, V0.S4
	VLD1    (R0), [V5.S4, V6.S4]
	FLIP(5, 2)
	FLIP(6, 3)
	VST1.P  [V5.S4, V6.S4], 32(R0)
	REPEAT(R2, loop)
	RET

// TWO_SPANS does two rounds of butterflies between V0..V3.
#define BUTTERFLY(sum, difference, a, b) FADD(sum, a, b); FSUB(difference, a, b)
#define TWO_SPANS BUTTERFLY(4, 5, 0, 1); BUTTERFLY(6, 7, 2, 3); BUTTERFLY(0, 2, 4, 6); BUTTERFLY(1, 3, 5, 7)

// ACROSS does them for the whole block, between registers that lie gap bytes apart.
#define ACROSS(gap, group, column) \
	MOVD  R0, R1                                      \
	MOVD  $(const_blockValues/gap), R2                \
group:                                                \
	MOVD  $(gap/16), R3                               \
column:                                               \
	FMOVQ (0*gap)(R1), F0; FMOVQ (1*gap)(R1), F1      \
	FMOVQ (2*gap)(R1), F2; FMOVQ (3*gap)(R1), F3      \
	TWO_SPANS                                         \
	FMOVQ F0, (0*gap)(R1); FMOVQ F1, (1*gap)(R1)      \
	FMOVQ F2, (2*gap)(R1); FMOVQ F3, (3*gap)(R1)      \
	ADD   $16, R1                                     \
	REPEAT(R3, column)                                \
	ADD   $(3*gap), R1                                \
	REPEAT(R2, group)

TEXT ·hadamardNEON(SB), NOSPLIT, $0-8
	MOVD b+0(FP), R0
	MOVD R0, R1
	MOVD $(const_blockValues/16), R2

spans1and2:
	VLD4   (R1), [V0.S4, V1.S4, V2.S4, V3.S4] // neighbours go to different registers
	TWO_SPANS
	VST4.P [V0.S4, V1.S4, V2.S4, V3.S4], 64(R1)
	REPEAT(R2, spans1and2)

	ACROSS(16, group4, column4)
	ACROSS(64, group16, column16)
	ACROSS(256, group64, column64)
	RET

// LEVEL turns z in register v into k as integers, and adds to the sums zu and uu.
#define LEVEL(v, zu, uu) \
	FRINTM(4, v); FMAX(4, 4, 16); FMIN(4, 4, 17) \
	FADD(5, 4, 4); FADD(5, 5, 18)                \
	FMLA(zu, v, 5); FMLA(uu, 5, 5)               \
	FCVTZS(v, 4)

#define PAIR(low, high) VSHL $4, high.S4, high.S4; VADD high.S4, low.S4, low.S4; VADD V19.S4, low.S4, low.S4
#define TOTAL(v, other) FADD(v, v, other); FADDP(v, v, v); FADDP(v, v, v)
#define ZERO(v) VEOR v.B16, v.B16, v.B16

TEXT ·quantizeNEON(SB), NOSPLIT, $0-24
	MOVD dst+0(FP), R0
	MOVD z+8(FP), R1
	ADD  $HALF, R1, R3
	SPLAT(0xc1000000, V16) // -8
	SPLAT(0x40e00000, V17) // 7
	SPLAT(0x3f800000, V18) // 1
	SPLAT(0x88, V19)       // 8 more in each half of a byte
	ZERO(V20); ZERO(V21); ZERO(V22); ZERO(V23)
	MOVD $(const_codeBytes/8), R2

loop:
	VLD1.P 32(R1), [V0.S4, V1.S4]
	VLD1.P 32(R3), [V2.S4, V3.S4]
	LEVEL(0, 20, 21)
	LEVEL(1, 22, 23)
	LEVEL(2, 20, 21)
	LEVEL(3, 22, 23)
	PAIR(V0, V2)
	PAIR(V1, V3)
	VUZP1  V1.H8, V0.H8, V0.H8
	VUZP1  V0.B16, V0.B16, V0.B16
	VST1.P [V0.B8], 8(R0)
	REPEAT(R2, loop)
	TOTAL(20, 22)
	TOTAL(21, 23)
	FMOVS  F20, zu+16(FP)
	FMOVS  F21, uu+20(FP)
	RET

#define TO_LEVEL(v, n) VADD v.S4, v.S4, v.S4; VSUB V16.S4, v.S4, v.S4; SCVTF(n, n)
#define STORE_LEVELS(halves, to) \
	VUXTL  halves.H4, V2.S4; TO_LEVEL(V2, 2) \
	VUXTL2 halves.H8, V3.S4; TO_LEVEL(V3, 3) \
	VST1.P [V2.S4, V3.S4], 32(to)

TEXT ·expandNEON(SB), NOSPLIT, $0-16
	MOVD  u+0(FP), R0
	MOVD  src+8(FP), R1
	ADD   $HALF, R0, R3
	SPLAT(15, V16)
	VDUP  R9, V17.H8
	MOVD  $(const_codeBytes/8), R2

loop:
	VLD1.P 8(R1), [V0.B8]
	VUXTL  V0.B8, V0.H8
	VUSHR  $4, V0.H8, V1.H8
	VAND   V17.B16, V0.B16, V0.B16
	STORE_LEVELS(V0, R0)
	STORE_LEVELS(V1, R3)
	REPEAT(R2, loop)
	RET

#define ROUND(v, n) \
	FMIN(n, n, 16); FMAX(n, n, 17)                        \
	VUSHR $16, v.S4, V2.S4; VAND V18.B16, V2.B16, V2.B16 \
	VADD  V19.S4, v.S4, v.S4; VADD V2.S4, v.S4, v.S4

TEXT ·toBFloat16NEON(SB), NOSPLIT, $0-16
	MOVD dst+0(FP), R0
	MOVD src+8(FP), R1
	SPLAT(const_largestBFloat16, V16)
	SPLAT((SIGN|const_largestBFloat16), V17)
	SPLAT(1, V18)
	SPLAT(0x7fff, V19)
	MOVD $(const_blockValues/8), R2

loop:
	VLD1.P 32(R1), [V0.S4, V1.S4]
	ROUND(V0, 0)
	ROUND(V1, 1)
	VUZP2  V1.H8, V0.H8, V0.H8
	VST1.P [V0.H8], 16(R0)
	REPEAT(R2, loop)
	RET

TEXT ·fromBFloat16NEON(SB), NOSPLIT, $0-16
	MOVD dst+0(FP), R0
	MOVD src+8(FP), R1
	ZERO(V0)
	MOVD $(const_blockValues/8), R2

loop:
	VLD1.P 16(R1), [V1.H8]
	VST2.P [V0.H8, V1.H8], 32(R0) // a zero below each half
	REPEAT(R2, loop)
	RET
