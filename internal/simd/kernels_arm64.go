package simd

// supported returns the kernels that this CPU runs, fastest first. Every arm64 has NEON.
func supported() []kernels { return []kernels{neon, plain} }

var neon = kernels{
	"NEON", widenNEON, narrowNEON, scaleNEON, dotNEON, squaredDistanceNEON, squaredDistanceToNEON, pullNEON,
	addWeightedNEON, packNEON, crossDistancesNEON, gatherNEON, exchangeNEON, meanNEON, mixNEON, prefetchNEON,
}

func widenNEON(dst []float64, src []float32)
func narrowNEON(dst []float32, src []float64)
func scaleNEON(dst, src []float32, by float64)
func dotNEON(a, b []float32) float64
func squaredDistanceNEON(a, b []float32) float64
func squaredDistanceToNEON(a []float32, point []float64) float64
func pullNEON(sum []float64, a []float32, point []float64, weight float64)
func addWeightedNEON(sum []float64, vectors [][]float32, offset int, weights []float64)
func packNEON(dst *Strip, src []float32) (square float64)
func crossDistancesNEON(dst [][4]float32, four *[4]Strip, others []Strip, width int, ahead Ahead)
func gatherNEON(tile []Row, vectors [][]float32, offset int) (finite bool)
func exchangeNEON(tile []Row, pairs [][2]uint32)
func meanNEON(dst *WideRow, tile []Row)
func mixNEON(dst []Row, src []WideRow, lists []uint16, scale float64)
func prefetchNEON(ahead Ahead)
