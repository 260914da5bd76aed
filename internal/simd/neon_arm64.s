// The NEON kernels; kernels.go defines what each computes.

#include "textflag.h"
#include "go_asm.h"

// Go's assembler lacks most vector arithmetic, so these encode it. Their operands are register
// numbers, with the result first. S works on four float32 and D on two float64.
#define OP(code, d, n, m) WORD $(code | (m)<<16 | (n)<<5 | (d))
#define ADD_D(d, n, m) OP(0x4E60D400, d, n, m)
#define SUB_S(d, n, m) OP(0x4EA0D400, d, n, m)
#define SUB_D(d, n, m) OP(0x4EE0D400, d, n, m)
#define MUL_D(d, n, m) OP(0x6E60DC00, d, n, m)
#define DIV_D(d, n, m) OP(0x6E60FC00, d, n, m)
#define MIN_S(d, n, m) OP(0x4EA0F400, d, n, m)
#define MAX_S(d, n, m) OP(0x4E20F400, d, n, m)
#define MUL_ADD_S(d, n, m) OP(0x4E20CC00, d, n, m)
#define MUL_ADD_D(d, n, m) OP(0x4E60CC00, d, n, m)
#define ADD_PAIRS_S(d, n, m) OP(0x6E20D400, d, n, m)
#define ADD_PAIRS_D(d, n, m) OP(0x6E60D400, d, n, m)
#define OR(d, n, m) OP(0x4EA01C00, d, n, m)
#define XOR(d, n, m) OP(0x6E201C00, d, n, m)
#define WIDEN(d, n) OP(0x0E617800, d, n, 0); OP(0x4E617800, d+1, n, 0)  // FCVTL, FCVTL2 into d, d+1
#define NARROW(d, n) OP(0x0E616800, d, n, 0); OP(0x4E616800, d, n+1, 0) // FCVTN, FCVTN2 from n, n+1

// FOUR applies op to three runs of four registers, and FOUR_BY to two runs and one register.
#define FOUR(op, d, n, m) op(d, n, m); op(d+1, n+1, m+1); op(d+2, n+2, m+2); op(d+3, n+3, m+3)
#define FOUR_BY(op, d, n, m) op(d, n, m); op(d+1, n+1, m); op(d+2, n+2, m); op(d+3, n+3, m)
#define ZERO(d) FOUR(XOR, d, d, d)

// Most loops take eight values a turn, as four registers of float64. LOAD and STORE convert them.
#define LOAD(d, from) VLD1.P from, [V30.S4, V31.S4]; WIDEN(d, 30); WIDEN(d+2, 31)
#define STORE(n, to) NARROW(30, n); NARROW(31, n+2); VST1.P [V30.S4, V31.S4], to
#define RUN0 [V0.D2, V1.D2, V2.D2, V3.D2]
#define RUN4 [V4.D2, V5.D2, V6.D2, V7.D2]
#define RUN8 [V8.D2, V9.D2, V10.D2, V11.D2]

// BEGIN and REPEAT enclose a loop over R3 values.
#define BEGIN CBZ R3, done; loop:
#define REPEAT SUB $8, R3; CBNZ R3, loop; done:

// TOTAL adds up V8..V11 in F8.
#define TOTAL ADD_D(8, 8, 9); ADD_D(10, 10, 11); ADD_D(8, 8, 10); ADD_PAIRS_D(8, 8, 8)

TEXT ·widenNEON(SB), NOSPLIT, $0-48
	MOVD   dst_base+0(FP), R0
	MOVD   src_base+24(FP), R1
	MOVD   src_len+32(FP), R3
	BEGIN
	LOAD(0, 32(R1))
	VST1.P RUN0, 64(R0)
	REPEAT
	RET

TEXT ·narrowNEON(SB), NOSPLIT, $0-48
	MOVD   dst_base+0(FP), R0
	MOVD   src_base+24(FP), R1
	MOVD   src_len+32(FP), R3
	BEGIN
	VLD1.P 64(R1), RUN0
	STORE(0, 32(R0))
	REPEAT
	RET

TEXT ·scaleNEON(SB), NOSPLIT, $0-56
	MOVD  dst_base+0(FP), R0
	MOVD  src_base+24(FP), R1
	MOVD  src_len+32(FP), R3
	FMOVD by+48(FP), F16
	VDUP  V16.D[0], V16.D2
	BEGIN
	LOAD(0, 32(R1))
	FOUR_BY(MUL_D, 0, 0, 16)
	STORE(0, 32(R0))
	REPEAT
	RET

TEXT ·dotNEON(SB), NOSPLIT, $0-56
	MOVD  a_base+0(FP), R1
	MOVD  a_len+8(FP), R3
	MOVD  b_base+24(FP), R2
	ZERO(8)
	BEGIN
	LOAD(0, 32(R1))
	LOAD(4, 32(R2))
	FOUR(MUL_ADD_D, 8, 0, 4)
	REPEAT
	TOTAL
	FMOVD F8, ret+48(FP)
	RET

