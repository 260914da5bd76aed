package simd

import "github.com/tphakala/simd/cpu"

// supported returns the kernels that this CPU runs, fastest first.
func supported() []kernels {
	switch {
	case !cpu.HasAVX2() || !cpu.HasFMA():
		return []kernels{plain}
	case !cpu.HasAVX512VL():
		return []kernels{avx2, plain}
	}
	return []kernels{avx512, avx2, plain}
}

var avx2 = kernels{
	"AVX2", widenAVX2, narrowAVX2, scaleAVX2, dotAVX2, squaredDistanceAVX2, squaredDistanceToAVX2, pullAVX2,
	addWeightedAVX2, packAVX2, crossDistancesAVX2, gatherAVX2, exchangeAVX2, meanAVX2, mixAVX2, prefetchAVX2,
}

var avx512 = kernels{
	"AVX-512", widenAVX512, narrowAVX512, scaleAVX512, dotAVX512, squaredDistanceAVX512, squaredDistanceToAVX512, pullAVX512,
	addWeightedAVX512, packAVX512, crossDistancesAVX512, gatherAVX512, exchangeAVX512, meanAVX512, mixAVX512, prefetchAVX512,
}

func widenAVX2(dst []float64, src []float32)
func narrowAVX2(dst []float32, src []float64)
func scaleAVX2(dst, src []float32, by float64)
func dotAVX2(a, b []float32) float64
func squaredDistanceAVX2(a, b []float32) float64
func squaredDistanceToAVX2(a []float32, point []float64) float64
func pullAVX2(sum []float64, a []float32, point []float64, weight float64)
func addWeightedAVX2(sum []float64, vectors [][]float32, offset int, weights []float64)
func packAVX2(dst *Strip, src []float32) (square float64)
func crossDistancesAVX2(dst [][4]float32, four *[4]Strip, others []Strip, width int, ahead Ahead)
func gatherAVX2(tile []Row, vectors [][]float32, offset int) (finite bool)
func exchangeAVX2(tile []Row, pairs [][2]uint32)
func meanAVX2(dst *WideRow, tile []Row)
func mixAVX2(dst []Row, src []WideRow, lists []uint16, scale float64)
func prefetchAVX2(ahead Ahead)

func widenAVX512(dst []float64, src []float32)
func narrowAVX512(dst []float32, src []float64)
func scaleAVX512(dst, src []float32, by float64)
func dotAVX512(a, b []float32) float64
func squaredDistanceAVX512(a, b []float32) float64
func squaredDistanceToAVX512(a []float32, point []float64) float64
func pullAVX512(sum []float64, a []float32, point []float64, weight float64)
func addWeightedAVX512(sum []float64, vectors [][]float32, offset int, weights []float64)
func packAVX512(dst *Strip, src []float32) (square float64)
func crossDistancesAVX512(dst [][4]float32, four *[4]Strip, others []Strip, width int, ahead Ahead)
func gatherAVX512(tile []Row, vectors [][]float32, offset int) (finite bool)
func exchangeAVX512(tile []Row, pairs [][2]uint32)
func meanAVX512(dst *WideRow, tile []Row)
func mixAVX512(dst []Row, src []WideRow, lists []uint16, scale float64)
func prefetchAVX512(ahead Ahead)
