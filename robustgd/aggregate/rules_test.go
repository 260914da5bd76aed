package aggregate

import (
	"math"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"
)

// line makes a row of one value from each.
func line(values ...float32) (rows [][]float32) {
	for _, x := range values {
		rows = append(rows, []float32{x})
	}
	return rows
}

// sized fits settings to rows, with room to spare.
func sized(s Settings, rows [][]float32) Settings {
	s.Size, s.MaxInputs = len(rows[0]), len(rows)+3
	return s
}

func mustNew(t testing.TB, s Settings) *Aggregator {
	t.Helper()
	a, err := New(s)
	if err != nil {
		t.Fatal(err)
	}
	return a
}

func mustAggregate(t testing.TB, a *Aggregator, rows [][]float32, reference []float32) []float64 {
	t.Helper()
	dst := slices.Repeat([]float64{math.NaN()}, len(rows[0]))
	if err := a.Aggregate(dst, rows, reference, 0); err != nil {
		t.Fatal(err)
	}
	return dst
}

func once(t testing.TB, s Settings, rows [][]float32, reference []float32) []float64 {
	t.Helper()
	return mustAggregate(t, mustNew(t, sized(s, rows)), rows, reference)
}

func TestWorkedExamples(t *testing.T) {
	x, corner := line(0, 1, 3, 7, 100), (3-math.Sqrt(3))/6
	for _, c := range []struct {
		rule string
		rows [][]float32
		want []float64
	}{
		{"auto", line(0, 1, 3, 7, 9), []float64{4}},
		{"auto", line(0, 1, 3, 7, 1e30), []float64{2.75}},
		{"mean", x, []float64{22.2}},
		{"median", x, []float64{3}},
		{"median", x[:4], []float64{2}},
		{"trimmed-mean", x, []float64{11.0 / 3}},
		{"krum", x, []float64{1}},
		{"krum", line(3, 2, 1, 0, 100), []float64{2}}, // 2 and 1 tie
		{"multi-krum", x, []float64{2.75}},
		{"bulyan", line(0, 1, 4, 9, 11, 12, 100), []float64{5.0 / 3}},
		{"geometric-median", x, []float64{3}},
		{"geometric-median", [][]float32{{0, 0}, {1, 0}, {0, 1}}, []float64{corner, corner}},
		{"fltrust", [][]float32{{3, 4}, {-1, 0}, {10, 0}, {0, 0}}, []float64{1.7, 0.6}},
	} {
		got := once(t, Settings{Rule: c.rule, Tolerate: 1}, c.rows, []float32{2, 0})
		if !floats.EqualApprox(got, c.want, 2e-6) {
			t.Errorf("%s of %v = %v, want %v", c.rule, c.rows, got, c.want)
		}
	}
}

func stageOutput(t *testing.T, s Settings, name string, rows [][]float32, round uint64) []float32 {
	t.Helper()
	out, err := newBuilder(sized(s, rows), false).newStage(name).apply(rows, round)
	if err != nil {
		t.Fatal(err)
	}
	return slices.Concat(out...)
}

func TestWorkedStages(t *testing.T) {
	for name, want := range map[string][]float32{"nnm": {2.75, 2.75, 2.75, 2.75, 27.75}, "arc": {0, 1, 3, 7, 7}} {
		if got := stageOutput(t, Settings{Tolerate: 1}, name, line(0, 1, 3, 7, 100), 0); !slices.Equal(got, want) {
			t.Errorf("%s = %v, want %v", name, got, want)
		}
	}
	if got := clippedRows(242, 33); got != 57 {
		t.Errorf("ARC clips %d of 242, want 57; floating point gives 56", got)
	}
}

