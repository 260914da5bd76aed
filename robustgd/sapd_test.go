package robustgd_test

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/robustgd/robustgd/robustgd"
	"github.com/robustgd/robustgd/robustgd/optim"
)

func weighed() robustgd.Settings {
	s := model(1, 3)
	s.Tolerate, s.Optimizer.Method = new(0), optim.SAPD
	return s
}

// pull answers for clients whose losses are (x − centre)²/2.
func (r *rig) pull(centres ...float32) []robustgd.Gradient {
	gradients := r.named(make([][]float32, len(centres))...)
	for i, centre := range centres {
		offset := r.Params()[0] - centre
		gradients[i].Values, gradients[i].Loss = []float32{offset}, offset*offset/2
	}
	return gradients
}

func TestSAPDRefusesWhatItCannotHonour(t *testing.T) {
	for want, change := range map[string]func(*robustgd.Settings){
		"tolerate must be 0":         func(s *robustgd.Settings) { s.Tolerate = nil },
		`aggregator "median" cannot`: func(s *robustgd.Settings) { s.Aggregator = "median" },
		"before cannot":              func(s *robustgd.Settings) { s.Aggregator, s.Before = "mean", []string{"nnm"} },
	} {
		s := weighed()
		change(&s)
		if _, err := s.Resolve(); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	r := start(t, weighed())
	if err := r.Step(r.named([]float32{1}, []float32{1}, []float32{1})); err == nil || !strings.Contains(err.Error(), "no finite loss") || !r.Plan().Round.NeedsLoss {
		t.Errorf("gradients without a loss gave %v", err)
	}
}

func TestSAPDLeansTowardsTheWorstClientAcrossRestarts(t *testing.T) {
	steady, stopped := start(t, weighed()), start(t, weighed())
	for range 150 {
		steady.send(steady.pull(0, 0, 3))
		stopped.send(stopped.pull(0, 0, 3))
		stopped.restart()
	}
	if !bytes.Equal(steady.encoded(), stopped.encoded()) {
		t.Error("restarts changed the state")
	}
	if x, weights := steady.Model()[0], steady.Status().Weights; x < 1.3 || x > 1.7 || weights["c2"] < 0.45 || weights["c0"] != weights["c1"] {
		t.Errorf("the model is %v, with the weights %v; the plain mean gives 1", x, weights)
	}
}

func TestSAPDRemembersFewClients(t *testing.T) {
	r := start(t, weighed())
	for round := range 100 {
		gradients := r.pull(0, 1, 2)
		gradients[0].Client = fmt.Sprint("passer", round)
		r.send(gradients)
	}
	if state, _ := r.State(); len(state.Optimizer.Weights) != 12 || len(r.Status().Weights) != 3 {
		t.Errorf("remembered %v, and reported %v", state.Optimizer.Weights, r.Status().Weights)
	}
}
