// The x86 kernels, written once for both register widths; kernels.go defines what each computes.
// The including file names them, and supplies:
//
//	V0..V12, W       the vector registers, and their width in bytes
//	H0               the lower half of V0
//	OR, NARROW_PD    the two instructions whose names depend on the width
//	FOLD(add, v, y)  adds up the 256-bit parts of v in y, its lowest
//	ACROSS_ROW(step) step(offset) for each register's worth of a Row

#include "textflag.h"
#include "go_asm.h"

#define STRIP (4*const_StripWidth)

// Most loops take four registers of float64 a turn, with AX counting values up to CX.
#define FOUR(step) step(0, V4); step(1, V5); step(2, V6); step(3, V7)
#define F32(i, base) (i*W/2)(base)(AX*4)
#define F64(i, base) (i*W)(base)(AX*8)
#define ZERO_FOUR VXORPS X4, X4, X4; VXORPS X5, X5, X5; VXORPS X6, X6, X6; VXORPS X7, X7, X7

#define EACH(step) \
	XORQ AX, AX      \
	JMP  test        \
loop:                \
	FOUR(step)       \
	ADDQ $(W/2), AX  \
test:                \
	CMPQ AX, CX      \
	JLT  loop

// SUM runs EACH(step) on four zeroed sums, and leaves their total in X4.
#define SUM(step) \
	ZERO_FOUR               \
	EACH(step)              \
	VADDPD       V5, V4, V4 \
	VADDPD       V7, V6, V6 \
	VADDPD       V6, V4, V4 \
	FOLD(VADDPD, V4, Y4)    \
	VEXTRACTF128 $1, Y4, X5 \
	VADDPD       X5, X4, X4 \
	VHADDPD      X4, X4, X4

#define WIDEN_STEP(i, v) VCVTPS2PD F32(i, SI), v; VMOVUPD v, F64(i, DI)
TEXT WIDEN(SB), NOSPLIT, $0-48
	MOVQ dst_base+0(FP), DI
	MOVQ src_base+24(FP), SI
	MOVQ src_len+32(FP), CX
	EACH(WIDEN_STEP)
	VZEROUPPER
	RET

#define NARROW_STEP(i, v) NARROW_PD F64(i, SI), H0; VMOVUPS H0, F32(i, DI)
TEXT NARROW(SB), NOSPLIT, $0-48
	MOVQ dst_base+0(FP), DI
	MOVQ src_base+24(FP), SI
	MOVQ src_len+32(FP), CX
	EACH(NARROW_STEP)
	VZEROUPPER
	RET

#define STORE_SCALED(i, v) VMULPD V1, v, v; NARROW_PD v, H0; VMOVUPS H0, F32(i, DI)
#define SCALE_STEP(i, v) VCVTPS2PD F32(i, SI), v; STORE_SCALED(i, v)
TEXT SCALE(SB), NOSPLIT, $0-56
	MOVQ         dst_base+0(FP), DI
	MOVQ         src_base+24(FP), SI
	MOVQ         src_len+32(FP), CX
	VBROADCASTSD by+48(FP), V1
	EACH(SCALE_STEP)
	VZEROUPPER
	RET

#define LOAD_BOTH(i) VCVTPS2PD F32(i, SI), V0; VCVTPS2PD F32(i, DX), V1
#define DOT_STEP(i, v) LOAD_BOTH(i); VFMADD231PD V0, V1, v
TEXT DOT(SB), NOSPLIT, $0-56
	MOVQ   a_base+0(FP), SI
	MOVQ   a_len+8(FP), CX
	MOVQ   b_base+24(FP), DX
	SUM(DOT_STEP)
	VMOVSD X4, ret+48(FP)
	VZEROUPPER
	RET

#define DISTANCE_STEP(i, v) LOAD_BOTH(i); VSUBPD V1, V0, V0; VFMADD231PD V0, V0, v
TEXT SQUARED_DISTANCE(SB), NOSPLIT, $0-56
	MOVQ   a_base+0(FP), SI
	MOVQ   a_len+8(FP), CX
	MOVQ   b_base+24(FP), DX
	SUM(DISTANCE_STEP)
	VMOVSD X4, ret+48(FP)
	VZEROUPPER
	RET

