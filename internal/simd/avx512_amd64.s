// The kernels of avx_amd64.h on 512-bit registers.

#define W 64
#define H0 Y0
#define OR VPORD
#define NARROW_PD VCVTPD2PS
#define FOLD(add, v, y) VEXTRACTF64X4 $1, v, Y14; add Y14, y, y
#define ACROSS_ROW(step) step(0); step(64)

#define V0 Z0
#define V1 Z1
#define V2 Z2
#define V3 Z3
#define V4 Z4
#define V5 Z5
#define V6 Z6
#define V7 Z7
#define V8 Z8
#define V9 Z9
#define V10 Z10
#define V11 Z11
#define V12 Z12

#define WIDEN ·widenAVX512
#define NARROW ·narrowAVX512
#define SCALE ·scaleAVX512
#define DOT ·dotAVX512
#define SQUARED_DISTANCE ·squaredDistanceAVX512
#define SQUARED_DISTANCE_TO ·squaredDistanceToAVX512
#define PULL ·pullAVX512
#define ADD_WEIGHTED ·addWeightedAVX512
#define PACK ·packAVX512
#define CROSS_DISTANCES ·crossDistancesAVX512
#define GATHER ·gatherAVX512
#define EXCHANGE ·exchangeAVX512
#define MEAN ·meanAVX512
#define MIX ·mixAVX512
#define PREFETCH ·prefetchAVX512

#include "avx_amd64.h"
