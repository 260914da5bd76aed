package optim

import "slices"

// ModelKey names the model among the vectors beside a [State].
const ModelKey = "model"

const previousKey = "previous"

// State is what an [Optimizer] needs, beside its vectors, to go on exactly where it stopped.
type State struct {
	Method  string   `cbor:"method"`
	Tuning  Identity `cbor:"tuning"`
	Steps   uint64   `cbor:"steps"`
	Weights []Weight `cbor:"weights,omitempty"`
}

// Identity is every number of a [Plan] that shapes its steps.
type Identity [13]float64

const gammaAt = 7 // in an Identity

func (p Plan) identity() Identity {
	return Identity{
		p.Schedule.Max, p.Schedule.Min, p.Schedule.Mu, p.Schedule.Omega, float64(p.Schedule.Hold),
		p.Momentum.Eta, p.Momentum.Beta, p.Momentum.Gamma, float64(p.SwitchAt),
		p.Robust.Theta, p.Robust.MuY, p.Robust.KLRadius, p.Radius,
	}
}

// State adds the optimizer's vectors to vectors, without copying them, and returns the rest.
// The model is vectors[ModelKey]. Both are valid until the next step.
func (o *Optimizer) State(vectors map[string][]float64) State {
	vectors[ModelKey] = o.model
	if o.previous != nil {
		vectors[previousKey] = o.previous
	}
	return State{Method: o.plan.Method, Tuning: o.plan.identity(), Steps: o.steps, Weights: o.weights.current}
}

// LooksAhead reports whether the query point of a state may differ from its model.
func (s State) LooksAhead(vectors map[string][]float64) bool {
	previous, remembers := vectors[previousKey]
	return remembers && s.Tuning[gammaAt] != 0 && !slices.Equal(previous, vectors[ModelKey])
}

// Restore takes ownership of vectors and goes on from s. If s is of another plan, the model is kept
// and momentum restarts. The same method also keeps its place in the schedule, so that retuning a
// long run does not bring back the large, exposed steps of its start.
func Restore(p Plan, s State, vectors map[string][]float64) (o *Optimizer, restarted bool) {
	o = &Optimizer{plan: p, model: vectors[ModelKey]}
	if s.Method == p.Method {
		o.steps = s.Steps
	}
	previous, remembers := vectors[previousKey], p.At(o.steps+1).remembers()
	restarted = s.Method != p.Method || s.Tuning != p.identity() ||
		remembers && len(previous) != len(o.model) || !validWeights(s.Weights)
	if !restarted {
		o.weights.current = append(o.weights.current, s.Weights...)
		if remembers {
			o.previous = previous
		}
	}
	o.prepare()
	return o, restarted
}
