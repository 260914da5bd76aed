package optim

import "slices"

// ModelKey names the model among the vectors beside a [State].
const ModelKey = "model"

// These names tell a state whose query point may differ from its model.
const (
	gammaName  = "gamma"
	iterateKey = "iterate"
)

// Number is a named value in a [State].
type Number struct {
	Name  string  `cbor:"name"`
	Value float64 `cbor:"value"`
}

// Numbers let each method name what it stores. One that is not listed is 0.
type Numbers []Number

func (all Numbers) get(name string) float64 {
	for _, n := range all {
		if n.Name == name {
			return n.Value
		}
	}
	return 0
}

func (all Numbers) equal(others Numbers) bool {
	return !slices.ContainsFunc(slices.Concat(all, others), func(n Number) bool { return all.get(n.Name) != others.get(n.Name) })
}

// field is a variable with the name that it is stored under.
type field struct {
	name  string
	value *float64
}

func numbersOf(fields []field) Numbers {
	all := make(Numbers, len(fields))
	for i, f := range fields {
		all[i] = Number{f.name, *f.value}
	}
	return all
}

func (all Numbers) load(fields []field) {
	for _, f := range fields {
		*f.value = all.get(f.name)
	}
}

// State is what an [Optimizer] needs, beside its vectors, to go on exactly where it stopped.
type State struct {
	Method  string   `cbor:"method"`
	Tuning  Numbers  `cbor:"coefficients"` // of the plan
	Steps   uint64   `cbor:"steps"`
	Scale   float64  `cbor:"scale,omitempty"` // what the step has been cut to; 0 stands for 1
	Numbers Numbers  `cbor:"numbers,omitempty"`
	Weights []Weight `cbor:"weights,omitempty"`

	Format1Tuning []float64 `cbor:"tuning,omitempty"` // only read
}

// format1Names are those of [State.Format1Tuning], in its order.
var format1Names = []string{
	"max_step", "min_step", "convexity", "omega", "hold", "eta", "beta", gammaName, "switch_at", "theta", "dual_ridge", "kl_radius", "radius",
}

func (s State) tuning() Numbers {
	if len(s.Format1Tuning) != len(format1Names) {
		return s.Tuning
	}
	var named Numbers
	for i, value := range s.Format1Tuning {
		named = append(named, Number{format1Names[i], value})
	}
	return named
}

func (p Plan) allTuning() Numbers { return append(p.tuning(), Number{"radius", p.Radius}) }

// memory is what a [stepper] stores between steps.
type memory struct {
	numbers Numbers
	vectors map[string][]float64
	weights []Weight
	lost    bool // something that the stepper asked for was missing
}

// vector returns the named vector if it is as long as atRest, and otherwise a copy of atRest.
func (m *memory) vector(name string, atRest []float64) []float64 {
	if saved := m.vectors[name]; len(saved) == len(atRest) {
		return saved
	}
	m.lost = true
	return slices.Clone(atRest)
}

// zeros returns the named vector if it has this length, and otherwise zeros.
func (m *memory) zeros(name string, length int) []float64 {
	if saved := m.vectors[name]; len(saved) == length {
		return saved
	}
	m.lost = true
	return make([]float64, length)
}

// State adds the optimizer's vectors to vectors, without copying them, and returns the rest.
// The model is vectors[ModelKey]. Both are valid until the next step.
func (o *Optimizer) State(vectors map[string][]float64) State {
	vectors[ModelKey] = o.model
	kept := memory{vectors: vectors}
	o.stepper.save(&kept)
	return State{Method: o.plan.Name, Tuning: o.tuning, Steps: o.steps, Scale: o.scale, Numbers: kept.numbers, Weights: kept.weights}
}

// LooksAhead reports whether the query point of a state may differ from its model.
func (s State) LooksAhead(vectors map[string][]float64) bool {
	other, differs := vectors[iterateKey]
	if s.tuning().get(gammaName) != 0 {
		other, differs = vectors[previousKey]
	}
	return differs && !slices.Equal(other, vectors[ModelKey])
}

// Restore takes ownership of vectors and goes on from s. If s is of another plan, the model is kept,
// momentum restarts and a cut of the step is forgotten. The same method also keeps its place in the schedule,
// so that retuning a long run does not bring back the large, exposed steps of its start.
func Restore(p Plan, s State, vectors map[string][]float64) (o *Optimizer, restarted bool) {
	if s.Method != p.Name {
		return New(p, vectors[ModelKey]), true
	}
	if !s.tuning().equal(p.allTuning()) {
		return newOptimizer(p, vectors[ModelKey], s.Steps, 1, &memory{}), true
	}
	if !(s.Scale > 0 && s.Scale < 1) {
		s.Scale = 1
	}
	saved := &memory{numbers: s.Numbers, vectors: vectors, weights: s.Weights}
	o = newOptimizer(p, vectors[ModelKey], s.Steps, s.Scale, saved)
	return o, saved.lost
}

// Restart returns an optimizer that takes over from o, at rest on model, which it takes ownership of. It goes on from
// the place in the schedule of an earlier state, and with o's step times cut.
func (o *Optimizer) Restart(model []float64, from State, cut float64) *Optimizer {
	if from.Method != o.plan.Name {
		from.Steps = 0
	}
	if !from.tuning().equal(o.tuning) {
		from.Numbers = nil
	}
	return newOptimizer(o.plan, model, from.Steps, max(smallest, o.scale*cut), &memory{numbers: from.Numbers})
}
