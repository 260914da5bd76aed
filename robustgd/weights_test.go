package robustgd_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/floats"

	"github.com/robustgd/robustgd/robustgd"
	"github.com/robustgd/robustgd/robustgd/optim"
)

// cappedClaims finds the cap by bisection, as a check on the engine's formula.
func cappedClaims(claims []uint32, tolerate int) (weights []float64) {
	n := len(claims)
	low, high := float64(slices.Min(claims)), float64(slices.Max(claims))
	for range 200 {
		limit := (low + high) / 2
		weights = weights[:0]
		for _, claim := range claims {
			weights = append(weights, min(float64(claim), limit))
		}
		if held := floats.Sum(slices.Sorted(slices.Values(weights))[n-tolerate:]); held > floats.Sum(weights)*max(1.0/3, float64(tolerate)/float64(n)) {
			high = limit
		} else {
			low = limit
		}
	}
	return weights
}

func TestSizesCount(t *testing.T) {
	for _, rule := range []string{"auto", "mean"} {
		for _, s := range []robustgd.Settings{
			{Weights: map[string]float64{"c1": 200, "c2": 10_000, "absent": 100}, ClaimedWeights: true},
			{ClaimedWeights: true, Tolerate: new(0)},
		} {
			s.Size, s.Clients, s.Aggregator, s.Optimizer = 1, 3, rule, optim.Settings{Step: 1}
			r := start(t, s)
			gradients := r.named([]float32{0}, []float32{-0.1}, []float32{-1})
			gradients[0].Examples, gradients[1].Examples, gradients[2].Examples = 100, 200, 10_000
			r.send(gradients)
			near(t, fmt.Sprintf("the step of %+v", s), r.Model()[0], 10_020.0/10_300)
			near(t, "the largest site's share", r.Shares()["c2"].Share, 10_000.0/10_300)
		}
	}
}

func TestClaimsAreCapped(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 300 {
		s := model(1, 3+random.IntN(12))
		s.Aggregator, s.ClaimedWeights, s.Tolerate = "mean", true, new(random.IntN((s.Clients+1)/2))
		r := start(t, s)
		gradients, claims := r.named(r.honest()...), make([]uint32, s.Clients)
		for i := range gradients {
			claims[i] = uint32(math.MaxUint32) >> random.IntN(32)
			gradients[i].Examples = claims[i]
		}
		r.send(gradients)
		want := cappedClaims(claims, *s.Tolerate)
		for i := range want {
			near(t, fmt.Sprintf("share %d of %v with tolerate = %d", i, claims, *s.Tolerate), r.Shares()[fmt.Sprint("c", i)].Share, want[i]/floats.Sum(want))
		}
	}
}

func TestAClientWithNoClaimGetsTheMedian(t *testing.T) {
	s := model(1, 4)
	s.Aggregator, s.ClaimedWeights, s.Tolerate = "mean", true, new(0)
	r := start(t, s)
	gradients := r.named(r.honest()...)
	gradients[0].Examples, gradients[1].Examples, gradients[2].Examples = 1, 10, 79
	r.send(gradients)
	near(t, "its share", r.Shares()["c3"].Share, 0.1)
}

