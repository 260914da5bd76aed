package params

import (
	"cmp"
	"slices"

	"github.com/robustgd/robustgd/internal/simd"
	"github.com/robustgd/robustgd/transport"
)

// MaxLent is the most models that a [Lent] holds.
const MaxLent = 4

// Lent holds the models that evaluators have fetched, so that a late report still finds the one that it scores.
// Each evaluator's last stays, and so does one that is not scored yet, until its room is needed. The zero value is empty.
type Lent struct{ store Store }

// Add copies the model of a round for an evaluator, and returns it held.
func (l *Lent) Add(evaluator string, number uint64, lineage string, finished bool, model []float64) *Round {
	s := &l.store
	s.Reading(evaluator, nil)
	s.mu.Lock()
	defer s.mu.Unlock()
	buffer := s.dropWhere(func(r *Round) bool { return r.scored && r.readers == 0 })
	if len(s.rounds) == MaxLent {
		spare := slices.MinFunc(s.rounds, func(a, b *Round) int {
			return cmp.Or(cmp.Compare(min(a.readers, 1), min(b.readers, 1)), cmp.Compare(a.lastRead, b.lastRead))
		})
		buffer = s.dropWhere(func(r *Round) bool { return r == spare })
	}
	if buffer == nil {
		buffer = make([]byte, 0, transport.FrameOverhead+4*len(model))
	}
	values := make([]float32, len(model))
	simd.Narrow(values, model)
	r := &Round{Number: number, Lineage: lineage, Finished: finished, store: s}
	r.fill(buffer, values)
	s.rounds = append(s.rounds, r)
	return s.hold(r)
}

// Find returns the model of a round, held, or nil.
func (l *Lent) Find(number uint64, lineage string) *Round {
	l.store.mu.Lock()
	defer l.store.mu.Unlock()
	for _, r := range slices.Backward(l.store.rounds) {
		if r.Number == number && r.Lineage == lineage {
			return l.store.hold(r)
		}
	}
	return nil
}

// Reading notes an evaluator's last model.
func (l *Lent) Reading(evaluator string, r *Round) { l.store.Reading(evaluator, r) }

// Scored notes that a model, which may be nil, has had a report.
func (l *Lent) Scored(r *Round) {
	l.store.mu.Lock()
	defer l.store.mu.Unlock()
	if r != nil {
		r.scored = true
	}
}
