// The AVX2 kernels; kernels.go defines what each computes.

#include "textflag.h"
#include "go_asm.h"

#define BLOCK (4*const_blockValues)
#define HALF (BLOCK/2)
#define SIGN 0x80000000
#define SPLAT(bits, x, y) MOVL $bits, AX; VMOVD AX, x; VPBROADCASTD x, y

// A loop runs from AX = 0 while AX is below end.
#define NEXT(step, end, label) ADDQ $step, AX; CMPQ AX, $end; JLT label

// Shifting lane i left by 31 - i makes bit i its sign.
DATA toSign<>+0(SB)/8, $0x18191a1b1c1d1e1f
GLOBL toSign<>(SB), RODATA|NOPTR, $8

TEXT ·flipAVX2(SB), NOSPLIT, $0-20
	MOVQ         b+0(FP), DI
	MOVQ         signs+8(FP), SI
	VBROADCASTSS scale+16(FP), Y1
	VPMOVZXBD    toSign<>(SB), Y2
	SPLAT(SIGN, X3, Y3)
	XORQ         AX, AX

loop:
	VPBROADCASTB (SI), Y0
	VPSLLVD      Y2, Y0, Y0
	VPAND        Y3, Y0, Y0
	VPXOR        Y1, Y0, Y0
	VMULPS       (DI)(AX*1), Y0, Y0
	VMOVUPS      Y0, (DI)(AX*1)
	INCQ         SI
	NEXT(32, BLOCK, loop)
	VZEROUPPER
	RET

// WITHIN does the spans 1, 2 and 4 inside a register. Each swaps partners into t, and blends sums with differences.
#define PAIRS(v, t, upper) VADDPS v, t, Y15; VSUBPS v, t, t; VBLENDPS $upper, t, Y15, v
#define WITHIN(v, t) \
	VPERMILPS  $0xb1, v, t; PAIRS(v, t, 0xaa) \
	VPERMILPS  $0x4e, v, t; PAIRS(v, t, 0xcc) \
	VPERM2F128 $1, v, v, t; PAIRS(v, t, 0xf0)

#define BUTTERFLY(a, b, sum, difference) VADDPS b, a, sum; VSUBPS b, a, difference

// ACROSS does two spans between four registers that lie gap bytes apart.
#define ACROSS(gap) \
	VMOVUPS (0*gap)(DI)(AX*1), Y0; VMOVUPS (1*gap)(DI)(AX*1), Y1 \
	VMOVUPS (2*gap)(DI)(AX*1), Y2; VMOVUPS (3*gap)(DI)(AX*1), Y3 \
	BUTTERFLY(Y0, Y1, Y4, Y5); BUTTERFLY(Y2, Y3, Y6, Y7)         \
	BUTTERFLY(Y4, Y6, Y0, Y2); BUTTERFLY(Y5, Y7, Y1, Y3)         \
	VMOVUPS Y0, (0*gap)(DI)(AX*1); VMOVUPS Y1, (1*gap)(DI)(AX*1) \
	VMOVUPS Y2, (2*gap)(DI)(AX*1); VMOVUPS Y3, (3*gap)(DI)(AX*1)

TEXT ·hadamardAVX2(SB), NOSPLIT, $0-8
	MOVQ b+0(FP), DI
	XORQ AX, AX

spans1to8:
	VMOVUPS (DI)(AX*1), Y0
	VMOVUPS 32(DI)(AX*1), Y1
	WITHIN(Y0, Y2)
	WITHIN(Y1, Y3)
	BUTTERFLY(Y0, Y1, Y2, Y3)
	VMOVUPS Y2, (DI)(AX*1)
	VMOVUPS Y3, 32(DI)(AX*1)
	NEXT(64, BLOCK, spans1to8)
	XORQ    AX, AX

spans16and32:
	ACROSS(64)
	ADDQ $32, AX
	ACROSS(64)
	NEXT(224, BLOCK, spans16and32)
	XORQ AX, AX

spans64and128:
	ACROSS(256)
	NEXT(32, 256, spans64and128)
	VZEROUPPER
	RET

