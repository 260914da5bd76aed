package optim

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
)

// blockSize values of each vector fit the first-level cache together, so a chain of vector
// operations on one block costs a single pass over memory.
const blockSize = 512

// Optimizer applies the steps of a [Plan] to a model. It is not safe for concurrent use.
type Optimizer struct {
	plan     Plan
	steps    uint64
	model    []float64
	previous []float64 // nil without momentum
	query    []float64 // nil without look-ahead
	weights  weights
	last     Motion

	next, ahead []float64 // one block of the coming model and query point
	statistics  []float64 // the coming values of the plan's statistics
}

// Motion describes a step that was taken. Error bounds need these lengths, and a step has them at hand.
type Motion struct {
	Momentum
	Moved     float64 // the distance between the old and the new query point
	Displaced float64 // how far the projection on the ball moved the model
}

// New returns an optimizer at start, which it takes ownership of.
func New(p Plan, start []float64) *Optimizer {
	o := &Optimizer{plan: p, model: start}
	o.prepare()
	return o
}

// prepare makes the vectors that the next step needs. Momentum starts at rest unless it was restored.
func (o *Optimizer) prepare() {
	block := min(len(o.model), blockSize)
	o.next, o.ahead = make([]float64, block), make([]float64, block)
	o.statistics = make([]float64, 0, o.plan.statisticsLength())
	m := o.plan.At(o.steps + 1)
	if m.remembers() && o.previous == nil {
		o.previous = slices.Clone(o.model)
	}
	if m.Gamma != 0 {
		o.query = make([]float64, len(o.model))
		lookAhead(o.query, o.model, o.previous, m.Gamma)
		o.queryStatistics()
	}
}

// Model returns x, the result of training. It is valid until the next step.
func (o *Optimizer) Model() []float64 { return o.model }

// Query returns y, the point at which to take the next gradient. It is valid until the next step.
func (o *Optimizer) Query() []float64 {
	if o.query == nil {
		return o.model
	}
	return o.query
}

// Steps returns the position in the plan: the steps taken since this method started.
func (o *Optimizer) Steps() uint64 { return o.steps }

// NextStepSize returns the size of the coming step.
func (o *Optimizer) NextStepSize() float64 { return o.plan.StepSize(o.steps + 1) }

// Speed returns the length of the model's last move, or 0 without momentum.
func (o *Optimizer) Speed() float64 {
	var squares float64
	for from := 0; from < len(o.previous); from += blockSize {
		to := min(from+blockSize, len(o.model))
		move := floats.SubTo(o.next[:to-from], o.model[from:to], o.previous[from:to])
		squares += floats.Dot(move, move)
	}
	return math.Sqrt(squares)
}

// Last describes the step that was just taken.
func (o *Optimizer) Last() Motion { return o.last }

// Step applies g, the gradient at [Optimizer.Query], which must be as long as the model. It returns
// false, and changes nothing, if the new model or query point would not be finite in float32.
// It allocates nothing, and makes one reading and one writing pass over memory.
func (o *Optimizer) Step(g []float64) bool {
	u := update{Momentum: o.plan.At(o.steps + 1), gradient: g, shrink: 1}
	following := o.plan.At(o.steps + 2)
	u.lookAhead = following.Gamma

	var newSquares, oldSquares float64
	for from := 0; from < len(g); from += blockSize {
		next, model := o.propose(u, from)
		newSquares += floats.Dot(next, next)
		if u.lookAhead != 0 {
			oldSquares += floats.Dot(model, model)
		}
	}
	length, displaced := math.Sqrt(newSquares), 0.0
	if radius := o.plan.Radius; radius > 0 && length > radius {
		u.shrink, displaced = ClipFactor(length, radius), length-radius
	}
	reach := (1+u.lookAhead)*u.shrink*length + u.lookAhead*math.Sqrt(oldSquares)
	if math.IsInf(length, 0) || !(reach < math.MaxFloat32) && !o.fitsFloat32(u) || !o.proposeStatistics(g) {
		return false
	}

	o.last = Motion{Momentum: u.Momentum, Moved: o.commit(u), Displaced: displaced}
	o.commitStatistics()
	o.steps++
	o.weights.commit()
	if !following.remembers() {
		o.previous, o.query = nil, nil
	}
	return true
}

// update is a step that has yet to be applied.
type update struct {
	Momentum
	gradient  []float64
	shrink    float64 // the projection on the ball
	lookAhead float64 // Gamma of the step after this one
}

// propose computes the block of the next model that starts at from, and returns it with the present one.
func (o *Optimizer) propose(u update, from int) (next, model []float64) {
	to := min(from+blockSize, len(o.model))
	next, model = o.next[:to-from], o.model[from:to]
	base := next
	switch {
	case o.previous != nil:
		lookAhead(next, model, o.previous[from:to], u.Beta)
	case o.plan.Method == SAPD:
		floats.ScaleTo(next, o.plan.Robust.Theta, model)
	default:
		base = model
	}
	floats.AddScaledTo(next, base, -u.Eta, u.gradient[from:to])
	o.clearStatistics(next, from)
	if u.shrink != 1 {
		floats.Scale(u.shrink, next)
	}
	return next, model
}

// fitsFloat32 checks value by value, for the rare step whose length alone does not settle the matter.
func (o *Optimizer) fitsFloat32(u update) bool {
	for from := 0; from < len(o.model); from += blockSize {
		next, model := o.propose(u, from)
		ahead := lookAhead(o.ahead[:len(next)], next, model, u.lookAhead)
		if slices.ContainsFunc(next, overflows) || slices.ContainsFunc(ahead, overflows) {
			return false
		}
	}
	return true
}

func overflows(v float64) bool { return !(math.Abs(v) <= math.MaxFloat32) }

// ClipFactor returns the factor that shortens a vector of the given length to at most limit.
func ClipFactor(length, limit float64) float64 { return min(1, limit/length) }

// commit applies u and returns how far the query point moved.
func (o *Optimizer) commit(u update) float64 {
	var squares float64
	for from := 0; from < len(o.model); from += blockSize {
		next, model := o.propose(u, from)
		if o.previous != nil {
			copy(o.previous[from:], model)
		}
		if o.query != nil {
			ahead := lookAhead(o.ahead[:len(next)], next, model, u.lookAhead)
			squares += replace(o.query[from:from+len(next)], ahead)
			copy(model, next)
		} else {
			squares += replace(model, next)
		}
	}
	return math.Sqrt(squares)
}

// replace overwrites dst with src and returns the squared distance between the two.
func replace(dst, src []float64) float64 {
	floats.Sub(dst, src)
	squares := floats.Dot(dst, dst)
	copy(dst, src)
	return squares
}

// lookAhead sets dst to x + by·(x − previous).
func lookAhead(dst, x, previous []float64, by float64) []float64 {
	return floats.AddScaledTo(dst, x, by, floats.SubTo(dst, x, previous))
}
