package robustgd_test

import (
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/robustgd/robustgd/internal/jsonx"
	"github.com/robustgd/robustgd/internal/optim"
	"github.com/robustgd/robustgd/robustgd"
)

// bounded allows both bounds for three clients whose loss is (x − 1)²/2.
func bounded() robustgd.Settings {
	s := model(1, 3)
	s.Aggregator, s.MinClients, s.Budget.Scale = "mean", new(2), new(0.1)
	s.Optimizer = optim.Settings{Smoothness: 2, Convexity: 0.5, Noise: new(0.0)}
	return s
}

func (r *rig) exact(clients int) []robustgd.Gradient {
	return r.named(slices.Repeat([][]float32{{r.Params()[0] - 1}}, clients)...)
}

func (r *rig) expectBounds(declared, observed string) {
	r.t.Helper()
	b := r.Bounds()
	fits := func(bound float64, reason, want string) bool {
		return math.IsNaN(bound) == (want != "") && strings.Contains(reason, want)
	}
	if !fits(b.Declared, b.DeclaredReason, declared) || !fits(b.Observed, b.ObservedReason, observed) {
		r.t.Fatalf("got %+v, want the reasons %q and %q", b, declared, observed)
	}
}

func TestSettingsThatRuleABoundOut(t *testing.T) {
	type settings = *robustgd.Settings
	for _, c := range []struct {
		change             func(settings)
		declared, observed string
	}{
		{func(settings) {}, "", ""},
		{func(s settings) { s.Optimizer = optim.Settings{Step: 0.5} }, "not declared", "not declared"},
		{func(s settings) { s.Optimizer.Method = optim.HeavyBall }, "no proof", "no proof"},
		{func(s settings) { s.Optimizer.Method = optim.TMM }, "no proof", "no proof"},
		{func(s settings) { s.Optimizer.Method, s.Optimizer.Eta = optim.GD, new(0.6) }, "no proof", "no proof"},
		{func(s settings) { s.Optimizer.Method, s.Tolerate = optim.SAPD, new(0) }, "sapd", "sapd"},
		{func(s settings) { s.Optimizer.Statistics = []optim.Statistic{{Length: 1}} }, "statistics", "statistics"},
		{func(s settings) { s.Optimizer.Noise = nil }, "", "noise = 0"},
		{func(s settings) { s.Optimizer.Noise = new(0.1) }, "", "noise = 0"},
		{func(s settings) { s.Budget.Scale = nil }, "scale", ""},
		{func(s settings) { s.Budget.Window = new(int64(50)) }, "window", ""},
		{func(s settings) { s.Aggregator, s.MinClients = "median", nil }, "aggregator", ""},
		{func(s settings) { s.Reference = "lab" }, "", "without the reference"},
		{func(s settings) { s.Optimizer.Noise, s.MaxGradient = new(0.1), new(0.99) }, "under noise", "noise = 0"},
		{func(s settings) { s.Optimizer.Noise, s.Optimizer.Radius = new(0.1), new(0.1) }, "under noise", "noise = 0"},
	} {
		s := bounded()
		c.change(&s)
		r := start(t, s)
		gradients := r.exact(3)
		for i := range gradients {
			gradients[i].Loss = 1
		}
		r.send(gradients)
		r.expectBounds(c.declared, c.observed)
	}
}

func TestBoundsStopAndStartAgain(t *testing.T) {
	r := start(t, bounded())
	r.expectBounds("no step", "no step")
	if got := string(jsonx.Marshal(r.Status())); !strings.Contains(got, `"exposure":0,"bounds":{"declared":null,"declared_reason":"no step`) {
		t.Errorf("status is %s", got)
	}
	r.send(r.exact(3))
	r.send(r.exact(2))
	r.expectBounds("", "not full")
	r.send(r.exact(3))
	r.expectBounds("", "")

	old := r.exact(3)
	old[0].Round--
	r.send(old)
	r.expectBounds("too old", "too old")

	strangers := r.exact(3)
	strangers[0].Client = "new"
	r.send(strangers)
	r.send(r.exact(3))
	r.expectBounds("", "different clients")
	r.ResetBudget()
	r.send(r.exact(3))
	r.expectBounds("", "")

	before := r.Status()
	if changes := r.restart(); len(changes) > 0 || r.Bounds() != before.Bounds || r.Status().Exposure != before.Exposure {
		t.Errorf("a restart gave %q and %+v, after %+v", changes, r.Status(), before)
	}
	r.settings.Budget.Scale = new(0.2)
	if changes := r.restart(); len(changes) != 1 {
		t.Errorf("another budget gave %q", changes)
	}
	r.expectBounds("no step", "no step")

	r.step([]float32{1e4}, []float32{0}, []float32{0})
	r.expectBounds("exceeded", "")
}