// The next two kernels see a block of each vector in turn, so they fetch the next block of this one.
#define LOAD_GAP(i) PREFETCHT0 (4096+i*W/2)(SI)(AX*4); VCVTPS2PD F32(i, SI), V0; VSUBPD F64(i, DX), V0, V0
#define DISTANCE_TO_STEP(i, v) LOAD_GAP(i); VFMADD231PD V0, V0, v
TEXT SQUARED_DISTANCE_TO(SB), NOSPLIT, $0-56
	MOVQ   a_base+0(FP), SI
	MOVQ   a_len+8(FP), CX
	MOVQ   point_base+24(FP), DX
	SUM(DISTANCE_TO_STEP)
	VMOVSD X4, ret+48(FP)
	VZEROUPPER
	RET

#define PULL_STEP(i, v) LOAD_GAP(i); VFMADD213PD F64(i, DI), V1, V0; VMOVUPD V0, F64(i, DI)
TEXT PULL(SB), NOSPLIT, $0-80
	MOVQ         sum_base+0(FP), DI
	MOVQ         a_base+24(FP), SI
	MOVQ         a_len+32(FP), CX
	MOVQ         point_base+48(FP), DX
	VBROADCASTSD weight+72(FP), V1
	EACH(PULL_STEP)
	VZEROUPPER
	RET

// The sums stay in registers while it goes down the vectors, each of which is fetched some way ahead.
#define LOAD_SUM(i, v) VMOVUPD F64(i, DI), v
#define STORE_SUM(i, v) VMOVUPD v, F64(i, DI)
#define WEIGHTED_STEP(i, v) VCVTPS2PD F32(i, SI), V0; VFMADD231PD V0, V1, v
TEXT ADD_WEIGHTED(SB), NOSPLIT, $0-80
	MOVQ sum_base+0(FP), DI
	MOVQ sum_len+8(FP), CX
	MOVQ vectors_len+32(FP), R10
	MOVQ offset+48(FP), R11
	MOVQ weights_base+56(FP), DX
	XORQ AX, AX
	JMP  test

values:
	FOUR(LOAD_SUM)
	MOVQ vectors_base+24(FP), R8
	XORQ BX, BX

vector:
	MOVQ         (R8), SI
	LEAQ         (SI)(R11*4), SI
	VBROADCASTSD (DX)(BX*8), V1
	PREFETCHT0   1024(SI)(AX*4)
	PREFETCHT0   1088(SI)(AX*4)
	FOUR(WEIGHTED_STEP)
	ADDQ         $24, R8
	INCQ         BX
	CMPQ         BX, R10
	JLT          vector
	FOUR(STORE_SUM)
	ADDQ         $(W/2), AX

test:
	CMPQ AX, CX
	JLT  values
	VZEROUPPER
	RET

// It fetches the vector's next strip meanwhile.
#define COPY(i) PREFETCHT1 (STRIP+i*W/2)(SI)(AX*4); VMOVUPS F32(i, SI), H0; VMOVUPS H0, F32(i, DI)
#define PACK_STEP(i, v) COPY(i); VCVTPS2PD H0, V0; VFMADD231PD V0, V0, v
TEXT PACK(SB), NOSPLIT, $0-40
	MOVQ   dst+0(FP), DI
	MOVQ   src_base+8(FP), SI
	MOVQ   src_len+16(FP), CX
	SUM(PACK_STEP)
	VMOVSD X4, square+32(FP)
	VZEROUPPER
	RET

// Eight sums share six loads: V0..V3 belong to the first of two other strips, V4..V7 to the second.
#define CROSS_STEP(i, first, second) \
	VMOVUPS     (i*STRIP)(SI)(AX*4), V10 \
	VSUBPS      V8, V10, V11             \
	VSUBPS      V9, V10, V12             \
	VFMADD231PS V11, V11, first          \
	VFMADD231PS V12, V12, second

