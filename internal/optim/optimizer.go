package optim

import (
	"fmt"
	"math"

	"github.com/tphakala/simd/f64"
)

// blockSize values of each vector fit the first-level cache together, so a chain of vector
// operations on one block costs a single pass over memory.
const blockSize = 512

// block is a run of at most blockSize trained values.
type block struct{ from, to int }

func (b block) of(vector []float64) []float64 { return vector[b.from:b.to] }

// run is what an [Optimizer] shares with its [stepper].
type run struct {
	model, query []float64 // the same vector, unless the stepper gives query one of its own
	blocks       []block
	steps        uint64  // taken since this method started
	scale        float64 // multiplies the step size; 1 unless the step was cut
	radius       float64 // 0 is none
	excess       float64 // see [Optimizer.Brake]
	scratch      [2][]float64
}

// temporary returns two vectors as long as b, which the next call overwrites.
func (r *run) temporary(b block) (first, second []float64) {
	return r.scratch[0][:b.to-b.from], r.scratch[1][:b.to-b.from]
}

// length returns the Euclidean length of the trained part of a vector.
func (r *run) length(vector []float64) float64 {
	var squares float64
	for _, b := range r.blocks {
		squares += f64.SumOfSquares(b.of(vector))
	}
	return math.Sqrt(squares)
}

// project moves the trained part of a point on to the ball, if there is one and the point lies outside.
func (r *run) project(point []float64) {
	if r.radius == 0 {
		return
	}
	shrink := ClipFactor(r.length(point), r.radius)
	for _, b := range r.blocks {
		f64.Scale(b.of(point), b.of(point), shrink)
	}
}

// ClipFactor returns the factor that shortens a vector of the given length to at most limit.
func ClipFactor(length, limit float64) float64 { return min(1, limit/length) }

func overflows(v float64) bool { return !(math.Abs(v) <= math.MaxFloat32) }

// Optimizer applies the steps of a [Plan] to a model. It is not safe for concurrent use.
type Optimizer struct {
	run
	plan       Plan
	tuning     Numbers
	stepper    stepper
	last       Motion
	statistics []float64 // the coming values of the plan's statistics
}

// New returns an optimizer at start, which it takes ownership of.
func New(p Plan, start []float64) *Optimizer { return newOptimizer(p, start, 0, 1, &memory{}) }

func newOptimizer(p Plan, model []float64, steps uint64, scale float64, saved *memory) *Optimizer {
	width := min(len(model), blockSize)
	o := &Optimizer{
		run: run{
			model: model, query: model, blocks: trainedBlocks(len(model), p.Statistics), steps: steps, scale: scale, radius: p.Radius, excess: 1,
			scratch: [2][]float64{make([]float64, width), make([]float64, width)},
		},
		plan: p, tuning: p.allTuning(), statistics: make([]float64, 0, statisticsLength(p.Statistics)),
	}
	o.stepper = p.start(&o.run, saved)
	o.queryStatistics()
	return o
}

// Model returns x, the result of training. It is valid until the next step.
func (o *Optimizer) Model() []float64 { return o.model }

// Query returns y, the point at which to take the next gradient. It is valid until the next step.
func (o *Optimizer) Query() []float64 { return o.query }

// Steps returns the position in the plan: the steps taken since this method started.
func (o *Optimizer) Steps() uint64 { return o.steps }

// NextStepSize returns the size of the coming step.
func (o *Optimizer) NextStepSize() float64 { return o.stepper.nextStepSize() }

// Scale returns the factor by which [Optimizer.Restart] has cut the step in all.
func (o *Optimizer) Scale() float64 { return o.scale }

// String describes the method as the run has settled it so far.
func (o *Optimizer) String() string {
	plan := o.plan
	if method := o.Linear(); method != nil && !plan.NeedsLoss() {
		plan.Method = method
	}
	if o.scale < 1 {
		return fmt.Sprintf("%v, with the step cut to 1/%.10g after divergence", plan, math.Round(10/o.scale)/10)
	}
	return plan.String()
}

// Last describes the step that was just taken.
func (o *Optimizer) Last() Motion { return o.last }

// Brake says that the clients find the query point so many times worse than usual, from 1 up, whatever the coming gradient
// claims. A method that finds its own step then backs off, since a gradient that liars have tilted would lead it on.
// It holds until the next call.
func (o *Optimizer) Brake(excess float64) { o.excess = excess }

// Step applies g, the gradient at [Optimizer.Query], which must be as long as the model. It returns
// false, and changes nothing, if the new model or query point would not be finite in float32.
// It allocates nothing.
func (o *Optimizer) Step(g []float64) bool {
	if !o.proposeStatistics(g) {
		return false
	}
	motion, taken := o.stepper.step(g)
	if taken {
		o.commitStatistics()
		o.last = motion
		o.steps++
	}
	return taken
}
