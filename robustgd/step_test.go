package robustgd_test

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/stat/combin"

	"github.com/robustgd/robustgd/robustgd"
	"github.com/robustgd/robustgd/robustgd/alert"
	"github.com/robustgd/robustgd/robustgd/optim"
)

func TestMeanAppliesThePlainUpdate(t *testing.T) {
	s := model(2, 3)
	s.Aggregator, s.Rounds = "mean", 1
	r := start(t, s)
	gradients := r.named([]float32{1, 0}, []float32{2, -3}, []float32{6, 0})
	gradients[0].Loss, gradients[1].Loss, gradients[2].Loss = 0.5, 1e30, 0.25
	r.send(gradients)
	near(t, "x[0]", r.Model()[0], -0.3)
	near(t, "x[1]", r.Model()[1], 0.1)
	near(t, "the gradient norm", r.Status().GradientNorm, math.Sqrt(10))
	near(t, "the loss", r.Status().Loss, 0.5)
	if err := r.Step(gradients); !r.Finished() || !errors.Is(err, robustgd.ErrFinished) {
		t.Errorf("a step after the last gave %v", err)
	}
}

func TestOrderNeverChangesABit(t *testing.T) {
	var want []byte
	for _, order := range combin.Permutations(5, 5) {
		r := start(t, model(3, 5))
		for range 4 {
			rows := r.honest()
			rows[2][0] = 1e6
			sorted, shuffled := r.named(rows...), make([]robustgd.Gradient, 5)
			for i, j := range order {
				shuffled[i] = sorted[j]
			}
			r.send(shuffled)
		}
		if want == nil {
			want = r.encoded()
		}
		if !bytes.Equal(r.encoded(), want) || r.Status().Spent == 0 {
			t.Fatalf("order %v gives another state, or no charge", order)
		}
	}
}

