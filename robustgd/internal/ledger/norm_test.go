package ledger

import (
	"math"
	"math/rand/v2"
	"testing"
)

func TestAccumulate(t *testing.T) {
	inf := math.Inf(1)
	for _, c := range []struct{ norm, discount, term, t, want float64 }{
		{3, 1, 4, 2, 5},
		{6, 0.5, 4, 1, 7},
		{1e300, 0.9, 1e300, 2, 1.345362404707e300},
		{1e-300, 0.9, 3e-300, 50, 3e-300},
		{0, 0.9, 0, 3, 0},
		{2, 0.9, 1.9, 1001, 1.9},
		{2, 0.9, 1, inf, 1.8},
		{inf, 1, inf, 2, inf},
	} {
		if got := Accumulate(c.norm, c.discount, c.term, c.t); got != c.want && !(math.Abs(got/c.want-1) < 1e-9) {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}

func TestNormsOfNoise(t *testing.T) {
	const size, draws = 500, 100
	random := rand.New(rand.NewPCG(1, 2))
	noise := make([]float64, size)
	at := func(j int) float64 { return noise[j] }
	for _, q := range []float64{1, 1.5, 2, 4, 1000, math.Inf(1)} {
		var mean float64
		for range draws {
			for j := range noise {
				noise[j] = random.NormFloat64()
			}
			norm := qNorm(size, q, at)
			mean += norm / draws
			if euclidean := qNorm(size, 2, at); euclidean > ToEuclidean(size, q)*norm {
				t.Fatalf("q = %v: a norm of %v cannot be %v long", q, norm, euclidean)
			}
		}
		if ratio := mean / noiseNorm(size, q); ratio < 0.8 || ratio > 1.01 {
			t.Errorf("q = %v: the mean norm is %v times its bound", q, ratio)
		}
	}
}
