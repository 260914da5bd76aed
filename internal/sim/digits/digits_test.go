package digits_test

import (
	"slices"
	"testing"

	"github.com/robustgd/robustgd/internal/sim/classify"
	"github.com/robustgd/robustgd/internal/sim/digits"
)

// The figures are those of sklearn.datasets.load_digits.
func TestImagesAreScikitLearns(t *testing.T) {
	train, test := digits.Load()
	if train.Len() != 1442 || test.Len() != 355 {
		t.Errorf("the split is %d and %d, want 1442 and 355", train.Len(), test.Len())
	}
	counts, ink := make([]int, 10), 0.0
	for _, set := range []classify.Dataset{train, test} {
		for i, label := range set.Labels {
			counts[label]++
			for _, pixel := range set.Example(i) {
				ink += 16 * float64(pixel)
			}
		}
	}
	if want := []int{178, 182, 177, 183, 181, 182, 181, 179, 174, 180}; !slices.Equal(counts, want) || ink != 561718 {
		t.Errorf("images of each digit: %v, want %v; sum of pixels %v, want 561718", counts, want, ink)
	}
}

func TestSoftmaxLearnsThem(t *testing.T) {
	train, test := digits.Load()
	model := classify.Softmax{Data: train, Ridge: 1e-4}
	params, gradient := make([]float32, model.Size()), make([]float32, model.Size())
	for range 100 {
		model.Gradient(gradient, params, train.All())
		for i, g := range gradient {
			params[i] -= 2 * g
		}
	}
	if got := (classify.Softmax{Data: test}).Accuracy(params); got < 0.94 {
		t.Errorf("held-out accuracy is %.3f, want 0.94 or more", got)
	}
}
