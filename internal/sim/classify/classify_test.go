package classify

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/robustgd/robustgd/internal/simd"
)

func randomProblem(examples, features, classes int) (Softmax, []float32, *rand.Rand) {
	rng := rand.New(rand.NewPCG(1, 2))
	s := Softmax{Data: Dataset{Features: features, Classes: classes}, Ridge: 0.1}
	for i := range examples {
		s.Data.Labels = append(s.Data.Labels, i%classes)
		for range features {
			s.Data.Values = append(s.Data.Values, rng.Float32())
		}
	}
	params := make([]float32, s.Size())
	for i := range params {
		params[i] = float32(rng.NormFloat64() / 4)
	}
	return s, params, rng
}

func TestGradientIsTheSlopeOfTheLoss(t *testing.T) {
	s, params, _ := randomProblem(30, 19, 3)
	batch, gradient := []int{4, 4, 9, 20}, make([]float32, s.Size())
	if got, want := s.Gradient(gradient, params, batch), s.Loss(params, batch); math.Abs(got-want) > 1e-12 {
		t.Errorf("Gradient gives the loss %v, and Loss %v", got, want)
	}
	weighted := make([]float32, s.Size())
	s.WeightedGradient(weighted, params, []int{4, 9, 20}, []float64{0.5, 0.25, 0.25})
	if d := simd.Distance(gradient, weighted); d > 1e-6 {
		t.Errorf("counting an example twice and weighing it double differ by %v", d)
	}
	const h = 1.0 / 128
	for i, x := range params {
		params[i] = x + h
		above := s.Loss(params, batch)
		params[i] = x - h
		slope := (above - s.Loss(params, batch)) / (2 * h)
		params[i] = x
		if math.Abs(slope-float64(gradient[i])) > 1e-4 {
			t.Errorf("value %d is %v, but the slope is %v", i, gradient[i], slope)
		}
	}
}

func TestHugeParametersGiveAFiniteGradient(t *testing.T) {
	s, params, _ := randomProblem(30, 40, 3)
	for i, x := range params {
		params[i] = float32(math.Copysign(3e38, float64(x)))
	}
	gradient := make([]float32, s.Size())
	loss := s.Gradient(gradient, params, s.Data.All())
	if simd.FirstNonFinite(gradient) >= 0 || math.IsNaN(loss) || math.IsInf(loss, 0) {
		t.Errorf("loss %v, gradient %v", loss, gradient)
	}
}

func TestPartitionsDealEveryExampleOnce(t *testing.T) {
	s, _, rng := randomProblem(2000, 1, 10)
	d := s.Data
	dirichlet := func(alpha float64) func(int, *rand.Rand) ([][]int, error) {
		return func(n int, rng *rand.Rand) ([][]int, error) { return d.Dirichlet(n, alpha, rng) }
	}
	for name, c := range map[string]struct {
		deal        func(int, *rand.Rand) ([][]int, error)
		least, most float64 // of a share that its commonest class makes up, on average over 23 clients
	}{
		"even":           {d.Even, 0.1, 0.2},
		"dirichlet 0.5":  {dirichlet(0.5), 0.25, 0.5},
		"dirichlet 1e-9": {dirichlet(1e-9), 0.85, 1},
		"one class":      {d.OneClass, 1, 1},
	} {
		for _, clients := range []int{1, 3, 10, 23} {
			shares, err := c.deal(clients, rng)
			if err != nil || len(shares) != clients || !slices.Equal(slices.Sorted(slices.Values(slices.Concat(shares...))), d.All()) {
				t.Fatalf("%s does not deal every example once to %d clients: %v", name, clients, err)
			}
			purity := 0.0
			for _, share := range shares {
				counts := make([]int, d.Classes)
				for _, i := range share {
					counts[d.Labels[i]]++
				}
				purity += float64(slices.Max(counts)) / float64(len(share)) // NaN for an empty share
			}
			if purity /= float64(clients); math.IsNaN(purity) || clients == 23 && (purity < c.least || purity > c.most) {
				t.Errorf("%s, %d clients: purity %.2f, want %v to %v", name, clients, purity, c.least, c.most)
			}
		}
		for _, clients := range []int{0, d.Len() + 1} {
			if _, err := c.deal(clients, rng); err == nil {
				t.Errorf("%s deals to %d clients", name, clients)
			}
		}
	}
}

func BenchmarkGradientOf64By784(b *testing.B) {
	s, params, rng := randomProblem(6000, 784, 10)
	all, batch, gradient := s.Data.All(), make([]int, 64), make([]float32, s.Size())
	for b.Loop() {
		Sample(batch, all, rng)
		s.Gradient(gradient, params, batch)
	}
}
