package fleet

import (
	"bytes"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/robustgd/robustgd/internal/sim/digits"
	"github.com/robustgd/robustgd/internal/simd"
)

func TestAttacksOnAWorkedExample(t *testing.T) {
	for name, want := range map[string]float64{
		"sign-flip": -2.75, "ipm": -5.5, "alie": 2.75 - 3.0957, "mimic": 0, "min-max": 0, "min-sum": -1.5,
		// Against a defence that takes in whatever lies from −30 to 20.
		"ipm-search": -27.5, "alie-search": 2.75 - 10*3.0957,
	} {
		v := view{mean: make([]float32, 1), deviation: make([]float32, 1), harm: func(forged []float32) float64 {
			if forged[0] < -30 || forged[0] > 20 {
				return 0
			}
			return math.Abs(float64(forged[0]) - 2.75)
		}}
		forged, tolerance := make([]float32, 1), 1e-4
		v.observe([][]float32{{0}, {1}, {3}, {7}}, forged)
		if a := attacks[name]; a.factor != nil {
			v.factor = a.factor(5, 1)
		} else if strings.HasSuffix(name, "search") {
			tolerance = 2.5 // it may get closer to the edge
		}
		if attacks[name].together(forged, &v); math.Abs(float64(forged[0])-want) > tolerance {
			t.Errorf("%s sends %v, want %v", name, forged[0], want)
		}
	}
	if a, b := alieFactor(25, 5), alieFactor(50, 24); math.Abs(a-0.2533) > 1e-4 || math.Abs(b-1.4261) > 1e-4 {
		t.Errorf("ALIE's z is %v and %v", a, b)
	}
}

func TestGradientsMatchTheirLosses(t *testing.T) {
	train, test := digits.Load()
	for _, task := range []Task{Synthetic{Quadratic, 7}, Synthetic{Regression, 7}, Synthetic{Logistic, 7}, Classification{Train: train, Test: test, Hidden: 5, Ridge: 0.01}} {
		// Dealing again replays the same examples.
		evaluate := func(params []float32) ([]float32, float64) {
			random := rand.New(rand.NewPCG(1, 1))
			problem, err := task.Deal(Scenario{Devices: 2, Partition: Even, Batch: 8}, random)
			if err != nil {
				t.Fatal(err)
			}
			gradient := make([]float32, task.Size())
			return gradient, problem.Gradient(gradient, params, Request{Batch: 8, Random: random})
		}
		params := make([]float32, task.Size())
		addNoise(params, 0.3, rand.New(rand.NewPCG(2, 2)))
		gradient, before := evaluate(params)
		const step = 1e-3
		for j, g := range gradient {
			params[j] += step * g
		}
		_, after := evaluate(params)
		if ratio := (after - before) / step / simd.Dot(gradient, gradient); math.Abs(ratio-1) > 0.01 {
			t.Errorf("%T of size %d: the loss rises %v times as fast as its gradient says", task, task.Size(), ratio)
		}
	}
}

func TestReadIDX(t *testing.T) {
	images := []byte{0, 0, 8, 3, 0, 0, 0, 2, 0, 0, 0, 1, 0, 0, 0, 2, 0, 255, 51, 0}
	labels := []byte{0, 0, 8, 1, 0, 0, 0, 2, 4, 1}
	data, err := ReadIDX(bytes.NewReader(images), bytes.NewReader(labels))
	if err != nil || data.Features != 2 || data.Classes != 5 || !slices.Equal(data.Values, []float32{0, 1, 0.2, 0}) || !slices.Equal(data.Labels, []int{4, 1}) {
		t.Errorf("%+v, %v", data, err)
	}
	for want, bad := range map[string][]byte{
		"not an IDX":            []byte("label,pixel"),
		"cut short":             images[:9],
		"does not hold":         images[:len(images)-1],
		"must hold":             {0, 0, 8, 2, 255, 255, 255, 255, 255, 255, 255, 255},
		"1 images but 2 labels": {0, 0, 8, 1, 0, 0, 0, 1, 7},
	} {
		if _, err := ReadIDX(bytes.NewReader(bad), bytes.NewReader(labels)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