// LEVEL leaves k as integers in v, and adds to the sums zu and uu.
#define LEVEL(at, v, zu, uu) \
	VMOVUPS     at(SI)(AX*4), Y2 \
	VROUNDPS    $1, Y2, v        \
	VMAXPS      Y8, v, v         \
	VMINPS      Y9, v, v         \
	VADDPS      v, v, Y3         \
	VADDPS      Y10, Y3, Y3      \
	VFMADD231PS Y2, Y3, zu       \
	VFMADD231PS Y3, Y3, uu       \
	VCVTPS2DQ   v, v

#define TOTAL(y, x, other) \
	VADDPS other, y, y; VEXTRACTF128 $1, y, X0; VADDPS X0, x, x; VHADDPS x, x, x; VHADDPS x, x, x

TEXT ·quantizeAVX2(SB), NOSPLIT, $0-24
	MOVQ   dst+0(FP), DI
	MOVQ   z+8(FP), SI
	SPLAT(0xc1000000, X8, Y8)   // -8
	SPLAT(0x40e00000, X9, Y9)   // 7
	SPLAT(0x3f800000, X10, Y10) // 1
	SPLAT(0x88, X11, Y11)       // 8 more in each half of a byte
	VXORPS X4, X4, X4
	VXORPS X5, X5, X5
	VXORPS X6, X6, X6
	VXORPS X7, X7, X7
	XORQ   AX, AX

loop:
	LEVEL(0, Y0, Y4, Y5)
	LEVEL(HALF, Y1, Y6, Y7)
	VPSLLD       $4, Y1, Y1
	VPADDD       Y1, Y0, Y0
	VPADDD       Y11, Y0, Y0
	VEXTRACTI128 $1, Y0, X1
	VPACKUSDW    X1, X0, X0
	VPACKUSWB    X0, X0, X0
	VMOVQ        X0, (DI)(AX*1)
	NEXT(8, const_codeBytes, loop)
	TOTAL(Y4, X4, Y6)
	TOTAL(Y5, X5, Y7)
	VMOVSS       X4, zu+16(FP)
	VMOVSS       X5, uu+20(FP)
	VZEROUPPER
	RET

#define STORE_LEVEL(v, at) VPADDD v, v, v; VPSUBD Y2, v, v; VCVTDQ2PS v, v; VMOVUPS v, at(DI)(AX*4)

TEXT ·expandAVX2(SB), NOSPLIT, $0-16
	MOVQ u+0(FP), DI
	MOVQ src+8(FP), SI
	SPLAT(15, X2, Y2)
	XORQ AX, AX

loop:
	VPMOVZXBD (SI)(AX*1), Y0
	VPSRLD    $4, Y0, Y1
	VPAND     Y2, Y0, Y0
	STORE_LEVEL(Y0, 0)
	STORE_LEVEL(Y1, HALF)
	NEXT(8, const_codeBytes, loop)
	VZEROUPPER
	RET

TEXT ·toBFloat16AVX2(SB), NOSPLIT, $0-16
	MOVQ dst+0(FP), DI
	MOVQ src+8(FP), SI
	SPLAT(const_largestBFloat16, X2, Y2)
	SPLAT((SIGN|const_largestBFloat16), X3, Y3)
	SPLAT(1, X4, Y4)
	SPLAT(0x7fff, X5, Y5)
	XORQ AX, AX

loop:
	VMINPS       (SI)(AX*4), Y2, Y0
	VMAXPS       Y3, Y0, Y0
	VPSRLD       $16, Y0, Y1
	VPAND        Y4, Y1, Y1
	VPADDD       Y5, Y0, Y0
	VPADDD       Y1, Y0, Y0
	VPSRLD       $16, Y0, Y0
	VEXTRACTI128 $1, Y0, X1
	VPACKUSDW    X1, X0, X0
	VMOVDQU      X0, (DI)(AX*2)
	NEXT(8, const_blockValues, loop)
	VZEROUPPER
	RET

TEXT ·fromBFloat16AVX2(SB), NOSPLIT, $0-16
	MOVQ dst+0(FP), DI
	MOVQ src+8(FP), SI
	XORQ AX, AX

loop:
	VPMOVZXWD (SI)(AX*2), Y0
	VPSLLD    $16, Y0, Y0
	VMOVDQU   Y0, (DI)(AX*4)
	NEXT(8, const_blockValues, loop)
	VZEROUPPER
	RET
