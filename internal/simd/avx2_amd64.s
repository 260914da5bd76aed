// The kernels of avx_amd64.h on 256-bit registers.

#define W 32
#define H0 X0
#define OR VORPS
#define NARROW_PD VCVTPD2PSY
#define FOLD(add, v, y)
#define ACROSS_ROW(step) step(0); step(32); step(64); step(96)

#define V0 Y0
#define V1 Y1
#define V2 Y2
#define V3 Y3
#define V4 Y4
#define V5 Y5
#define V6 Y6
#define V7 Y7
#define V8 Y8
#define V9 Y9
#define V10 Y10
#define V11 Y11
#define V12 Y12

#define WIDEN ·widenAVX2
#define NARROW ·narrowAVX2
#define SCALE ·scaleAVX2
#define DOT ·dotAVX2
#define SQUARED_DISTANCE ·squaredDistanceAVX2
#define SQUARED_DISTANCE_TO ·squaredDistanceToAVX2
#define PULL ·pullAVX2
#define ADD_WEIGHTED ·addWeightedAVX2
#define PACK ·packAVX2
#define CROSS_DISTANCES ·crossDistancesAVX2
#define GATHER ·gatherAVX2
#define EXCHANGE ·exchangeAVX2
#define MEAN ·meanAVX2
#define MIX ·mixAVX2
#define PREFETCH ·prefetchAVX2

#include "avx_amd64.h"