// ADD_UP leaves in each half of ya the four totals of that half of a, b, c and d.
#define ADD_UP(a, b, c, d, ya, yb, yc, yd) \
	FOLD(VADDPS, a, ya); FOLD(VADDPS, b, yb); FOLD(VADDPS, c, yc); FOLD(VADDPS, d, yd) \
	VHADDPS yb, ya, ya; VHADDPS yd, yc, yc; VHADDPS yc, ya, ya

TEXT CROSS_DISTANCES(SB), NOSPLIT, $0-96
	MOVQ dst_base+0(FP), DI
	MOVQ dst_len+8(FP), BX
	MOVQ four+24(FP), SI
	MOVQ others_base+32(FP), DX
	MOVQ width+56(FP), CX
	MOVQ ahead_Vectors_base+64(FP), R8
	MOVQ ahead_Vectors_len+72(FP), R10
	MOVQ ahead_Offset+88(FP), R11

pair:
	// Each of the first pairs fetches a strip of one vector ahead, at R9.
	DECQ R10
	JLT  begin
	MOVQ (R8), R9
	LEAQ (R9)(R11*4), R9
	ADDQ $24, R8

begin:
	VXORPS X0, X0, X0; VXORPS X1, X1, X1; VXORPS X2, X2, X2; VXORPS X3, X3, X3
	ZERO_FOUR
	XORQ   AX, AX

values:
	PREFETCHT1 (R9)(AX*4)
	VMOVUPS    (DX)(AX*4), V8
	VMOVUPS    STRIP(DX)(AX*4), V9
	CROSS_STEP(0, V0, V4)
	CROSS_STEP(1, V1, V5)
	CROSS_STEP(2, V2, V6)
	CROSS_STEP(3, V3, V7)
	ADDQ    $(W/4), AX
	CMPQ    AX, CX
	JLT     values

	ADD_UP(V0, V1, V2, V3, Y0, Y1, Y2, Y3)
	ADD_UP(V4, V5, V6, V7, Y4, Y5, Y6, Y7)
	VPERM2F128 $0x20, Y4, Y0, Y1
	VPERM2F128 $0x31, Y4, Y0, Y2
	VADDPS     Y2, Y1, Y1
	VMOVUPS    Y1, (DI)
	ADDQ       $32, DI
	ADDQ       $(2*STRIP), DX
	SUBQ       $2, BX
	JNZ        pair
	VZEROUPPER
	RET

// x − x is NaN unless x is finite, and V4 collects those bits. The CPU cannot follow as many
// streams as there are vectors, so the rows of a later tile are fetched by hand.
#define GATHER_STEP(at) VMOVUPS at(DX)(AX*4), V0; VMOVUPS V0, at(DI); VSUBPS V0, V0, V0; OR V0, V4, V4
TEXT GATHER(SB), NOSPLIT, $0-57
	MOVQ   tile_base+0(FP), DI
	MOVQ   vectors_base+24(FP), SI
	MOVQ   vectors_len+32(FP), CX
	MOVQ   offset+48(FP), AX
	VXORPS X4, X4, X4

row:
	MOVQ       (SI), DX
	PREFETCHT1 512(DX)(AX*4)
	PREFETCHT1 576(DX)(AX*4)
	ACROSS_ROW(GATHER_STEP)
	ADDQ       $24, SI
	ADDQ       $const_rowBytes, DI
	DECQ       CX
	JNZ        row

	FOLD(VORPS, V4, Y4)
	VPTEST Y4, Y4
	SETEQ  finite+56(FP)
	VZEROUPPER
	RET

#define EXCHANGE_STEP(at) \
	VMOVUPS at(DI)(AX*1), V0 \
	VMOVUPS at(DI)(BX*1), V1 \
	VMINPS  V1, V0, V2       \
	VMAXPS  V0, V1, V3       \
	VMOVUPS V2, at(DI)(AX*1) \
	VMOVUPS V3, at(DI)(BX*1)

