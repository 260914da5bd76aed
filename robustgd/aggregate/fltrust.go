package aggregate

import (
	"errors"
	"fmt"
	"math"

	"github.com/robustgd/robustgd/internal/simd"
)

var (
	errNoReference   = errors.New("fltrust needs the reference client's gradient, and this round has none")
	errZeroReference = errors.New("fltrust has no direction to trust, because the reference gradient is zero")
	errNobodyTrusted = errors.New("fltrust trusts no gradient of this round: none points the way of the reference")
)

// flTrust is FLTrust (Cao et al. 2021). It rescales each row to the length of a trusted gradient, and
// weighs it by its cosine with that gradient, if that is positive.
type flTrust struct {
	walker    *walker
	reference []float32
}

func newFLTrust(b *builder) *flTrust { return &flTrust{walker: newWalker(b)} }

func (t *flTrust) combine(dst []float64, rows [][]float32, reference []float32) error {
	length := simd.Norm(reference)
	switch {
	case len(reference) == 0:
		return errNoReference
	case len(reference) != len(dst):
		return fmt.Errorf("the reference gradient has %d values, but the model has %d", len(reference), len(dst))
	case !(length <= math.MaxFloat64):
		return errors.New("the reference gradient is not finite")
	case length == 0:
		return errZeroReference
	}
	w := t.walker
	t.reference = reference
	clear(dst)
	if err := errors.Join(w.start(dst, rows), w.team.run(t, len(rows), readCost(rows))); err != nil {
		return err
	}
	var total float64
	for _, projection := range w.weights {
		total += projection
	}
	if total == 0 {
		return errNobodyTrusted
	}
	for i, norm := range w.distances {
		if norm > 0 {
			w.weights[i] *= length / norm / total
		}
	}
	return w.step(move)
}

// do weighs row i by its cosine, times the length of the reference, which all rows share.
func (t *flTrust) do(i, _ int) bool {
	w := t.walker
	w.weights[i] = 0
	if dot := simd.Dot(w.rows[i], t.reference); dot > 0 {
		w.weights[i] = dot / w.distances[i]
	}
	return true
}
