package aggregate

// weightedMean is the sum of the rows, each times its weight.
type weightedMean struct {
	walker  *walker
	weights []float64
}

func (w *weightedMean) weigh(weights []float64) { w.weights = weights }

func (w *weightedMean) combine(dst []float64, rows [][]float32, _ []float32) error {
	return w.walker.blend(dst, rows, w.weights)
}
