package aggregate

import (
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"
)

// A fleet says where honest values lie, and what liars send.
type fleet struct {
	name           string
	centre, spread float64
	lie            func(rng *rand.Rand) float64 // nil: the liars are honest too
	whole          bool                         // values are integers, so that ties abound
}

func huge(rng *rand.Rand) float64 { return math.Copysign(3e38, rng.NormFloat64()) }

var fleets = []fleet{
	{name: "honest", centre: 0.5, spread: 1},
	{name: "ties", centre: 2, spread: 2, whole: true},
	{name: "colluders", centre: 0.5, spread: 1, lie: func(*rand.Rand) float64 { return 1 }},
	{name: "huge liars", centre: 0.5, spread: 1, lie: huge},
	{name: "all huge", centre: 1e37, spread: 3.3e38},
	{name: "tiny", centre: 1e-30, spread: 1e-30, lie: huge},
	{name: "subnormal", centre: 1e-40, spread: 1e-40},
	{name: "far from the origin", centre: 1e6, spread: 50, lie: func(*rand.Rand) float64 { return 0 }},
	{name: "in agreement", centre: 0.1, lie: huge},
}

// draw returns n shuffled rows with f liars, and one honest row more.
func (fl fleet) draw(rng *rand.Rand, n, f, size int) (rows [][]float32, honest []float32) {
	for i := range n + 1 {
		row := make([]float32, size)
		for k := range row {
			x := fl.centre + fl.spread*(2*rng.Float64()-1)
			if i < f && fl.lie != nil {
				x = fl.lie(rng)
			} else if fl.whole {
				x = math.Round(x)
			}
			row[k] = float32(x)
		}
		rows = append(rows, row)
	}
	rng.Shuffle(n, func(i, j int) { rows[i], rows[j] = rows[j], rows[i] })
	return rows[:n], rows[n]
}

// ulp is the spacing of float32 among the honest values.
func (fl fleet) ulp() float64 { return max(0x1p-23*(fl.centre+fl.spread), math.SmallestNonzeroFloat32) }

func minimumOf(t testing.TB, s Settings) int {
	t.Helper()
	minimum, err := s.Minimum()
	if err != nil {
		t.Fatal(err)
	}
	return minimum
}

func checkAgainstOracle(t *testing.T, s Settings, fl fleet, rows [][]float32, reference []float32) {
	t.Helper()
	before := widened(rows)
	x := before
	for _, stage := range s.Before {
		x = map[string]func(matrix, int) matrix{"arc": oracleARC, "nnm": oracleMixing}[stage](x, s.Tolerate)
	}
	want := oracleRule(s.Rule, x, widened([][]float32{reference})[0], s.Tolerate)
	if floats.HasNaN(want) {
		return // FLTrust trusts nobody
	}
	tolerance := 1e-4 * fl.ulp()
	if len(s.Before) > 0 {
		tolerance = fl.ulp()
	} else if s.Rule == "auto" { // its ball is measured from distances that were added in float32
		tolerance = fl.ulp() + 1e-3*fl.spread
	}
	for k, got := range once(t, s, rows, reference) {
		if !(math.Abs(got-want[k]) <= tolerance+1e-12*math.Abs(want[k])) {
			t.Fatalf("%+v, %s, %d × %d: value %d is %g, want %g", s, fl.name, len(rows), len(want), k, got, want[k])
		}
	}
	if !slices.EqualFunc(widened(rows), before, slices.Equal) {
		t.Fatalf("%+v changed its input", s)
	}
}

func TestRulesMatchTheirDefinitions(t *testing.T) {
	all := []Settings{
		{Rule: "trimmed-mean", Before: []string{"nnm"}},
		{Rule: "median", Before: []string{"arc", "nnm"}},
		{Rule: "trimmed-mean", Before: []string{"nnm", "arc"}},
		{Rule: "fltrust", Before: []string{"arc"}},
	}
	for _, rule := range Rules() {
		if rule != "geometric-median" {
			all = append(all, Settings{Rule: rule})
		}
	}
	for _, s := range all {
		t.Run(fmt.Sprint(s.Rule, s.Before), func(t *testing.T) {
			rng := rand.New(rand.NewPCG(1, 2))
			for _, fl := range fleets {
				for _, size := range []int{1, 2, 3, 5, 31, 32, 70, 1100} {
					s.Tolerate = max(count(s.Rule == "auto"), rng.IntN(4))
					n := max(minimumOf(t, s), 2*s.Tolerate+1) + rng.IntN(6)
					rows, reference := fl.draw(rng, n, s.Tolerate, size)
					checkAgainstOracle(t, s, fl, rows, reference)
				}
			}
		})
	}
}

