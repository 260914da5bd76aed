package ledger

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/robustgd/robustgd/internal/pnorm"
)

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
			if euclidean := qNorm(size, 2, at); euclidean > pnorm.ToEuclidean(size, q)*norm {
				t.Fatalf("q = %v: a norm of %v cannot be %v long", q, norm, euclidean)
			}
		}
		if ratio := mean / noiseNorm(size, q); ratio < 0.8 || ratio > 1.01 {
			t.Errorf("q = %v: the mean norm is %v times its bound", q, ratio)
		}
	}
}
