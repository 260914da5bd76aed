package optim

import (
	"errors"
	"fmt"
	"math"

	"github.com/tphakala/simd/f64"

	"github.com/robustgd/robustgd/internal/setting"
)

// Adam is the value of [Settings.Method] for Kingma and Ba, "Adam: A Method for Stochastic Optimization".
const Adam = "adam"

var adamKeys = []string{"beta1", "beta2", "epsilon"}

// resolveAdam takes its defaults from Flower's FedAdam. A good step differs a hundredfold between gradients and
// model deltas, so there is no default one: without a step, it is the method that finds its own.
func resolveAdam(s Settings) (Method, error) {
	if s.Step == 0 || s.Step == Auto {
		return resolveAuto(s)
	}
	return adam{size: s.Step, beta1: setting.Or(s.Beta1, 0.9), beta2: setting.Or(s.Beta2, 0.99), epsilon: setting.Or(s.Epsilon, 1e-9)}, nil
}

type adam struct{ size, beta1, beta2, epsilon float64 }

func (a adam) StepSize(uint64) float64 { return a.size }

func (adam) Proof(_, _ float64) (Proof, error) {
	return Proof{}, errors.New("no bound under corruption is known for adam")
}

func (a adam) describe() string {
	return fmt.Sprintf("(step %.4g, beta1 %.4g, beta2 %.4g, epsilon %.4g)", a.size, a.beta1, a.beta2, a.epsilon)
}

func (a adam) tuning() Numbers {
	return Numbers{{"step", a.size}, {"beta1", a.beta1}, {"beta2", a.beta2}, {"epsilon", a.epsilon}}
}

func (adam) values(size int) int { return 2 * size }

func (a adam) start(r *run, saved *memory) stepper {
	s := &adamRun{run: r, adam: a, mean: saved.zeros("mean", len(r.model)), square: saved.zeros("mean_square", len(r.model))}
	if !saved.lost {
		s.age = max(0, saved.numbers.get("age"))
	}
	for _, b := range r.blocks {
		s.largest = max(s.largest, f64.MaxAbs(b.of(r.model)))
	}
	return s
}

type adamRun struct {
	*run
	adam
	mean, square []float64 // running means of the gradients and of their squares
	age          float64   // gradients in them
	largest      float64   // of the magnitudes in the model
}

func (s *adamRun) save(m *memory) {
	m.vectors["mean"], m.vectors["mean_square"], m.numbers = s.mean, s.square, Numbers{{"age", s.age}}
}

func (s *adamRun) nextStepSize() float64 { return s.scale * s.size }

func (s *adamRun) step(g []float64) (Motion, bool) {
	size := s.nextStepSize()
	if !s.canMove(g, s.largest, size) {
		return Motion{}, false
	}
	s.age++
	flushFaded(s.mean, s.age)
	flushFaded(s.square, s.age)
	filled, correction := 1-math.Pow(s.beta1, s.age), 1/math.Sqrt(1-math.Pow(s.beta2, s.age))
	s.largest = 0
	for _, b := range s.blocks {
		direction, _ := s.temporary(b)
		mean, model := b.of(s.mean), b.of(s.model)
		f64.Scale(mean, mean, s.beta1)
		f64.AddScaled(mean, 1-s.beta1, b.of(g))
		updateSquare(b.of(s.square), b.of(g), s.beta2, direction)
		normalise(direction, mean, b.of(s.square), filled*correction, filled*s.epsilon)
		f64.Clamp(direction, direction, -maxDirection, maxDirection)
		f64.AddScaled(model, -size, direction)
		s.largest = max(s.largest, f64.MaxAbs(model))
	}
	s.project(s.model)
	return Motion{}, true
}
