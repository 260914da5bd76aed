package aggregate

import (
	"math/rand/v2"
	"testing"

	"gonum.org/v1/gonum/floats"
)

// Whether it settles the search or hands it over, the hull must not change the answer.
func TestTheHullFindsWhatTheWalkFinds(t *testing.T) {
	const size = 600
	rng := rand.New(rand.NewPCG(13, 14))
	for _, c := range []struct {
		fleet   fleet
		n       int
		settles bool
	}{
		{fleet{name: "honest", centre: 0.5, spread: 1}, mostHullRows, true},
		{fleet{name: "all huge", spread: 3.3e38}, 11, true},
		{fleet{name: "subnormal", spread: 1e-40}, 11, true},
		{fleet{name: "far from the origin", centre: 1e7, spread: 4}, 11, true},
		{fleet{name: "near liars", spread: 1, lie: func(*rand.Rand) float64 { return 4 }}, 11, true},
		{fleet{name: "far liars", spread: 1, lie: func(*rand.Rand) float64 { return 1e4 }}, 11, false},
		{fleet{name: "huge liars", spread: 1, lie: huge}, 11, false},
		{fleet{name: "median at a row", spread: 1, lie: func(*rand.Rand) float64 { return 0 }}, 7, false},
		{fleet{name: "in agreement", centre: 0.1}, 11, false},
	} {
		rows, _ := c.fleet.draw(rng, c.n, 2, size)
		g := newGeometricMedian(newBuilder(sized(Settings{}, rows), false))
		if err := g.hull.start(rows); err != nil || g.searchHull() != c.settles {
			t.Errorf("%s: want settled = %t, with error %v", c.fleet.name, c.settles, err)
		}
		want := make([]float64, size)
		if err := g.walk(want, rows); err != nil {
			t.Fatal(err)
		}
		got := once(t, Settings{Rule: "geometric-median"}, rows, nil)
		if gap := floats.Distance(got, want, 2); !(gap <= 1e-6*g.walker.medianDistance()) {
			t.Errorf("%s: %g apart, with rows %g away", c.fleet.name, gap, g.walker.medianDistance())
		}
	}
}
