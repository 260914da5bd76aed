package fleet

import (
	"cmp"
	"math"
	"slices"

	"github.com/robustgd/robustgd/internal/simd"
	"github.com/robustgd/robustgd/robustgd/aggregate"
)

// adversary directs a simulation's attackers.
type adversary struct {
	attack
	view
	forged  []float32
	defence *aggregate.Aggregator // its own copy, to try forgeries on
	rows    [][]float32
	result  []float64
}

func (s *simulation) newAdversary() (*adversary, error) {
	size := s.Model.Size
	a := &adversary{attack: attacks[s.Attack], forged: make([]float32, size), result: make([]float64, size)}
	a.view = view{mean: make([]float32, size), deviation: make([]float32, size), random: s.random, harm: s.harm}
	if a.attack.factor != nil {
		a.view.factor = cmp.Or(s.Factor, a.attack.factor(s.Model.Clients, s.Attackers))
	}
	// The attackers know the rule and its state, but not its secret shuffle.
	rule := s.engine.Plan().Aggregate
	rule.Seed++
	var err error
	a.defence, err = aggregate.New(rule)
	return a, err
}

// corrupt replaces the gradients of the round's attackers, who have computed honest ones. If they are
// the only clients, as in a stream, those stand for the honest fleet's.
func (s *simulation) corrupt(honest [][]float32, attackers []*device) {
	a := s.adversary
	if len(honest) == 0 {
		for _, d := range attackers {
			honest = append(honest, slices.Clone(d.gradient))
		}
	}
	a.observe(honest, a.forged)
	if a.together != nil {
		a.together(a.forged, &a.view)
	}
	for _, d := range attackers {
		switch {
		case a.together != nil:
			copy(d.gradient, a.forged)
		case a.alone != nil:
			a.alone(d.gradient, &a.view)
		case a.repeats && d.first == nil:
			d.first = slices.Clone(d.gradient)
		case a.repeats:
			copy(d.gradient, d.first)
		}
		if s.Noise > 0 {
			for j, deviation := range a.deviation {
				d.gradient[j] += deviation * float32(s.Noise*s.random.NormFloat64())
			}
		}
	}
}

// harm tries a forgery on a copy of the configured rule. Under auto, that copy has no memory of the clients.
func (s *simulation) harm(forged []float32) float64 {
	a := s.adversary
	a.rows = a.rows[:0]
	for _, d := range s.answering {
		row := d.gradient
		if d.hostile {
			row = forged
		}
		if limit, norm := s.engine.Plan().MaxGradient, simd.Norm(row); limit > 0 && norm > limit {
			row = slices.Clone(row)
			simd.Scale(row, row, limit/norm)
		}
		a.rows = append(a.rows, row)
	}
	state, vectors := s.engine.State()
	a.defence.Restore(state.Aggregate, vectors)
	if a.defence.Aggregate(a.result, a.rows, a.mean, s.engine.Round()) != nil {
		return 0 // the engine would take no step
	}
	var squares float64
	for j, mean := range a.mean {
		miss := a.result[j] - float64(mean)
		squares += miss * miss
	}
	return math.Sqrt(squares)
}
