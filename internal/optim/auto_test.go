package optim_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"

	"github.com/robustgd/robustgd/internal/optim"
)

// track returns the mean gap over the second half of a run on a noisy quadratic, whose curvatures span six orders of
// magnitude and whose minimum drifts away from all ones. The last values of the model are flat, and get only the bias.
func track(t *testing.T, s optim.Settings, start, scale, bias float64) (gap float64, o *optim.Optimizer) {
	const size, flat, steps = 12, 12, 1500
	random, deviations := rand.New(rand.NewPCG(5, 5)), floats.LogSpan(make([]float64, size), 0.1, 100)
	o = optim.New(resolve(t, s), slices.Repeat([]float64{start}, size+flat))
	g := slices.Repeat([]float64{scale * bias}, size+flat)
	for k := range steps {
		for i, deviation := range deviations {
			minimum := 1 + math.Sin(float64(k*(i+5))/4000)/deviation
			g[i] = scale * deviation * (deviation*(o.Query()[i]-minimum) + 0.1*random.NormFloat64())
			if miss := deviation * (o.Model()[i] - minimum); k >= steps/2 {
				gap += miss * miss / steps
			}
		}
		o.Step(g)
	}
	return gap, o
}

func TestAutoTracksAsWellAsTunedAdamAtAnyScale(t *testing.T) {
	for _, start := range []float64{0, 1} {
		tuned := math.Inf(1)
		for _, step := range floats.LogSpan(make([]float64, 9), 1e-4, 1) {
			gap, _ := track(t, optim.Settings{Method: optim.Adam, Step: step}, start, 1, 0)
			tuned = min(tuned, gap)
		}
		for _, scale := range []float64{1e-12, 1, 1e12} {
			if gap, _ := track(t, optim.Settings{Step: optim.Auto}, start, scale, 0); !(gap < 1.3*tuned) {
				t.Errorf("from %v, at %v times the loss: a gap of %v, against %v", start, scale, gap, tuned)
			}
		}
	}
}

// Two inputs of a linear model matter. The gradient's other values are the noise of a batch, which shrinks with the error.
func TestAutoFindsTheFewValuesThatMatter(t *testing.T) {
	for _, c := range []struct {
		size, batch, steps int
		spread             float64 // of the starting values
	}{{10, 40, 45, 0}, {50, 1600, 35, 0}, {50, 400, 80, 0.1}, {1000, 1600, 70, 0}} {
		for seed := range uint64(10) {
			random, truth, g := rand.New(rand.NewPCG(seed, 7)), make([]float64, c.size), make([]float64, c.size)
			truth[0], truth[1] = 1, -2
			o := optim.New(resolve(t, optim.Settings{Step: optim.Auto}), floats.ScaleTo(make([]float64, c.size), c.spread, gaussian(random, c.size)))
			for range c.steps {
				floats.SubTo(g, o.Query(), truth)
				floats.AddScaled(g, math.Sqrt((floats.Dot(g, g)+0.003)/float64(c.batch)), gaussian(random, c.size))
				o.Step(g)
			}
			if miss := floats.Distance(o.Model(), truth, 2); miss > 0.15 {
				t.Errorf("%+v, seed %d: it ends %.2g from the truth, with a step of %.2g", c, seed, miss, o.NextStepSize())
			}
		}
	}
}

func TestAutoDoesNotKickAModelThatItRestartsFrom(t *testing.T) {
	const size = 50
	random, o := rand.New(rand.NewPCG(8, 8)), optim.New(resolve(t, optim.Settings{Step: optim.Auto}), make([]float64, size))
	truth, g := gaussian(random, size), make([]float64, size)
	train := func(steps int) (worst float64) {
		for range steps {
			floats.SubTo(g, o.Query(), truth)
			floats.AddScaled(g, 0.01, gaussian(random, size))
			o.Step(g)
			worst = max(worst, floats.Distance(o.Model(), truth, 2))
		}
		return worst
	}
	train(60)
	before, step := train(1), o.NextStepSize()
	o = o.Restart(slices.Clone(o.Model()), o.State(map[string][]float64{}), 1)
	// A full step would move the model by step·√size.
	if worst := train(40); worst > before+0.25*step*math.Sqrt(size) || o.NextStepSize() < step/2 {
		t.Errorf("its distance from the truth rose from %.2g to %.2g, and the step went from %.2g to %.2g", before, worst, step, o.NextStepSize())
	}
}

// Without its limits, the step would grow by a tenth in every round.
func TestASteadyBiasDoesNotInflateTheAutomaticStep(t *testing.T) {
	clean, _ := track(t, optim.Settings{Step: optim.Auto}, 1, 1, 0)
	if biased, _ := track(t, optim.Settings{Step: optim.Auto}, 1, 1, 0.5); !(biased < 2*clean) {
		t.Errorf("a gap of %v, against %v", biased, clean)
	}
	if _, o := track(t, optim.Settings{Step: optim.Auto}, 0, 1, 0.5); !(o.NextStepSize() < 3) {
		t.Errorf("from zeros, which give no ceiling, the step rose to %v", o.NextStepSize())
	}
}

// The tuner sees only a sample of so large a model, and must pass over its statistics.
func TestAutoTrainsAModelLargerThanItsSample(t *testing.T) {
	const size, measured = 30_000, 20_000
	o := optim.New(resolve(t, optim.Settings{Step: optim.Auto, Statistics: []optim.Statistic{{Offset: 100, Length: measured}}}), make([]float64, size))
	target, g := gaussian(rand.New(rand.NewPCG(6, 6)), size), make([]float64, size)
	for k := range 150 {
		floats.SubTo(g, o.Query(), target)
		floats.AddConst(1e6*float64(k%2), g[100:100+measured])
		o.Step(g)
	}
	if miss := floats.Distance(o.Model()[100+measured:], target[100+measured:], math.Inf(1)); miss > 0.05 {
		t.Errorf("a value is still %v from its minimum", miss)
	}
}
