package aggregate

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/tphakala/simd/f64"
)

func TestTheShortlistKeepsTheBestAnchor(t *testing.T) {
	rng, rows, leftOff := rand.New(rand.NewPCG(3, 4)), 0, 0
	for range 3000 {
		c := drawContest(rng)
		n := len(c.rows)
		auto := mustNew(t, Settings{Rule: "auto", Tolerate: c.tolerate, Size: len(c.rows[0]), MaxInputs: n}).Auto()
		auto.Measure(c.rows)
		auto.Choose(c.standings)
		costs := make([]float64, n)
		for i := range costs {
			costs[i] = f64.DotProduct(auto.core.around(i, 0))
			leftOff += count(math.IsInf(auto.core.costs[i], 1))
		}
		if best := slices.Index(costs, slices.Min(costs)); auto.core.costs[best] != costs[best] {
			t.Fatalf("row %d is the best anchor by %v, but the shortlist leaves %v", best, costs, auto.core.costs)
		}
		rows += n
	}
	if leftOff < rows/4 {
		t.Errorf("only %d of %d rows were left off", leftOff, rows)
	}
}