func TestWeightsAreRefusedWithTheReason(t *testing.T) {
	for want, change := range map[string]func(*robustgd.Settings){
		"median counts clients":     func(s *robustgd.Settings) { s.Aggregator = "median" },
		"nnm + mean counts clients": func(s *robustgd.Settings) { s.Aggregator, s.Before = "mean", []string{"nnm"} },
		"finite number above 0":     func(s *robustgd.Settings) { s.Weights["a"] = math.NaN() },
		"revoke it":                 func(s *robustgd.Settings) { s.Weights["a"] = 0 },
		"times the smallest":        func(s *robustgd.Settings) { s.Weights["b"] = 1e300 },
		"a name must be":            func(s *robustgd.Settings) { s.Weights["a b"] = 1 },
	} {
		s := model(1, 5)
		s.Weights = map[string]float64{"a": 1}
		change(&s)
		if _, err := s.Resolve(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestProtectionSaysWhatWeightsCost(t *testing.T) {
	for _, c := range []struct {
		clients int
		weights map[string]float64
		want    string
	}{
		{6, map[string]float64{"big": 10_000, "b": 3000, "c": 1000, "d": 100}, "does not withstand big: "},
		{10, map[string]float64{"a": 3, "b": 3, "c": 1}, "does not withstand a, b together"},
		{10, map[string]float64{"a": 2, "b": 2, "c": 1}, "whatever they send.$"},
		{6, nil, "no client can hold more than a third"},
		{10, nil, "no 2 together can hold more than a third"},
		{3, nil, "Claimed sizes have no effect"},
	} {
		s := model(1, c.clients)
		s.Weights, s.ClaimedWeights = c.weights, true
		if got := start(t, s).Plan().Protection(); !strings.Contains(got+"$", c.want) {
			t.Errorf("%v: got %q, want %q", c.weights, got, c.want)
		}
	}
}

func TestAChargeIsInProportionToTheWeight(t *testing.T) {
	spent := func(weights map[string]float64) float64 {
		s := model(4, 7)
		s.Weights, s.Budget.Scale = weights, new(1e9)
		r := start(t, s)
		r.run(1, 0)
		return r.Status().Spent
	}
	if got := spent(map[string]float64{"c0": 2, "c1": 1}) / spent(nil); math.Abs(got-2.0/8*7) > 0.01 {
		t.Errorf("twice the weight costs %v times as much", got)
	}
}

func TestExposureBoundsTheErrorUnderAnyWeights(t *testing.T) {
	for seed := range uint64(400) {
		random := rand.New(rand.NewPCG(seed, 5))
		s := model(pick(random, 1, 3, 40), 3+random.IntN(8))
		s.Aggregator, s.Tolerate, s.Optimizer = pick(random, "auto", "mean"), new(1+random.IntN((s.Clients-1)/2)), optim.Settings{Step: 1}
		s.MaxGradient, s.Weights = pick(random, nil, new(1.0)), map[string]float64{}
		for i := range s.Clients {
			s.Weights[fmt.Sprint("c", i)] = math.Exp(random.NormFloat64())
		}
		r := start(t, s)
		rows, lie := r.honest(), pick(random, float32(-1), 0, 5, 1e30)
		mean, total := make([]float64, s.Size), 0.0
		for i, row := range rows {
			weight := s.Weights[fmt.Sprint("c", i)]
			for j := range row {
				if i < *s.Tolerate {
					row[j] *= lie
				} else {
					mean[j] += weight * float64(row[j])
				}
			}
			if i >= *s.Tolerate {
				total += weight
			}
		}
		r.step(rows...)
		floats.Scale(-1/total, mean)
		if off, exposure := floats.Distance(r.Model(), mean, 2), r.Status().Exposure; !(off <= exposure*(1+1e-9)+1e-12) {
			t.Fatalf("seed %d: the step is %v from the honest mean, but exposure is %v", seed, off, exposure)
		}
	}
}

// With c5 away, c0 has most of the round's weight. It was not named as trusted, so it must not be.
func TestNobodyComesToBeTrustedInAShortRound(t *testing.T) {
	s := model(4, 6)
	s.Weights = map[string]float64{"c5": 10_000, "c0": 3000, "c1": 1000, "c2": 100}
	for _, present := range [][]int{{0, 1, 2}, {0, 2, 3, 4}, {0, 1, 2, 3, 4}, {0, 2, 5}} {
		r := start(t, s)
		if text := r.Plan().Protection(); !strings.Contains(text, "does not withstand c5: ") {
			t.Fatal(text)
		}
		all := r.named(r.honest()...)
		all[0].Values[0] = 3e38
		var gradients []robustgd.Gradient
		for _, i := range present {
			gradients = append(gradients, all[i])
		}
		if r.send(gradients); math.Abs(r.Model()[0]) > 1 || r.Status().Steps != 1 {
			t.Errorf("with the clients %v the model is %v after %d steps", present, r.Model(), r.Status().Steps)
		}
		if share := r.Shares()["c5"].Share; slices.Contains(present, 5) && share < 0.9 {
			t.Errorf("the trusted client has the share %v", share)
		}
	}
}
