package simd

// kernels is one instruction set's version of every loop. The assembly checks no bounds, and takes
// only vectors whose length is a multiple of Lanes; the exported functions see to both.
type kernels struct {
	name              string
	widen             func(dst []float64, src []float32)
	narrow            func(dst []float32, src []float64)
	scale             func(dst, src []float32, by float64)
	dot               func(a, b []float32) float64
	squaredDistance   func(a, b []float32) float64
	squaredDistanceTo func(a []float32, point []float64) float64
	pull              func(sum []float64, a []float32, point []float64, weight float64)
	addWeighted       func(sum []float64, vectors [][]float32, offset int, weights []float64)
	pack              func(dst *Strip, src []float32) (square float64)
	crossDistances    func(dst [][4]float32, four *[4]Strip, others []Strip, width int, ahead Ahead)
	gather            func(tile []Row, vectors [][]float32, offset int) (finite bool)
	exchange          func(tile []Row, pairs [][2]uint32)
	mean              func(dst *WideRow, tile []Row)
	mix               func(dst []Row, src []WideRow, lists []uint16, scale float64)
	prefetch          func(ahead Ahead) // one Row of each vector
}

// Ahead names what will be read next: the coordinates of at least one vector from Offset on, which may
// be past their end. A kernel with much to compute fetches them meanwhile. It never changes a result.
type Ahead struct {
	Vectors [][]float32
	Offset  int
}

var plain = kernels{
	"Go", widenGo, narrowGo, scaleGo, dotGo, squaredDistanceGo, squaredDistanceToGo, pullGo,
	addWeightedGo, packGo, crossDistancesGo, gatherGo, exchangeGo, meanGo, mixGo, func(Ahead) {},
}

// best is the fastest set that this CPU runs.
var best = supported()[0]

func widenGo(dst []float64, src []float32) {
	for i, x := range src {
		dst[i] = float64(x)
	}
}

func narrowGo(dst []float32, src []float64) {
	for i, x := range src {
		dst[i] = float32(x)
	}
}

func scaleGo(dst, src []float32, by float64) {
	for i, x := range src {
		dst[i] = float32(float64(x) * by)
	}
}

func dotGo(a, b []float32) (sum float64) {
	for i, x := range a {
		sum += float64(x) * float64(b[i])
	}
	return sum
}

func squaredDistanceGo(a, b []float32) (sum float64) {
	for i, x := range a {
		gap := float64(x) - float64(b[i])
		sum += gap * gap
	}
	return sum
}

func squaredDistanceToGo(a []float32, point []float64) (sum float64) {
	for i, x := range a {
		gap := float64(x) - point[i]
		sum += gap * gap
	}
	return sum
}

func pullGo(sum []float64, a []float32, point []float64, weight float64) {
	for i, x := range a {
		sum[i] += weight * (float64(x) - point[i])
	}
}

// addWeightedGo adds each vector's coordinates from offset on, times its weight, to sum. There is at least one vector.
func addWeightedGo(sum []float64, vectors [][]float32, offset int, weights []float64) {
	for i, vector := range vectors {
		for j, x := range vector[offset:][:len(sum)] {
			sum[j] += weights[i] * float64(x)
		}
	}
}

// packGo copies src, and returns its squared length.
func packGo(dst *Strip, src []float32) (square float64) {
	copy(dst[:], src)
	return dotGo(src, src)
}

// crossDistancesGo sets dst[j][i] to the squared distance from others[j] to four[i], over their first
// width values. The assembly takes others in twos, and sums in float32, which may overflow or underflow.
func crossDistancesGo(dst [][4]float32, four *[4]Strip, others []Strip, width int, _ Ahead) {
	for j := range dst {
		for i := range four {
			dst[j][i] = float32(squaredDistanceGo(four[i][:width], others[j][:width]))
		}
	}
}

func gatherGo(tile []Row, vectors [][]float32, offset int) (finite bool) {
	finite = true
	for i, vector := range vectors {
		copied := copy(tile[i][:], vector[offset:])
		clear(tile[i][copied:])
		finite = finite && firstNonFiniteGo(tile[i][:copied]) < 0
	}
	return finite
}

func firstNonFiniteGo(v []float32) int {
	for i, x := range v {
		if x*0 != 0 {
			return i
		}
	}
	return -1
}

// exchangeGo puts the smaller value of each lane in a pair's first row, and the larger in its second.
// Pairs name rows by their offset in bytes.
func exchangeGo(tile []Row, pairs [][2]uint32) {
	for _, pair := range pairs {
		low, high := &tile[pair[0]/rowBytes], &tile[pair[1]/rowBytes]
		for lane := range low {
			if low[lane] > high[lane] {
				low[lane], high[lane] = high[lane], low[lane]
			}
		}
	}
}

func meanGo(dst *WideRow, tile []Row) {
	for lane := range dst {
		var sum float64
		for i := range tile {
			sum += float64(tile[i][lane])
		}
		dst[lane] = sum / float64(len(tile))
	}
}

// mixGo reads lists, each a count and that many rows of src. The first is summed into a base. Each
// row of dst takes two more, the rows to add to the base and those to subtract, and is then scaled.
func mixGo(dst []Row, src []WideRow, lists []uint16, scale float64) {
	addNextList := func(sum *WideRow, sign float64) {
		end := 1 + int(lists[0])
		for _, row := range lists[1:end] {
			for lane, x := range &src[row] {
				sum[lane] += sign * x
			}
		}
		lists = lists[end:]
	}
	var base WideRow
	addNextList(&base, 1)
	for i := range dst {
		sum := base
		addNextList(&sum, 1)
		addNextList(&sum, -1)
		for lane, x := range &sum {
			dst[i][lane] = float32(x * scale)
		}
	}
}
