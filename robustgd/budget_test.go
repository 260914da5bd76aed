package robustgd_test

import (
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/robustgd/robustgd/robustgd/alert"
	"github.com/robustgd/robustgd/robustgd/internal/ledger"
	"github.com/robustgd/robustgd/robustgd/optim"
)

// referenced starts one client, c0, that is measured against the reference c1.
func referenced(t *testing.T, size int, budget ledger.Settings) *rig {
	s := model(size, 1)
	s.Aggregator, s.Reference, s.Budget = "mean", "c1", budget
	s.OnDiverging = "alert" // made-up gradients could look like divergence
	return start(t, s)
}

func TestExactChargesForEveryNorm(t *testing.T) {
	inf := math.Inf(1)
	for _, c := range []struct{ p, q, want float64 }{
		{1, 2, 5 + 13}, {2, 2, math.Sqrt(25 + 169)}, {inf, 2, 13}, {1, 1, 7 + 17}, {2, inf, math.Sqrt(16 + 144)}, {3, 3, math.Cbrt(27 + 64 + 125 + 1728)},
	} {
		r := referenced(t, 2, ledger.Settings{P: &c.p, Q: &c.q, Scale: new(0.5)})
		r.step([]float32{4, -3}, []float32{1, 1})
		r.step([]float32{-5, 12}, []float32{0, 0})
		near(t, "spent", r.Status().Spent, c.want)
		near(t, "the client's charge", r.Verdicts()["c0"].Spent, c.want)
		near(t, "the budget", r.Status().Budget, 0.5*math.Pow(2, 0.5/c.p))
	}
}

func TestDeclaredNoiseIsNotCharged(t *testing.T) {
	s := model(4, 1)
	s.Reference, s.Optimizer.Noise = "c1", new(0.5)
	r := start(t, s)
	r.step([]float32{2.9, 0, 0, 0}, make([]float32, 4))
	near(t, "spent", r.Status().Spent, 0)
	r.step([]float32{10, 0, 0, 0}, make([]float32, 4))
	near(t, "spent", r.Status().Spent, 10-3*0.5*2)
}

func TestBudgetAlertsRiseAndDoNotFlap(t *testing.T) {
	r := referenced(t, 1, ledger.Settings{Scale: new(10.0), Exponent: new(0.0), Window: new(int64(100))})
	charge := func(c float32) { r.step([]float32{c}, []float32{0}) }
	charge(7.9)
	r.expect(alert.BudgetWarning, 0)
	for range 20 { // hovers about the warning level
		charge(0.8)
		for range 9 {
			charge(0)
		}
	}
	r.expect(alert.BudgetWarning, 1)
	charge(3)
	first := r.expect(alert.BudgetExceeded, 1)[0]
	if *first.Budget != 10 || *first.Spent != r.Status().Spent || first.Suspects[0] != (alert.Share{Client: "c0", Share: 1}) || !slices.Contains(first.Remedies, alert.ResetBudget) {
		t.Errorf("%+v", first)
	}
	charge(5)
	r.expect(alert.BudgetExceeded, 1)
	charge(10)
	r.expect(alert.BudgetExceeded, 2)
	r.expect(alert.BudgetRecovered, 0)
	spent := r.Status().Spent
	for range 200 {
		charge(0)
	}
	near(t, "spent", r.Status().Spent, spent*math.Pow(0.99, 200))
	r.expect(alert.BudgetRecovered, 1)
}

func TestTheDefaultScale(t *testing.T) {
	t.Run("is not moved by a liar", func(t *testing.T) {
		r := start(t, model(1, 3))
		for i := range 16 {
			r.step([]float32{float32(i + 1)}, []float32{float32(i + 1)}, []float32{1e30})
			if i < 9 {
				r.expect(alert.BudgetExceeded, 0)
			}
		}
		near(t, "the budget", r.Status().Budget, 5.5*4)
		if len(r.raised(alert.BudgetExceeded)) == 0 {
			t.Error("no alert once the scale was fixed")
		}
	})
	t.Run("waits for gradients that are not zero", func(t *testing.T) {
		r := start(t, model(1, 3))
		for i := range 25 {
			g := []float32{7 * float32(i/15)}
			r.step(g, g, g)
		}
		near(t, "the budget", r.Status().Budget, 7*5)
		if alerts := r.TakeAlerts(); len(alerts) > 0 {
			t.Errorf("%+v", alerts)
		}
	})
	t.Run("is no shelter for a liar among zeros", func(t *testing.T) {
		r := start(t, model(1, 3))
		for range 10 {
			r.step([]float32{0}, []float32{0}, []float32{1e6})
		}
		r.expect(alert.BudgetExceeded, 1)
	})
}

func TestOneAbsurdMessageDoesNotHoldTheAlarm(t *testing.T) {
	r := start(t, model(20, 5))
	r.run(20)
	rows := r.honest()
	rows[0][0] = 3e38
	r.step(rows...)
	near(t, "spent", r.Status().Spent, 2*r.Status().Budget)
	r.run(300)
	for _, event := range []alert.Event{alert.ClientSuspect, alert.BudgetExceeded, alert.ClientCleared, alert.BudgetRecovered} {
		r.expect(event, 1)
	}
}

func TestAJumpOfTheMeanIsChargedToNobody(t *testing.T) {
	s := model(1, 3)
	s.Optimizer, s.Budget.Scale = optim.Settings{Smoothness: 2, Convexity: 1, Noise: new(0.0)}, new(1.0)
	r := start(t, s)
	play := func(bias float32) {
		g := 2*(r.Params()[0]-1000) + bias
		r.step([]float32{g - 0.1}, []float32{g}, []float32{g + 0.1})
	}
	for range 50 {
		play(0)
	}
	near(t, "spent by an honest fleet", r.Status().Spent, 0)
	play(10)
	if spent := r.Status().Spent; spent < 9.9 || spent > 10 {
		t.Errorf("spent %v, want just under 10", spent)
	}
	if a := r.expect(alert.BudgetExceeded, 1)[0]; len(a.Suspects) > 0 || len(r.Verdicts()) > 0 || !strings.Contains(a.Action, "smoothness") {
		t.Errorf("%+v", a)
	}
}

func TestTooLargeAStepIsReportedAsDivergence(t *testing.T) {
	for _, clients := range []int{1, 5} {
		for _, step := range []float64{2.05, 2.5, 4} {
			s := model(8, clients)
			s.Aggregator, s.Optimizer = "mean", optim.Settings{Method: "gd", Step: step}
			r := start(t, s)
			for r.Round() < 200 && math.Abs(r.Model()[0]) < 1e9 {
				r.run(1)
			}
			r.expect(alert.Diverging, 1)
			r.expect(alert.ClientSuspect, 0)
			r.settings.Optimizer.Step = 0.5
			r.restart()
			r.run(50)
			r.expect(alert.DivergenceStopped, 1)
		}
	}
}

// Only the heavy client compresses, so nine tenths of its error are in the mean.
func TestCompressionIsExcusedByWeight(t *testing.T) {
	s := model(1, 2)
	s.Aggregator, s.Weights = "mean", map[string]float64{"c0": 9, "c1": 1}
	s.Reference, s.Budget.Scale = "c2", new(1.0)
	r := start(t, s)
	gradients := r.named([]float32{1.0625}, []float32{1}, []float32{1})
	gradients[0].CodecError = 0.0625
	r.send(gradients)
	if spent := r.Status().Spent; spent > 1e-12 {
		t.Errorf("honest clients have spent %v", spent)
	}
}