func TestLargeFleetsMatchTheDefinitions(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 4))
	for _, fl := range fleets[:4] {
		for rule, n := range map[string]int{"auto": 261, "multi-krum": 131, "median": 300, "bulyan": 45} {
			rows, reference := fl.draw(rand.New(rand.NewPCG(uint64(n), 4)), n, n/5, 37)
			checkAgainstOracle(t, Settings{Rule: rule, Tolerate: n / 5}, fl, rows, reference)
		}
		rows, reference := fl.draw(rng, 5, 1, 70_001)
		checkAgainstOracle(t, Settings{Rule: "auto", Tolerate: 1}, fl, rows, reference)
		rows, reference = fl.draw(rng, 261, 52, 37)
		checkAgainstOracle(t, Settings{Rule: "trimmed-mean", Before: []string{"nnm"}, Tolerate: 52}, fl, rows, reference)
	}
}

// At the geometric median the unit vectors towards the rows cancel, but for what rows at the point absorb.
func TestGeometricMedianBalancesThePulls(t *testing.T) {
	rng := rand.New(rand.NewPCG(5, 6))
	for _, fl := range fleets {
		for _, size := range []int{20, 70, 2100} {
			rows, _ := fl.draw(rng, 7+rng.IntN(6), 2, size)
			median := once(t, Settings{Rule: "geometric-median", Tolerate: 2}, rows, nil)
			pull, absorbed := make([]float64, size), 0.0
			for _, way := range widened(rows) {
				floats.Sub(way, median)
				if distance := floats.Norm(way, 2); distance > 1e-4*fl.spread {
					floats.AddScaled(pull, 1/distance, way)
				} else {
					absorbed++
				}
			}
			if got := floats.Norm(pull, 2); !(got <= absorbed+1e-4) {
				t.Errorf("%s, %d values: the pulls add up to %g", fl.name, size, got)
			}
		}
	}
}

// everyPipeline returns each rule alone and after each stage, and the clipped mean.
func everyPipeline(f int) []Settings {
	all := []Settings{{}, {Tolerate: f}, {Rule: "median", Before: Stages(), Tolerate: f}}
	for _, rule := range Rules()[1:] {
		all = append(all, Settings{Rule: rule, Tolerate: f})
		for _, stage := range Stages() {
			all = append(all, Settings{Rule: rule, Before: []string{stage}, Tolerate: f})
		}
	}
	return all
}

func TestLiarsCannotDragARobustRuleAway(t *testing.T) {
	rng := rand.New(rand.NewPCG(7, 8))
	for _, s := range everyPipeline(2)[1:] {
		if s.Rule == "mean" || s.Rule == "fltrust" {
			continue // one is not robust, and the other keeps only a direction
		}
		for _, fl := range fleets {
			if fl.lie == nil || fl.spread == 0 && len(s.Before) > 0 && s.Before[0] == "arc" {
				continue // ARC makes liars as long as the honest rows, however well those agree
			}
			rows, _ := fl.draw(rng, 23, 2, 40)
			for _, got := range once(t, s, rows, nil) {
				if !(math.Abs(got-fl.centre) <= fl.spread+fl.ulp()) {
					t.Fatalf("%+v, %s: got %g, outside the honest range", s, fl.name, got)
				}
			}
		}
	}
}

func TestThreadsNeverChangeAResult(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	for _, shape := range [][2]int{{13, 66_000}, {270, 40}} {
		rows, reference := fleets[2].draw(rand.New(rand.NewPCG(9, 10)), shape[0], 1, shape[1])
		for _, s := range everyPipeline(1) {
			if len(s.Before) == 1 && s.Rule != "krum" {
				continue
			}
			runtime.GOMAXPROCS(1)
			want := once(t, s, rows, reference)
			runtime.GOMAXPROCS(5)
			if !slices.Equal(once(t, s, rows, reference), want) {
				t.Errorf("%+v on %v differs between one thread and five", s, shape)
			}
		}
	}
}
