package aggregate

// mostSteps bounds the two searches here. Gradients of many values need a handful.
const mostSteps = 200

// geometricMedian finds the point with the least total distance to the rows, by the smoothed
// Weiszfeld iteration (Pillutla et al. 2022).
//
// It first tries to search among the rows' mutual distances, which reads the rows twice in all.
// Failing that, it walks from the coordinate median, and reads them once a step.
type geometricMedian struct {
	hull   *hull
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
	return &geometricMedian{hull: newHull(b), median: newTrimmedMean(b, allButTheMiddle, false), walker: newWalker(b)}
}

func (g *geometricMedian) combine(dst []float64, rows [][]float32, _ []float32) error {
	g.ranOut = false
	if g.hull.suits(rows) {
		if err := g.hull.start(rows); err != nil {
			return err
		}
		if g.searchHull() {
			return g.walker.blend(dst, rows, g.hull.weights)
		}
	}
	return g.walk(dst, rows)
}

// searchHull reports whether it brought the hull's point to the median.
func (g *geometricMedian) searchHull() bool {
	h := g.hull
	for range mostSteps {
		if !h.measure() {
			return false
		}
		pull, _ := reweigh(h.next, h.distances, 0)
		if h.move()*pull <= balance*float64(len(h.weights)) {
			return true
		}
	}
	return false
}

func (g *geometricMedian) walk(dst []float64, rows [][]float32) error {
	if err := g.median.combine(dst, rows, nil); err != nil {
		return err
	}
	w := g.walker
	if err := w.start(dst, rows); err != nil {
		return err
	}
	floor := smoothing * w.medianDistance()
	if floor == 0 {
		for i, distance := range w.distances { // most rows are at this very point
			w.weights[i] = float64(count(distance == 0))
		}
		return nil
	}
	clear(w.weights)
	for range mostSteps {
		pull, changed := reweigh(w.weights, w.distances, floor)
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
func reweigh(weights, distances []float64, floor float64) (total float64, changed bool) {
	for _, distance := range distances {
		total += 1 / max(floor, distance)
	}
	for i, distance := range distances {
		weight := 1 / max(floor, distance) / total
		changed = changed || weight != weights[i]
		weights[i] = weight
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
		radius = w.medianDistance()
		if radius >= shrinkage*before {
			break
		}
	}
	copy(dst, c.centre)
	return nil
}