func TestBucketingShufflesBySeedAndRound(t *testing.T) {
	seen, x := map[[3]float32]bool{}, line(0, 1, 3, 7, 100)
	differences := 0
	for round := range uint64(500) {
		buckets := stageOutput(t, Settings{Seed: 1}, "bucketing", x, round)
		seen[[3]float32(buckets)] = true
		if total := 2*buckets[0] + 2*buckets[1] + buckets[2]; total != 111 {
			t.Fatalf("buckets %v do not hold each row once", buckets)
		}
		if again := stageOutput(t, Settings{Seed: 1}, "bucketing", x, round); !slices.Equal(again, buckets) {
			t.Fatalf("round %d gave %v, and then %v", round, buckets, again)
		}
		differences += count(!slices.Equal(stageOutput(t, Settings{Seed: 2}, "bucketing", x, round), buckets))
	}
	if len(seen) != 30 || !seen[[3]float32{51.5, 3.5, 1}] || differences < 450 {
		t.Errorf("saw %d of the 30 bucketings, and another seed changed %d of 500", len(seen), differences)
	}
}

func TestCentredClippingStepsWithAFixedRadius(t *testing.T) {
	rows, centre := line(0, 1, 3, 7, 100), []float64{0}
	w := newWalker(newBuilder(sized(Settings{}, rows), false))
	for _, want := range []float64{1.4, 2.16} {
		if err := w.start(centre, rows); err != nil {
			t.Fatal(err)
		}
		w.clipWeights(2)
		if err := w.step(move); err != nil || math.Abs(centre[0]-want) > 1e-12 {
			t.Fatalf("centre = %v, %v; want %v", centre, err, want)
		}
	}
}

func TestCentredClippingKeepsUpWithAnyChangeOfScale(t *testing.T) {
	a := mustNew(t, Settings{Rule: "centered-clipping", Tolerate: 1, Size: 1, MaxInputs: 5})
	for _, x := range []float32{1, 1e30, -1e-30, 5} {
		got := mustAggregate(t, a, line(x, 1.01*x, 0.99*x, x, 3e38), nil)[0]
		if math.Abs(got/float64(x)-1) > 0.02 {
			t.Errorf("got %g among rows near %g", got, x)
		}
	}
}

func TestGeometricMedianReportsRunningOut(t *testing.T) {
	// With an angle just under 120°, the median is barely off that corner, and each step gains little.
	a := mustNew(t, Settings{Rule: "geometric-median", Size: 2, MaxInputs: 3})
	for _, c := range []struct {
		height    float32
		converged bool
	}{{0.58, false}, {2, true}} {
		mustAggregate(t, a, [][]float32{{-1, 0}, {1, 0}, {0, c.height}}, nil)
		if a.Converged() != c.converged {
			t.Errorf("at height %g, Converged = %t", c.height, a.Converged())
		}
	}
}

func TestClippedMean(t *testing.T) {
	repeat := func(x float32, n int) []float32 { return slices.Repeat([]float32{x}, n) }
	for name, c := range map[string]struct {
		stream []float32
		want   float64
	}{
		"does not clip before five":     {[]float32{1, 1, 1, 1000}, 1000},
		"clips to four medians":         {[]float32{1, -2, 3, 4, 5, -3e38}, -14},
		"learns after zeros":            {append(repeat(0, 200), 7), 7},
		"keeps its scale through zeros": {slices.Concat(repeat(1, 5), repeat(0, 200), repeat(1000, 1)), 4},
		"resists a burst":               {slices.Concat(repeat(1, 200), repeat(1000, 49)), 4},
		"follows lasting growth":        {slices.Concat(repeat(1, 200), repeat(1000, 50)), 1000},
	} {
		a := mustNew(t, Settings{Size: 1, MaxInputs: 1})
		var got float64
		for _, x := range c.stream {
			got = mustAggregate(t, a, line(x), nil)[0]
		}
		if math.Abs(got-c.want) > 1e-9 {
			t.Errorf("%s: got %g, want %g", name, got, c.want)
		}
	}
	// The last hundred rows of a large round are not its history.
	rows := line(slices.Concat(repeat(1, 900), repeat(1e9, 100))...)
	if got := once(t, Settings{}, rows, nil)[0]; math.Abs(got-1.3) > 1e-9 {
		t.Errorf("a round of 1,000 gave %g, want 1.3", got)
	}
}