TEXT ·squaredDistanceNEON(SB), NOSPLIT, $0-56
	MOVD  a_base+0(FP), R1
	MOVD  a_len+8(FP), R3
	MOVD  b_base+24(FP), R2
	ZERO(8)
	BEGIN
	LOAD(0, 32(R1))
	LOAD(4, 32(R2))
	FOUR(SUB_D, 0, 0, 4)
	FOUR(MUL_ADD_D, 8, 0, 0)
	REPEAT
	TOTAL
	FMOVD F8, ret+48(FP)
	RET

#define LOAD_GAP LOAD(0, 32(R1)); VLD1.P 64(R2), RUN4; FOUR(SUB_D, 0, 0, 4)
TEXT ·squaredDistanceToNEON(SB), NOSPLIT, $0-56
	MOVD  a_base+0(FP), R1
	MOVD  a_len+8(FP), R3
	MOVD  point_base+24(FP), R2
	ZERO(8)
	BEGIN
	LOAD_GAP
	FOUR(MUL_ADD_D, 8, 0, 0)
	REPEAT
	TOTAL
	FMOVD F8, ret+48(FP)
	RET

TEXT ·pullNEON(SB), NOSPLIT, $0-80
	MOVD   sum_base+0(FP), R0
	MOVD   a_base+24(FP), R1
	MOVD   a_len+32(FP), R3
	MOVD   point_base+48(FP), R2
	FMOVD  weight+72(FP), F16
	VDUP   V16.D[0], V16.D2
	BEGIN
	LOAD_GAP
	VLD1   (R0), RUN8
	FOUR_BY(MUL_ADD_D, 8, 0, 16)
	VST1.P RUN8, 64(R0)
	REPEAT
	RET

// The sums stay in registers while it goes down the vectors. R4 is the offset in bytes.
TEXT ·addWeightedNEON(SB), NOSPLIT, $0-80
	MOVD sum_base+0(FP), R0
	MOVD sum_len+8(FP), R3
	MOVD offset+48(FP), R4
	LSL  $2, R4
	BEGIN
	VLD1 (R0), RUN8
	MOVD vectors_base+24(FP), R2
	MOVD vectors_len+32(FP), R5
	MOVD weights_base+56(FP), R6

vector:
	MOVD.P  24(R2), R1
	ADD     R4, R1
	PRFM    512(R1), PLDL1KEEP
	VLD1R.P 8(R6), [V16.D2]
	LOAD(0, 32(R1))
	FOUR_BY(MUL_ADD_D, 8, 0, 16)
	SUB     $1, R5
	CBNZ    R5, vector
	VST1.P  RUN8, 64(R0)
	ADD     $32, R4
	REPEAT
	RET

TEXT ·packNEON(SB), NOSPLIT, $0-40
	MOVD   dst+0(FP), R0
	MOVD   src_base+8(FP), R1
	MOVD   src_len+16(FP), R3
	ZERO(8)
	BEGIN
	LOAD(0, 32(R1))
	VST1.P [V30.S4, V31.S4], 32(R0)
	FOUR(MUL_ADD_D, 8, 0, 0)
	REPEAT
	TOTAL
	FMOVD  F8, square+32(FP)
	RET

// Eight sums share six loads: V8..V11 belong to the first of two other strips, V12..V15 to the second.
#define STRIP (4*const_StripWidth)
#define CROSS_STEP(sums, other) FOUR_BY(SUB_S, 4, 0, other); FOUR(MUL_ADD_S, sums, 4, 4)
#define ADD_UP(d, n) ADD_PAIRS_S(n, n, n+1); ADD_PAIRS_S(n+2, n+2, n+3); ADD_PAIRS_S(d, n, n+2)
TEXT ·crossDistancesNEON(SB), NOSPLIT, $0-96
	MOVD dst_base+0(FP), R0
	MOVD dst_len+8(FP), R4
	MOVD others_base+32(FP), R5

pair:
	MOVD four+24(FP), R1
	MOVD R5, R2
	MOVD width+56(FP), R3
	ZERO(8)
	ZERO(12)

values:
	FMOVQ   STRIP(R1), F1
	FMOVQ   (2*STRIP)(R1), F2
	FMOVQ   (3*STRIP)(R1), F3
	FMOVQ.P 16(R1), F0
	FMOVQ   STRIP(R2), F17
	FMOVQ.P 16(R2), F16
	CROSS_STEP(8, 16)
	CROSS_STEP(12, 17)
	SUB     $4, R3
	CBNZ    R3, values

	ADD_UP(0, 8)
	ADD_UP(1, 12)
	VST1.P [V0.S4, V1.S4], 32(R0)
	ADD    $(2*STRIP), R5
	SUB    $2, R4
	CBNZ   R4, pair
	RET

