package rank

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestSelectAgreesWithASort(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	odd := []float64{math.NaN(), math.Inf(1), math.Inf(-1), 0, math.MaxFloat64}
	for range 2000 {
		v, levels, oddShare := make([]float64, 1+rng.IntN(100)), 1+rng.IntN(200), rng.Float64()*float64(rng.IntN(2))
		for i := range v {
			if v[i] = float64(rng.IntN(levels)); rng.Float64() < oddShare {
				v[i] = odd[rng.IntN(len(odd))]
			}
		}
		n, sorted := rng.IntN(len(v)), slices.Sorted(slices.Values(v))
		got := Select(v, n)
		slices.Sort(v[:n])
		slices.Sort(v[n+1:])
		if cmp.Compare(got, sorted[n]) != 0 || slices.Compare(v, sorted) != 0 {
			t.Fatalf("rank %d of %v is %v, and leaves the parts %v", n, sorted, got, v)
		}
	}
}
