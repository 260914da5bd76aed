package optim

import (
	"fmt"
	"slices"
)

// Keys of the model-sized vectors beside a [State].
const (
	modelKey    = "model"
	previousKey = "previous"
)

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
// The model is vectors["model"]. Both are valid until the next step.
func (o *Optimizer) State(vectors map[string][]float64) State {
	vectors[modelKey] = o.model
	if o.previous != nil {
		vectors[previousKey] = o.previous
	}
	return State{Method: o.plan.Method, Tuning: o.plan.identity(), Steps: o.steps, Weights: o.weights.current}
}

// LooksAhead reports whether the query point of a state may differ from its model.
func (s State) LooksAhead(vectors map[string][]float64) bool {
	previous, remembers := vectors[previousKey]
	return remembers && s.Tuning[gammaAt] != 0 && !slices.Equal(previous, vectors[modelKey])
}

// Restore takes ownership of vectors and goes on from s. If s is of another plan, the model is kept
// and momentum restarts. The same method also keeps its place in the schedule, so that retuning a
// long run does not bring back the large, exposed steps of its start.
func Restore(p Plan, s State, vectors map[string][]float64) (o *Optimizer, restarted bool) {
	o = &Optimizer{plan: p, model: vectors[modelKey]}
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

// String names the method with its main coefficients.
func (p Plan) String() string {
	switch p.Method {
	case AdvGD:
		return fmt.Sprintf("%s (step %.4g, shrinking from step %.0f)", p.Method, p.Schedule.Max, p.Schedule.Knee()+float64(p.Schedule.Hold))
	case SAPD:
		return fmt.Sprintf("%s (step %.4g, ridge %.4g, kl_radius %.4g)", p.Method, p.Momentum.Eta, p.Robust.MuX, p.Robust.KLRadius)
	}
	text := fmt.Sprintf("%s (eta %.4g, beta %.4g, gamma %.4g)", p.Method, p.Momentum.Eta, p.Momentum.Beta, p.Momentum.Gamma)
	if p.SwitchAt > 0 {
		text += fmt.Sprintf(", then %s after step %d", AdvGD, p.SwitchAt)
	}
	return text
}
