package aggregate

import (
	"errors"
	"fmt"

	"github.com/robustgd/robustgd/internal/simd"
)

// errNotFinite comes from the first loop that reads the rows, which saves reading them once more to check.
var errNotFinite = errors.New("a gradient is not finite")

// Aggregator applies one rule, round after round. It is not safe for concurrent use.
type Aggregator struct {
	settings Settings
	minimum  int
	stages   []stage
	rule     rule
	shares   [][]float64 // two lists by row, which the stages write in turn
	weights  int         // given for the next round
}

// New returns an Aggregator that holds all the memory it will need.
func New(s Settings) (*Aggregator, error) {
	minimum, err := s.validate()
	if err != nil {
		return nil, err
	}
	a := newBuilder(s, false).aggregator()
	a.minimum = minimum
	return a, nil
}

func (b *builder) aggregator() *Aggregator {
	a := &Aggregator{settings: b.Settings, shares: reserveRows[float64](b, 2, b.inputs)}
	a.stages, a.rule = b.pipeline()
	return a
}

// Weigh gives the rows of the next rounds their weights, which add up to 1. It needs [Settings.Weighted], and keeps the slice.
func (a *Aggregator) Weigh(weights []float64) {
	a.weights = len(weights)
	if a.settings.Weighted {
		a.rule.(weighedRule).weigh(weights)
	}
}

// Aggregate combines rows, which are sorted by client name, into dst. It allocates nothing and leaves
// rows unchanged. Only FLTrust reads the reference, and only bucketing the round.
// After an error dst holds nothing of use, and the state is as it was.
func (a *Aggregator) Aggregate(dst []float64, rows [][]float32, reference []float32, round uint64) error {
	if err := a.checkShape(dst, rows); err != nil {
		return err
	}
	err := a.run(dst, rows, reference, round)
	if errors.Is(err, errNotFinite) {
		for i, row := range rows {
			if at := simd.FirstNonFinite(row); at >= 0 {
				return fmt.Errorf("%w: number %d has %g at index %d", err, i, row[at], at)
			}
		}
	}
	return err
}

func (a *Aggregator) checkShape(dst []float64, rows [][]float32) error {
	s := &a.settings
	if len(rows) < a.minimum || len(rows) > s.MaxInputs {
		return fmt.Errorf("%s with tolerate = %d takes from %d to %d gradients, but got %d",
			s.rule(), s.Tolerate, a.minimum, s.MaxInputs, len(rows))
	}
	if s.Weighted && a.weights != len(rows) {
		return fmt.Errorf("there are %d weights for %d gradients", a.weights, len(rows))
	}
	if len(dst) != s.Size {
		return fmt.Errorf("the result has room for %d values, but the model has %d", len(dst), s.Size)
	}
	for i, row := range rows {
		if len(row) != s.Size {
			return fmt.Errorf("gradient %d has %d values, but the model has %d", i, len(row), s.Size)
		}
	}
	return nil
}

func (a *Aggregator) run(dst []float64, rows [][]float32, reference []float32, round uint64) (err error) {
	for _, stage := range a.stages {
		if rows, err = stage.apply(rows, round); err != nil {
			return err
		}
	}
	return a.rule.combine(dst, rows, reference)
}

// Converged is false if the last round's search for a geometric median ran out of steps. Its result
// is then less exact, but no less robust than the coordinate median that such a search starts from.
func (a *Aggregator) Converged() bool {
	median, searches := a.rule.(*geometricMedian)
	return !searches || !median.ranOut
}
