package optim

import (
	"errors"
	"fmt"
	"math"

	"github.com/tphakala/simd/f64"
)

const (
	queryShare     = 0.08 // of the way from the average to the iterate
	squareDecay    = 0.99 // of the gradients' mean square
	averagingSteps = 32   // the long-run lag of the average
)

// resolveAuto is for step = "auto", which keeps the shape of Adv-GD's schedule.
func resolveAuto(s Settings) (Method, error) {
	const problem = `does not go with step = "auto", which finds the step's size itself`
	if err := s.refuse(problem, "smoothness", "convexity", "min_step", "beta1", "beta2", "epsilon"); err != nil {
		return nil, err
	}
	s.Step = 1
	schedule, err := resolveAdvGD(s)
	if err != nil {
		return nil, err
	}
	return auto{decay: schedule.(Schedule)}, nil
}

// auto is the method that needs no step. An iterate moves along the gradient divided by its root mean square, the
// model is the iterate's running average, and gradients are taken between the two, as in Defazio et al., "The Road Less
// Scheduled". That makes a wide range of steps good, and a [tuner] keeps the step within it.
type auto struct {
	decay Schedule // multiplies the tuner's step
}

func (auto) StepSize(uint64) float64 { return math.NaN() }

func (auto) Proof(_, _ float64) (Proof, error) {
	return Proof{}, errors.New(`no bound under corruption is known for step = "auto"`)
}

func (a auto) describe() string {
	return fmt.Sprintf("(step found as it trains, its limit shrinking from step %.0f)", a.decay.Knee()+float64(a.decay.Hold))
}

func (a auto) tuning() Numbers { return append(a.decay.tuning(), Number{"auto", 1}) }

func (auto) values(size int) int { return 3*size + tunerValues(size) }

func (a auto) start(r *run, saved *memory) stepper {
	s := &autoRun{run: r, method: a, iterate: saved.vector(iterateKey, r.model), square: saved.zeros("mean_square", len(r.model))}
	s.tuner = startTuner(r, saved)
	r.query = make([]float64, len(r.model))
	for _, b := range r.blocks {
		s.interpolate(b)
	}
	return s
}

type autoRun struct {
	*run
	method          auto
	iterate, square []float64
	tuner           *tuner
	largest         float64 // of the magnitudes in the iterate
}

func (s *autoRun) save(m *memory) {
	m.vectors[iterateKey], m.vectors["mean_square"] = s.iterate, s.square
	s.tuner.save(m)
}

func (s *autoRun) nextStepSize() float64 {
	return s.tuner.size() * s.method.decay.StepSize(s.steps+1)
}

func (s *autoRun) step(g []float64) (Motion, bool) {
	if !s.canMove(g, s.largest, maxStep) {
		return Motion{}, false
	}
	age := s.tuner.age + 1
	averaging := max(9/(age+8), 1.0/averagingSteps) // early on, the polynomial-decay average of Shamir and Zhang
	correction := 1 / math.Sqrt(1-math.Pow(squareDecay, age))
	s.tuner.observe(g, s.model, s.iterate, s.square, correction, averaging, s.excess > 1)
	size := s.nextStepSize() / (s.excess * s.excess)

	flushFaded(s.square, age)
	s.largest = 0
	for _, b := range s.blocks {
		if s.excess > 1 {
			blend(b.of(s.iterate), b.of(s.model), 1-1/s.excess)
		}
		direction, _ := s.temporary(b)
		updateSquare(b.of(s.square), b.of(g), squareDecay, direction)
		normalise(direction, b.of(g), b.of(s.square), correction, tiny)
		f64.AddScaled(b.of(s.iterate), -size, direction)
		if s.radius == 0 {
			s.average(b, averaging)
		}
	}
	if s.radius > 0 {
		s.project(s.iterate)
		for _, b := range s.blocks {
			s.average(b, averaging)
		}
	}
	return Motion{}, true
}

// average moves a block of the model the given share of the way to the iterate.
func (s *autoRun) average(b block, share float64) {
	lead, _ := s.temporary(b)
	f64.Sub(lead, b.of(s.iterate), b.of(s.model))
	f64.AddScaled(b.of(s.model), share, lead)
	s.interpolate(b)
}

// interpolate sets a block of the query point.
func (s *autoRun) interpolate(b block) {
	query := b.of(s.query)
	f64.Sub(query, b.of(s.iterate), b.of(s.model))
	f64.Scale(query, query, queryShare)
	f64.Add(query, query, b.of(s.model))
	s.largest = max(s.largest, f64.MaxAbs(b.of(s.iterate)))
}