// x − x is NaN unless x is finite, and V8 collects those bits.
#define GATHER_HALF VLD1.P 64(R2), RUN0; VST1.P RUN0, 64(R0); FOUR(SUB_S, 0, 0, 0); FOUR(OR, 8, 8, 0)
TEXT ·gatherNEON(SB), NOSPLIT, $0-57
	MOVD tile_base+0(FP), R0
	MOVD vectors_base+24(FP), R1
	MOVD vectors_len+32(FP), R3
	MOVD offset+48(FP), R4
	ZERO(8)

row:
	MOVD.P 24(R1), R2
	ADD    R4<<2, R2
	PRFM   512(R2), PLDL2KEEP
	PRFM   576(R2), PLDL2KEEP
	GATHER_HALF
	GATHER_HALF
	SUB    $1, R3
	CBNZ   R3, row

	OR(8, 8, 9); OR(10, 10, 11); OR(8, 8, 10)
	VMOV V8.D[0], R0
	VMOV V8.D[1], R1
	ORR  R1, R0
	CMP  $0, R0
	CSET EQ, R0
	MOVB R0, finite+56(FP)
	RET

#define EXCHANGE_HALF \
	VLD1   (R4), RUN0    \
	VLD1   (R5), RUN4    \
	FOUR(MIN_S, 8, 0, 4) \
	FOUR(MAX_S, 4, 0, 4) \
	VST1.P RUN8, 64(R4)  \
	VST1.P RUN4, 64(R5)

TEXT ·exchangeNEON(SB), NOSPLIT, $0-48
	MOVD tile_base+0(FP), R0
	MOVD pairs_base+24(FP), R1
	MOVD pairs_len+32(FP), R3
	CBZ  R3, done

pair:
	LDPW.P 8(R1), (R4, R5)
	ADD    R0, R4
	ADD    R0, R5
	EXCHANGE_HALF
	EXCHANGE_HALF
	SUB    $1, R3
	CBNZ   R3, pair

done:
	RET

// The mean and the mix take eight lanes at a time, starting at lane R6, and step down the rows by R7.
#define FIRST_LANES MOVD $0, R6; MOVD $const_rowBytes, R7
#define NEXT_LANES ADD $8, R6; CMP $const_Lanes, R6; BLT lanes

TEXT ·meanNEON(SB), NOSPLIT, $0-32
	MOVD   dst+0(FP), R0
	MOVD   tile_len+16(FP), R4
	SCVTFD R4, F16
	VDUP   V16.D[0], V16.D2
	FIRST_LANES

lanes:
	MOVD tile_base+8(FP), R1
	ADD  R6<<2, R1
	MOVD R4, R3
	ZERO(8)

row:
	LOAD(0, (R1)(R7))
	FOUR(ADD_D, 8, 8, 0)
	SUB    $1, R3
	CBNZ   R3, row
	FOUR_BY(DIV_D, 8, 8, 16)
	VST1.P RUN8, 64(R0)
	NEXT_LANES
	RET

// LIST applies op to the four sums and each row of the list at R2, and moves R2 past that list.
#define LIST(op, sums, row, done) \
	MOVHU.P 2(R2), R3       \
	CBZ     R3, done        \
row:                        \
	MOVHU.P 2(R2), R5       \
	ADD     R5<<8, R1, R5   \
	VLD1    (R5), RUN0      \
	FOUR(op, sums, sums, 0) \
	SUB     $1, R3          \
	CBNZ    R3, row         \
done:

TEXT ·mixNEON(SB), NOSPLIT, $0-80
	FMOVD scale+72(FP), F16
	VDUP  V16.D[0], V16.D2
	FIRST_LANES

lanes:
	MOVD dst_base+0(FP), R0
	ADD  R6<<2, R0
	MOVD dst_len+8(FP), R4
	MOVD src_base+24(FP), R1
	ADD  R6<<3, R1
	MOVD lists_base+48(FP), R2
	ZERO(12)
	LIST(ADD_D, 12, base, based)

output:
	FOUR(OR, 8, 12, 12)
	LIST(ADD_D, 8, add, added)
	LIST(SUB_D, 8, subtract, subtracted)
	FOUR_BY(MUL_D, 8, 8, 16)
	STORE(8, (R0)(R7))
	SUB  $1, R4
	CBNZ R4, output
	NEXT_LANES
	RET

TEXT ·prefetchNEON(SB), NOSPLIT, $0-32
	MOVD ahead_Vectors_base+0(FP), R1
	MOVD ahead_Vectors_len+8(FP), R3
	MOVD ahead_Offset+24(FP), R4

vector:
	MOVD.P 24(R1), R2
	ADD    R4<<2, R2
	PRFM   (R2), PLDL2KEEP
	PRFM   64(R2), PLDL2KEEP
	SUB    $1, R3
	CBNZ   R3, vector
	RET
