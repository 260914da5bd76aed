package aggregate

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/fxamacker/cbor/v2"

	"github.com/robustgd/robustgd/internal/setting"
)

func TestMinimum(t *testing.T) {
	for _, c := range []struct {
		rule, before string
		want         int
	}{
		{"", "", 7}, {"mean", "", 1}, {"median", "", 7}, {"trimmed-mean", "", 7}, {"krum", "", 9},
		{"multi-krum", "", 9}, {"bulyan", "", 15}, {"geometric-median", "", 7}, {"centered-clipping", "", 7},
		{"fltrust", "", 1}, {"mean", "arc", 7}, {"fltrust", "nnm", 7}, {"median", "bucketing", 13},
		{"mean", "nnm bucketing", 7}, {"mean", "bucketing nnm", 13},
	} {
		if got := minimumOf(t, Settings{Rule: c.rule, Before: strings.Fields(c.before), Tolerate: 3}); got != c.want {
			t.Errorf("%q after %q takes %d, want %d", c.rule, c.before, got, c.want)
		}
	}
}

func TestBadSettingsNameTheirKey(t *testing.T) {
	for _, c := range []struct {
		Settings
		key, problem string
	}{
		{Settings{Rule: "Krum"}, "aggregator", "multi-krum"},
		{Settings{Rule: "krum", Before: []string{"clip"}}, "before", "arc, nnm, bucketing"},
		{Settings{Rule: "krum", Before: []string{"arc", "arc"}}, "before", "twice"},
		{Settings{Before: []string{"arc"}}, "before", "named aggregator"},
		{Settings{Tolerate: -1}, "tolerate", "-1"},
		{Settings{Tolerate: math.MaxInt}, "tolerate", "must be from 0"},
		{Settings{MaxInputs: 1}, "size", "at least 1"},
		{Settings{Rule: "bulyan", Tolerate: 2, Size: 1, MaxInputs: 10}, "clients", "from 11"},
		{Settings{Size: 1, MaxInputs: math.MaxInt}, "clients", "from 1 to"},
	} {
		_, err := New(c.Settings)
		if e, ok := errors.AsType[*setting.Error](err); !ok || e.Key != c.key || !strings.Contains(e.Problem, c.problem) {
			t.Errorf("%+v: got %v, want %s and %q", c.Settings, err, c.key, c.problem)
		}
	}
}

func wantError(t *testing.T, s Settings, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("%+v: got %v, want %q", s, err, want)
	}
}

func TestBadRoundsAreRefusedAndLeaveNoTrace(t *testing.T) {
	rows, reference := fleets[0].draw(rand.New(rand.NewPCG(1, 2)), 15, 0, 70)
	for _, s := range everyPipeline(1) {
		s = sized(s, rows)
		a, dst := mustNew(t, s), make([]float64, 70)
		wantError(t, s, a.Aggregate(dst, rows[:minimumOf(t, s)-1], reference, 0), "takes from")
		wantError(t, s, a.Aggregate(dst, slices.Repeat(rows, 2), reference, 0), "to 18 gradients, but got 30")
		wantError(t, s, a.Aggregate(dst[:69], rows, reference, 0), "room for 69")
		spoilt := slices.Clone(rows)
		spoilt[4] = rows[4][:1]
		wantError(t, s, a.Aggregate(dst, spoilt, reference, 0), "gradient 4 has 1 values, but the model has 70")
		for at, bad := range map[int]float64{0: math.NaN(), 40: math.Inf(1), 69: math.Inf(-1)} {
			spoilt[4] = slices.Clone(rows[4])
			spoilt[4][at] = float32(bad)
			wantError(t, s, a.Aggregate(dst, spoilt, reference, 0), fmt.Sprintf("number 4 has %g at index %d", bad, at))
		}
		if !slices.Equal(mustAggregate(t, a, rows, reference), once(t, s, rows, reference)) {
			t.Errorf("%+v: refused rounds changed the next result", s)
		}
	}
}

func TestFLTrustSaysWhyItCannotStep(t *testing.T) {
	s := Settings{Rule: "fltrust", Size: 1, MaxInputs: 2}
	for want, reference := range map[string][]float32{
		"has none": nil, "is zero": {0}, "trusts no gradient": {-1}, "has 2 values": {1, 1}, "not finite": {float32(math.NaN())},
	} {
		wantError(t, s, mustNew(t, s).Aggregate([]float64{0}, line(1, 0), reference, 0), want)
	}
}

// Rounds vary in size here, so this also shows that nothing outside the state lingers between them.
func TestRestoringGivesTheSameBits(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 4))
	for _, s := range everyPipeline(1) {
		s.Size, s.MaxInputs = 37, 20
		running := mustNew(t, s)
		for round := range 12 {
			var state State
			vectors := map[string][]float64{}
			encoded, err := cbor.Marshal(running.State(vectors))
			if err = errors.Join(err, cbor.Unmarshal(encoded, &state)); err != nil {
				t.Fatal(err)
			}
			restored := mustNew(t, s)
			restored.Restore(state, vectors)
			rows, reference := fleets[3*(round%2)].draw(rng, 13+rng.IntN(8), 1, s.Size)
			if !slices.Equal(mustAggregate(t, running, rows, reference), mustAggregate(t, restored, rows, reference)) {
				t.Fatalf("%+v differs in round %d", s, round)
			}
		}
	}
}

func TestImpossibleStatesAreAFreshStart(t *testing.T) {
	rows := line(0, 1, 3, 7, 100)
	state := State{Norms: slices.Repeat([]float64{math.NaN(), -1, math.Inf(1), 0}, 50)}
	for _, centre := range [][]float64{nil, {1, 2}, {math.NaN()}, {1e300}} {
		for _, s := range []Settings{{}, {Rule: "centered-clipping"}, {Rule: "median"}} {
			a := mustNew(t, sized(s, rows))
			mustAggregate(t, a, line(500, 600, 700), nil)
			a.Restore(state, map[string][]float64{centreKey: centre})
			if got, want := mustAggregate(t, a, rows, nil), once(t, s, rows, nil); !slices.Equal(got, want) {
				t.Errorf("%+v with centre %v gave %v, want %v", s, centre, got, want)
			}
		}
	}
}

func TestRoundsAllocateNothing(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(2))
	rows, reference := fleets[0].draw(rand.New(rand.NewPCG(5, 6)), 15, 0, 20_001)
	for _, s := range everyPipeline(1) {
		a, dst := mustNew(t, sized(s, rows)), make([]float64, len(reference))
		allocations := testing.AllocsPerRun(2, func() {
			for _, n := range []int{13, 15} {
				if err := a.Aggregate(dst, rows[:n], reference, 0); err != nil {
					t.Fatal(err)
				}
			}
		})
		if allocations > 0 {
			t.Errorf("%+v allocates %g times", s, allocations)
		}
	}
}

func TestMemoryIsWhatNewAllocates(t *testing.T) {
	for _, s := range everyPipeline(20) {
		s.Size, s.MaxInputs = 10_000, 200
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		mustNew(t, s)
		runtime.ReadMemStats(&after)
		// The allocator rounds sizes up, and the parts' own structs are not counted.
		if got, want := int64(after.TotalAlloc-before.TotalAlloc), s.Memory(); got < want || got > want+want/8+8192 {
			t.Errorf("%+v allocates %d bytes, but Memory says %d", s, got, want)
		}
	}
}