TEXT EXCHANGE(SB), NOSPLIT, $0-48
	MOVQ tile_base+0(FP), DI
	MOVQ pairs_base+24(FP), SI
	MOVQ pairs_len+32(FP), CX
	JMP  test

pair:
	MOVL (SI), AX
	MOVL 4(SI), BX
	ACROSS_ROW(EXCHANGE_STEP)
	ADDQ $8, SI

test:
	DECQ CX
	JGE  pair
	VZEROUPPER
	RET

// MEAN and MIX take as many lanes at a time as fill four registers, starting at lane AX.
#define NEXT_LANES ADDQ $(W/2), AX; CMPQ AX, $const_Lanes; JLT lanes

#define MEAN_STEP(i, v) VCVTPS2PD F32(i, SI), V0; VADDPD V0, v, v
#define STORE_QUOTIENT(i, v) VDIVPD V1, v, v; VMOVUPD v, F64(i, DI)
TEXT MEAN(SB), NOSPLIT, $0-32
	MOVQ         dst+0(FP), DI
	VXORPS       X1, X1, X1
	VCVTSI2SDQ   tile_len+16(FP), X1, X1
	VBROADCASTSD X1, V1
	XORQ         AX, AX

lanes:
	MOVQ tile_base+8(FP), SI
	MOVQ tile_len+16(FP), CX
	ZERO_FOUR

row:
	FOUR(MEAN_STEP)
	ADDQ $const_rowBytes, SI
	DECQ CX
	JNZ  row
	FOUR(STORE_QUOTIENT)
	NEXT_LANES
	VZEROUPPER
	RET

// LIST runs FOUR(step) with DX at the offset of each row of the list at SI, and moves SI past that list.
#define LIST(step, row, done) \
	MOVWQZX (SI), CX  \
	ADDQ    $2, SI    \
	TESTQ   CX, CX    \
	JZ      done      \
	PCALIGN $64       \
row:                  \
	MOVWQZX (SI), DX  \
	SHLQ    $8, DX    \
	FOUR(step)        \
	ADDQ    $2, SI    \
	DECQ    CX        \
	JNZ     row       \
done:

#define ADD_STEP(i, v) VADDPD (i*W)(R8)(DX*1), v, v
#define SUBTRACT_STEP(i, v) VSUBPD (i*W)(R8)(DX*1), v, v
TEXT MIX(SB), NOSPLIT, $0-80
	VBROADCASTSD scale+72(FP), V1
	XORQ         AX, AX

lanes:
	MOVQ    dst_base+0(FP), DI
	MOVQ    dst_len+8(FP), BX
	MOVQ    src_base+24(FP), R8
	LEAQ    (R8)(AX*8), R8
	MOVQ    lists_base+48(FP), SI
	ZERO_FOUR
	LIST(ADD_STEP, base, based)
	VMOVAPD V4, V8; VMOVAPD V5, V9; VMOVAPD V6, V10; VMOVAPD V7, V11

output:
	VMOVAPD V8, V4; VMOVAPD V9, V5; VMOVAPD V10, V6; VMOVAPD V11, V7
	LIST(ADD_STEP, add, added)
	LIST(SUBTRACT_STEP, subtract, subtracted)
	FOUR(STORE_SCALED)
	ADDQ    $const_rowBytes, DI
	DECQ    BX
	JNZ     output
	NEXT_LANES
	VZEROUPPER
	RET

TEXT PREFETCH(SB), NOSPLIT, $0-32
	MOVQ ahead_Vectors_base+0(FP), SI
	MOVQ ahead_Vectors_len+8(FP), CX
	MOVQ ahead_Offset+24(FP), AX

vector:
	MOVQ       (SI), DX
	PREFETCHT1 (DX)(AX*4)
	PREFETCHT1 64(DX)(AX*4)
	ADDQ       $24, SI
	DECQ       CX
	JNZ        vector
	RET