func TestBadRoundsChangeNothing(t *testing.T) {
	r := start(t, model(2, 5))
	before, good := r.encoded(), []float32{1, 1}
	twice := r.named(good, good, good)
	twice[1].Client = "c0"
	for want, gradients := range map[string][]robustgd.Gradient{
		"from 3 to 5 gradients, not 0":           nil,
		"from 3 to 5 gradients, not 6":           r.named(good, good, good, good, good, good),
		"has 1 values, but the model has 2":      r.named(good, good, []float32{1}),
		`value 1 in the gradient of client "c2"`: r.named(good, good, []float32{1, float32(math.NaN())}),
		`value 0 in the gradient of client "c1"`: r.named(good, []float32{float32(math.Inf(-1)), 1}, good),
		"two gradients":                          twice,
	} {
		if err := r.Step(gradients); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if !bytes.Equal(r.encoded(), before) {
		t.Error("the state changed")
	}
	for _, bad := range [][]float64{{1}, {1, 1e39}, {math.NaN(), 0}} {
		if _, err := robustgd.New(r.settings, bad); err == nil {
			t.Errorf("started from %v", bad)
		}
	}
}

func TestHugeValuesLeaveEverythingFinite(t *testing.T) {
	for _, rule := range []string{"auto", "median", "trimmed-mean", "krum", "multi-krum", "bulyan", "geometric-median", "centered-clipping"} {
		t.Run(rule, func(t *testing.T) {
			s := model(2, 7)
			s.Aggregator = rule
			r := start(t, s)
			for range 100 {
				rows := r.honest()
				rows[3] = []float32{3e38, 3e38}
				r.step(rows...)
			}
			status, verdicts := r.Status(), r.Verdicts()
			if !(math.Abs(r.Model()[0]-1) < 0.5 && status.Spent > status.Budget && status.Spent < 200*status.Budget) {
				t.Errorf("model %v, status %+v", r.Model(), status)
			}
			if len(verdicts) != 1 || !verdicts["c3"].Suspect {
				t.Errorf("verdicts %+v", verdicts)
			}
		})
	}
}

func TestAStepThatOverflowsIsDiscarded(t *testing.T) {
	s := model(1, 1)
	s.Aggregator, s.Optimizer.Step = "mean", 10
	r := start(t, s)
	for range 3 {
		r.step([]float32{3e38})
		r.step([]float32{1})
	}
	if status := r.Status(); status.Round != 6 || status.Steps != 3 || r.Params()[0] != -30 {
		t.Errorf("params %v, status %+v", r.Params(), status)
	}
	r.expect(alert.StepRejected, 1)
	r.expect(alert.StepAccepted, 0)
	for range 5 {
		r.step([]float32{1})
	}
	r.expect(alert.StepAccepted, 1)
}

func TestMaxGradientClipsAndChargesTheExcess(t *testing.T) {
	s := model(2, 2)
	s.Aggregator, s.MaxGradient = "mean", new(5.0)
	r := start(t, s)
	long := []float32{6, 8}
	r.step(long, []float32{1, 0})
	near(t, "x[0]", r.Model()[0], -0.2)
	near(t, "x[1]", r.Model()[1], -0.2)
	near(t, "spent", r.Status().Spent, 2) // the excess is 5 over 2 clients, and a round costs at most twice b(1) = 1
	s.Budget.Scale = new(100.0)
	r = start(t, s)
	r.step(long, []float32{3.001, 4})
	near(t, "spent", r.Status().Spent, 2.5)
	if verdicts := r.Verdicts(); len(verdicts) != 1 {
		t.Errorf("rounding was charged: %+v", verdicts)
	}
}

func TestTheReferenceIsNotAggregated(t *testing.T) {
	s := model(1, 2)
	s.Aggregator, s.Reference = "mean", "c1"
	r := start(t, s)
	gradients := r.named([]float32{1}, []float32{100}, []float32{3})
	r.send(gradients)
	near(t, "x", r.Model()[0], -0.2)
	if !slices.ContainsFunc(gradients, func(g robustgd.Gradient) bool { return g.Client == "c1" }) {
		t.Error("the caller's slice lost the reference")
	}
}

func TestFLTrustWithoutItsReferenceTakesNoStep(t *testing.T) {
	s := model(1, 2)
	s.Aggregator, s.Reference = "fltrust", "lab"
	r := start(t, s)
	r.step([]float32{1}, []float32{2})
	if a := r.expect(alert.StepRejected, 1)[0]; !strings.Contains(a.Action, "lab") || r.Status().Steps != 0 {
		t.Errorf("alert %+v, status %+v", a, r.Status())
	}
}

// steady returns a function that plays one more round of a fleet that has warmed up, and allocates nothing itself.
func steady(r *rig) func() {
	var rounds [4][]robustgd.Gradient
	for i := range rounds {
		rounds[i] = r.named(r.honest()...)
		r.send(rounds[i])
	}
	return func() {
		gradients := rounds[r.Round()%4]
		for i := range gradients {
			gradients[i].Round = r.Round()
		}
		if err := r.Step(gradients); err != nil {
			r.t.Fatal(err)
		}
	}
}

func TestAQuietRoundAllocatesNothing(t *testing.T) {
	for _, clients := range []int{1, 10} {
		play := steady(start(t, model(1000, clients)))
		for range 120 {
			play()
		}
		if allocs := testing.AllocsPerRun(50, play); allocs != 0 {
			t.Errorf("%d clients: %v allocations a round", clients, allocs)
		}
	}
}

func BenchmarkStep(b *testing.B) {
	for _, shape := range [][2]int{{10, 1000}, {10, 100_000}, {10, 1_000_000}, {200, 50}, {1000, 1000}, {4096, 50}} {
		b.Run(fmt.Sprint(shape[0], "x", shape[1]), func(b *testing.B) {
			play := steady(start(b, model(shape[1], shape[0])))
			for b.Loop() {
				play()
			}
		})
	}
}

// Only large rounds use a second core.
func TestALargeRoundGivesWhatItsPartsDo(t *testing.T) {
	const size, copies = 1 << 10, 1 << 8
	small, large := start(t, model(size, 5)), start(t, model(size*copies, 5))
	rows := small.honest()
	var repeated [][]float32
	for _, row := range rows {
		repeated = append(repeated, slices.Repeat(row, copies))
	}
	small.step(rows...)
	large.step(repeated...)
	got, want := large.Status(), small.Status()
	if scale := math.Sqrt(copies); math.Abs(got.Exposure/want.Exposure/scale-1) > 1e-9 || math.Abs(got.Budget/want.Budget/scale-1) > 1e-9 {
		t.Fatalf("got %+v for %d copies of %+v", got, copies, want)
	}
}

func TestAGradientNeedsNeitherARoundNorALoss(t *testing.T) {
	s := model(1, 1)
	s.Aggregator, s.Optimizer = "mean", optim.Settings{Smoothness: 10, Convexity: 1, Noise: new(0.0)}
	s.Budget.Scale = new(1.0)
	bare, spelt := start(t, s), start(t, s)
	reused := []robustgd.Gradient{{Client: "c0", Values: []float32{0}}}
	for range 4 {
		reused[0].Values[0] = bare.Params()[0] - 1
		bare.send(reused)
		spelt.step([]float32{spelt.Params()[0] - 1})
	}
	if got, want := bare.Status(), spelt.Status(); !math.IsNaN(got.Loss) || got.Bounds.Observed != want.Bounds.Observed {
		t.Fatalf("the loss is %v, and the bounds are %+v where they should be %+v", got.Loss, got.Bounds, want.Bounds)
	}
	reused[0].ZeroLoss = true
	if bare.send(reused); bare.Status().Loss != 0 {
		t.Fatalf("a loss of 0 is reported as %v", bare.Status().Loss)
	}
}
