package aggregate

// mostSteps bounds the two searches here. Gradients of many values need a handful.
const mostSteps = 200

// geometricMedian finds the point with the least total distance to the rows, by the smoothed
// Weiszfeld iteration (Pillutla et al. 2022) from the coordinate median.
type geometricMedian struct {
	median *trimmedMean
	walker *walker
	ranOut bool
}

const (
	// smoothing is the share of the median distance within which a row pulls no harder.
	smoothing = 1e-6
	// balance is the mean of the rows' unit pulls at which the search ends. Unlike a test of the
	// step's length, it has no scale, and is not fooled by the tiny steps that lead away from a row.
	balance = 1e-6
)

func newGeometricMedian(b *builder) *geometricMedian {
	return &geometricMedian{median: newTrimmedMean(b, allButTheMiddle, false), walker: newWalker(b)}
}

func (g *geometricMedian) combine(dst []float64, rows [][]float32, _ []float32) error {
	g.ranOut = false
	if err := g.median.combine(dst, rows, nil); err != nil {
		return err
	}
	w := g.walker
	if err := w.start(dst, rows); err != nil {
		return err
	}
	floor := smoothing * w.medianDistance()
	if floor == 0 {
		return nil // most rows are at this very point
	}
	clear(w.weights)
	for range mostSteps {
		pull, changed := g.reweigh(floor)
		if !changed {
			return nil // float64 resolves no finer step
		}
		if err := w.step(move | measure); err != nil || w.stride*pull <= balance*float64(len(rows)) {
			return err
		}
	}
	g.ranOut = true
	return nil
}

// reweigh weighs each row by its inverse distance, as a share of their total, which it returns.
func (g *geometricMedian) reweigh(floor float64) (total float64, changed bool) {
	w := g.walker
	for _, distance := range w.distances {
		total += 1 / max(floor, distance)
	}
	for i, distance := range w.distances {
		weight := 1 / max(floor, distance) / total
		changed = changed || weight != w.weights[i]
		w.weights[i] = weight
	}
	return total, changed
}

// centredClipping moves the last round's result by the mean of the ways to the rows, each clipped to
// a radius (Karimireddy et al. 2021).
//
// The radius is the median distance to the rows, which a minority cannot push past the farthest honest
// one. Steps repeat while they shrink it, so the result keeps up however fast the gradients change.
type centredClipping struct {
	walker *walker
	centre []float64
}

// shrinkage is the factor by which a step must cut the radius to earn another.
const shrinkage = 0.95

func newCentredClipping(b *builder) *centredClipping {
	return &centredClipping{newWalker(b), reserve[float64](b, b.Size)}
}

func (c *centredClipping) combine(dst []float64, rows [][]float32, _ []float32) error {
	w := c.walker
	if err := w.start(c.centre, rows); err != nil {
		return err
	}
	radius := w.medianDistance()
	for range mostSteps {
		w.clipWeights(radius)
		if err := w.step(move | measure); err != nil {
			return err
		}
		before := radius
		if radius = w.medianDistance(); radius >= shrinkage*before {
			break
		}
	}
	copy(dst, c.centre)
	return nil
}
