package robustgd_test

import (
	"math"
	"slices"
	"testing"

	"github.com/fxamacker/cbor/v2"

	"github.com/robustgd/robustgd/robustgd"
	"github.com/robustgd/robustgd/robustgd/internal/ledger"
	"github.com/robustgd/robustgd/robustgd/optim"
)

// soloEngine has one client, whose gradient is charged for its length beyond 1.
func soloEngine(t *testing.T, optimizer optim.Settings, start float64) (*robustgd.Engine, func(times int, gradient float32)) {
	settings := robustgd.Settings{Size: 1, Clients: 1, Aggregator: "mean", MaxGradient: new(1.0), Optimizer: optimizer, Budget: ledger.Settings{Scale: new(1.0)}}
	e, err := robustgd.New(settings, []float64{start})
	if err != nil {
		t.Fatal(err)
	}
	return e, func(times int, gradient float32) {
		for range times {
			if err := e.Step([]robustgd.Gradient{{Client: "a", Round: e.Round(), Values: []float32{gradient}}}); err != nil {
				t.Fatal(err)
			}
		}
	}
}

func TestEpisodes(t *testing.T) {
	e, step := soloEngine(t, optim.Settings{Step: 1}, 0)
	for _, stretch := range []struct {
		what    string
		quiet   int
		charge  float32
		episode uint64
	}{
		{"the first charge begins one", 10, 0.1, 10},
		{"a short lull does not end it", 99, 0.1, 10},
		{"a long one does", 100, 100, 211},
		{"unless the alarm is still on", 300, 0.1, 211},
		{"it ends once the budget has recovered", 3000, 0.1, 3513},
	} {
		step(stretch.quiet, 0.5)
		step(1, 1+stretch.charge)
		if got, ok := e.Episode(); !ok || got != stretch.episode {
			t.Fatalf("%s: got %d, want %d", stretch.what, got, stretch.episode)
		}
	}
	e.ResetBudget()
	step(1, 2)
	if got, _ := e.Episode(); got != 3514 {
		t.Fatalf("after a reset it began in %d", got)
	}
}

func TestAfterARollbackMomentumAndBoundsAreThoseOfAFreshStart(t *testing.T) {
	settings := optim.Settings{Method: "ra-tmm", Smoothness: 4, Convexity: 1, Noise: new(0.0)}
	e, step := soloEngine(t, settings, 0.9)
	for range 3 {
		step(1, e.Params()[0])
	}
	live, vectors := e.State()
	model := slices.Clone(vectors["model"])
	var saved robustgd.State
	if data, err := cbor.Marshal(live); err != nil || cbor.Unmarshal(data, &saved) != nil {
		t.Fatal(err)
	}
	step(5, -50)
	e.Release("a")

	fresh, stepFresh := soloEngine(t, settings, model[0])
	if e.Rollback(saved, map[string][]float64{"model": {1, 2}}) == nil || e.Rollback(saved, map[string][]float64{"model": {1e39}}) == nil {
		t.Fatal("a model that does not fit was taken")
	}
	if err := e.Rollback(saved, map[string][]float64{"model": model, "previous": {7}}); err != nil || !math.IsNaN(e.Bounds().Observed) {
		t.Fatal(err, e.Bounds())
	}
	for range 4 {
		step(1, e.Params()[0])
		stepFresh(1, fresh.Params()[0])
		if e.Model()[0] != fresh.Model()[0] || e.Bounds().Observed != fresh.Bounds().Observed {
			t.Fatalf("%v within %v, and afresh %v within %v", e.Model(), e.Bounds(), fresh.Model(), fresh.Bounds())
		}
	}
}