func TestABoundDoesNotSkipTheStepsThatItMissed(t *testing.T) {
	r := start(t, bounded())
	r.send(r.exact(3))
	r.settings.Aggregator, r.settings.MinClients = "median", nil
	r.restart()
	r.send(r.exact(3))
	r.settings.Aggregator = "mean"
	r.restart()
	r.expectBounds("no step", "")
}

func TestOverclaimedConvexityIsFoundOut(t *testing.T) {
	s := bounded()
	s.Optimizer.Smoothness, s.Optimizer.Convexity, s.Budget.Scale = 50, 50, new(1e-3)
	r := start(t, s)
	for range 5 {
		r.send(r.exact(3))
	}
	r.expectBounds("is wrong", "is wrong")
}

func TestExposure(t *testing.T) {
	// The mean is 4 and the median 2. Without the farthest gradient the mean would be 1.5, which is 2.5 away.
	for rule, round := range map[string]float64{"mean": 2.5, "median": 2 + 2.5} {
		s := model(1, 3)
		s.Aggregator, s.Budget.P = rule, new(2.0)
		r := start(t, s)
		for range 4 {
			r.step([]float32{1}, []float32{2}, []float32{9})
		}
		near(t, rule+"'s exposure", r.Status().Exposure, 2*round)
		if r.ResetBudget(); r.Status().Exposure != 0 {
			t.Errorf("a reset left %v", r.Status().Exposure)
		}
	}
}

func TestExposureSeesThroughClippingInEveryBlock(t *testing.T) {
	const size = 70 * 70
	s := model(size, 1)
	s.Aggregator, s.MaxGradient = "mean", new(10.0)
	r := start(t, s)
	r.step(slices.Repeat([]float32{1}, size))
	near(t, "the exposure", r.Status().Exposure, 60)
	near(t, "the applied length", r.Status().GradientNorm, 10)
}

func (r *rig) expectNoExposure() {
	r.t.Helper()
	if s := r.Status(); !math.IsNaN(s.Exposure) || !strings.Contains(s.ExposureReason, "budget reset") {
		r.t.Fatalf("the exposure is %v, though nothing limits it", s.Exposure)
	}
}

func TestARoundThatMayHoldOnlyLiarsHasNoExposure(t *testing.T) {
	s := model(1, 3)
	s.Aggregator, s.MinClients = "mean", new(1)
	r := start(t, s)
	r.step([]float32{1}, []float32{3})
	near(t, "the exposure", r.Status().Exposure, 1)
	r.step([]float32{1e6})
	r.step([]float32{1}, []float32{3})
	r.restart()
	r.expectNoExposure()
	r.ResetBudget()
	r.step([]float32{1}, []float32{3})
	near(t, "the exposure", r.Status().Exposure, 1)
}

func TestExposureDoesNotCoverMoreLiarsThanItWasCountedFor(t *testing.T) {
	s := model(1, 5)
	s.Aggregator, s.Tolerate = "mean", new(1)
	r := start(t, s)
	r.step([]float32{0}, []float32{0}, []float32{0}, []float32{10}, []float32{10})
	near(t, "the exposure", r.Status().Exposure, 1.5) // two liars would have added 4
	earlier, vectors := r.State()
	vectors["model"] = slices.Clone(vectors["model"])

	r.settings.Tolerate = new(2)
	r.restart()
	r.expectNoExposure()
	r.ResetBudget()
	if err := r.Rollback(earlier, vectors); err != nil {
		t.Fatal(err)
	}
	r.expectNoExposure()
	r.settings.Tolerate = new(0)
	r.restart()
	near(t, "the exposure", r.Status().Exposure, 1.5)
}

func TestAnotherFleetSizeRestartsTheBounds(t *testing.T) {
	r := start(t, bounded())
	r.send(r.exact(3))
	r.settings.Clients = 4
	r.restart()
	r.expectBounds("no step", "no step")
	r.send(r.exact(4))
	r.expectBounds("", "")
}

func TestStalenessIsNotJudgedByTheMovesOfOtherRounds(t *testing.T) {
	r := start(t, bounded())
	for _, staleness := range []int64{2, 0} {
		r.settings.MaxStaleness = staleness
		r.restart()
		r.send(r.exact(3))
	}
	r.settings.MaxStaleness = 2
	r.restart()
	old := r.exact(3)
	old[0].Round--
	r.send(old)
	r.expectBounds("too old", "too old")
}
