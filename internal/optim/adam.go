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

// resolveAdam takes its defaults from Flower's FedAdam.
func resolveAdam(s Settings) (Method, error) {
	if s.Step == 0 || s.Step == Auto {
		return nil, setting.Errorf("step", "is needed, and must be above 0")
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
	return &adamRun{run: r, method: a, moments: startMoments(r, saved)}
}

type adamRun struct {
	*run
	method adam
	moments
}

func (a *adamRun) nextStepSize() float64 { return a.scale * a.method.size }

func (a *adamRun) step(g []float64) (Motion, bool) {
	m, size := a.method, a.nextStepSize()
	if !a.canMove(a.run, g, size) {
		return Motion{}, false
	}
	a.begin()
	size /= 1 - math.Pow(m.beta1, a.count)
	correction := 1 / math.Sqrt(1-math.Pow(m.beta2, a.count))
	for _, b := range a.blocks {
		direction, _ := a.temporary(b)
		a.observe(direction, b, b.of(g), m.beta1, m.beta2, 1)
		a.direct(direction, b, correction, m.epsilon)
		f64.AddScaled(b.of(a.model), -size, direction)
		a.largest = max(a.largest, f64.MaxAbs(b.of(a.model)))
	}
	a.project(a.model)
	return Motion{}, true
}

// maxDirection limits the ratio of the mean to the root mean square, which only odd decays bring near it.
const maxDirection = 1000

// moments are the running mean and mean square of the gradients.
type moments struct {
	mean, square []float64
	count        float64 // gradients in them
	largest      float64 // of the magnitudes in the query point
}

func startMoments(r *run, saved *memory) moments {
	m := moments{mean: saved.zeros("mean", len(r.model)), square: saved.zeros("mean_square", len(r.model))}
	if !saved.lost {
		m.count = max(0, saved.numbers.get("count"))
	}
	for _, b := range r.blocks {
		m.largest = max(m.largest, f64.MaxAbs(b.of(r.query)))
	}
	return m
}

func (m *moments) save(to *memory) {
	to.vectors["mean"], to.vectors["mean_square"] = m.mean, m.square
	to.numbers = append(to.numbers, Number{"count", m.count})
}

// canMove reports whether g is of float32's range, and a step of this size surely keeps the query point within it.
func (m *moments) canMove(r *run, g []float64, size float64) bool {
	return !overflows(r.length(g)/math.Sqrt(float64(len(g)))) && !overflows(m.largest+size*maxDirection)
}

// begin starts a step. Now and then it zeroes the moments that have faded, before they turn subnormal and slow.
func (m *moments) begin() {
	m.largest = 0
	if m.count++; math.Mod(m.count, 1024) != 0 {
		return
	}
	for _, vector := range [][]float64{m.mean, m.square} {
		for i, v := range vector {
			if math.Abs(v) < 1e-200 {
				vector[i] = 0
			}
		}
	}
}

// observe adds a block of the gradient, times weight, to the moments. It overwrites spare.
func (m *moments) observe(spare []float64, b block, g []float64, beta1, beta2, weight float64) {
	mean, square := b.of(m.mean), b.of(m.square)
	f64.Scale(mean, mean, beta1)
	f64.AddScaled(mean, (1-beta1)*weight, g)
	f64.Mul(spare, g, g)
	f64.Scale(square, square, beta2)
	f64.AddScaled(square, (1-beta2)*weight*weight, spare)
}

// direct sets dst to a block of mean/(correction·√square + epsilon).
func (m *moments) direct(dst []float64, b block, correction, epsilon float64) {
	f64.Sqrt(dst, b.of(m.square))
	f64.Affine(dst, dst, correction, epsilon)
	f64.Div(dst, b.of(m.mean), dst)
	f64.Clamp(dst, dst, -maxDirection, maxDirection)
}
