package optim_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/floats"

	"github.com/robustgd/robustgd/internal/optim"
)

func resolve(t testing.TB, s optim.Settings) optim.Plan {
	t.Helper()
	plan, err := s.Resolve()
	if err != nil {
		t.Fatal(err)
	}
	return plan
}

func gaussian(random *rand.Rand, size int) []float64 {
	v := make([]float64, size)
	for i := range v {
		v[i] = random.NormFloat64()
	}
	return v
}

func variants() map[string]optim.Settings {
	all := map[string]optim.Settings{
		"switch":         {Step: 0.1, SwitchAt: 4, DecayAfter: new(3.0)},
		"auto switch":    {Step: 0.1, SwitchAt: optim.Auto, DecayAfter: new(3.0)},
		"auto":           {Step: optim.Auto},
		"auto in a ball": {Step: optim.Auto, Radius: new(30.0)},
		"ball":           {Step: 0.1, Method: optim.RATMM, Radius: new(30.0)},
	}
	for _, method := range optim.Methods() {
		all[method] = optim.Settings{Method: method, Step: 0.1}
	}
	return all
}

// The size spans several blocks and ends within one.
func TestLinearStepsFollowTheFormula(t *testing.T) {
	const size = 1300
	for name, s := range variants() {
		plan, random := resolve(t, s), rand.New(rand.NewPCG(1, 1))
		method, linear := plan.Method.(optim.Linear)
		robust, saddle := plan.Method.(optim.Robust)
		if saddle {
			method = optim.Constant{Momentum: optim.Momentum{Eta: plan.StepSize(1)}}
		} else if !linear {
			continue
		}
		x := gaussian(random, size)
		previous, y := slices.Clone(x), slices.Clone(x)
		steady := optim.New(plan, slices.Clone(x))
		for k := uint64(1); k <= 10; k++ {
			g, m, next, lastY := gaussian(random, size), method.At(k), make([]float64, size), slices.Clone(y)
			for i := range next {
				next[i] = x[i] + m.Beta*(x[i]-previous[i]) - m.Eta*(g[i]+robust.MuX*x[i])
			}
			var displaced float64
			if length := floats.Norm(next, 2); plan.Radius > 0 && length > plan.Radius {
				floats.Scale(plan.Radius/length, next)
				displaced = length - plan.Radius
			}
			previous, x = x, next
			for i := range y {
				y[i] = x[i] + method.At(k+1).Gamma*(x[i]-previous[i])
			}

			steady.Step(g)
			got := slices.Concat(steady.Model(), steady.Query(), []float64{steady.Last().Moved, steady.Last().Displaced})
			if !floats.EqualApprox(got, slices.Concat(x, y, []float64{floats.Distance(y, lastY, 2), displaced}), 1e-12) {
				t.Fatalf("%s departs from the formula in step %d", name, k)
			}
		}
	}
}

func TestEveryMethodSurvivesRestartsToTheBit(t *testing.T) {
	const size = 1300
	for name, s := range variants() {
		plan, random := resolve(t, s), rand.New(rand.NewPCG(1, 1))
		x := gaussian(random, size)
		steady, stopped := optim.New(plan, slices.Clone(x)), optim.New(plan, x)
		for k := range 60 {
			g := gaussian(random, size)
			floats.Add(g, steady.Query())
			steady.Step(g)
			stopped.Step(g)
			vectors := map[string][]float64{}
			var restarted bool
			stopped, restarted = optim.Restore(plan, stopped.State(vectors), vectors)
			if restarted || !slices.Equal(stopped.Query(), steady.Query()) || !slices.Equal(stopped.Model(), steady.Model()) {
				t.Fatalf("%s changed in a restart after step %d", name, k+1)
			}
		}
	}
}

func TestAStateOfFormat1GoesOnUnderItsOwnTuningOnly(t *testing.T) {
	momentum := optim.RiskAverse(optim.RATMM, 10, 1, optim.DefaultSlack)
	s := optim.Settings{Smoothness: 10, Convexity: 1, SwitchAt: 7, Hold: 3, MinStep: new(0.01), Radius: new(5.0)}
	tuning := []float64{0.1, 0.01, 1, 2, 3, momentum.Eta, momentum.Beta, momentum.Gamma, 7, 0, 0, 0, 5}
	for changed := -1; changed < len(tuning); changed++ {
		state := optim.State{Method: optim.RATMM, Steps: 2, Format1Tuning: slices.Clone(tuning)}
		if changed >= 0 {
			state.Format1Tuning[changed]++
		}
		o, restarted := optim.Restore(resolve(t, s), state, map[string][]float64{"model": {1}, "previous": {0}})
		if restarted != (changed >= 0) || !restarted && o.Query()[0] != 1+momentum.Gamma {
			t.Errorf("with number %d changed, restarted is %v and the query %v", changed, restarted, o.Query())
		}
	}
}

func TestAStepThatOverflowsChangesNothing(t *testing.T) {
	for name, s := range variants() {
		plan := resolve(t, s)
		o, twin := optim.New(plan, make([]float64, 600)), optim.New(plan, make([]float64, 600))
		good := slices.Repeat([]float64{1}, 600)
		for _, value := range []float64{math.NaN(), math.Inf(1), 1e200, 1e41} {
			bad := slices.Clone(good)
			bad[599] = value
			if value == 1e41 && plan.Radius > 0 {
				continue // the projection brings it back
			}
			if o.Step(bad) || !o.Step(good) || !twin.Step(good) || !slices.Equal(o.Query(), twin.Query()) {
				t.Errorf("%s took, or remembered, a gradient of %v", name, value)
			}
		}
	}
}

func TestTheLimitIsOnEachValueOfBothPoints(t *testing.T) {
	huge := slices.Repeat([]float64{3e38}, 4)
	if !optim.New(optim.Plan{Method: optim.Constant{Momentum: optim.Momentum{Eta: 1}}}, make([]float64, 4)).Step(huge) {
		t.Error("a model whose values all fit was refused for its length")
	}
	if optim.New(optim.Plan{Method: optim.Constant{Momentum: optim.Momentum{Eta: 1, Beta: 0.5, Gamma: 0.5}}}, make([]float64, 4)).Step(huge) {
		t.Error("a look-ahead point of 4.5e38 was accepted")
	}
}

func TestAnotherPlanKeepsTheModel(t *testing.T) {
	for _, c := range []struct {
		s     optim.Settings
		steps uint64
	}{
		{optim.Settings{Method: optim.AGD, Step: 0.05}, 2},
		{optim.Settings{Method: optim.TMM, Step: 0.1}, 0},
	} {
		o, vectors := optim.New(resolve(t, optim.Settings{Method: optim.AGD, Step: 0.1}), []float64{0}), map[string][]float64{}
		o.Step([]float64{1})
		o.Step([]float64{1})
		x := o.Model()[0]
		o, restarted := optim.Restore(resolve(t, c.s), o.State(vectors), vectors)
		if !restarted || o.Model()[0] != x || o.Query()[0] != x || o.Speed() != 0 || o.Steps() != c.steps {
			t.Errorf("%+v: restarted %v at step %d, with the model %v and the query %v", c.s, restarted, o.Steps(), o.Model(), o.Query())
		}
	}
}

func TestACutIsDescribedInPlainDigits(t *testing.T) {
	for divisor, want := range map[float64]string{4.4721: "cut to 1/4.5 ", 1e4: "cut to 1/10000 "} {
		o := optim.New(resolve(t, optim.Settings{Step: 0.1}), []float64{0})
		if got := o.Restart(o.Model(), o.State(map[string][]float64{}), 1/divisor).String(); !strings.Contains(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestStatisticsAreAveragedUnderEveryMethod(t *testing.T) {
	const size = 1100
	for name, s := range variants() {
		rest := optim.New(resolve(t, s), slices.Repeat([]float64{2}, size-30))
		s.Statistics = []optim.Statistic{{Offset: 1090, Length: 10, NonNegative: true}, {Offset: 500, Length: 20}}
		plan := resolve(t, s)
		o := optim.New(plan, slices.Repeat([]float64{2}, size))
		for _, measured := range []float64{0.01, 900, -1, 0.25} {
			g := slices.Repeat([]float64{1}, size)
			for _, statistic := range s.Statistics {
				for i := statistic.Offset; i < statistic.Offset+statistic.Length; i++ {
					g[i] = o.Query()[i] - measured
				}
			}
			o.Step(g)
			rest.Step(slices.Repeat([]float64{1}, size-30))
			vectors := map[string][]float64{}
			restored, _ := optim.Restore(plan, o.State(vectors), vectors)
			trained := rest.Query()[0]
			for _, y := range [][]float64{o.Query(), restored.Query()} {
				got := []float64{y[499], y[500], y[519], y[520], y[1089], y[1099]}
				if want := []float64{trained, measured, measured, trained, trained, max(measured, 0)}; !floats.EqualApprox(got, want, 1e-12) {
					t.Fatalf("%s: got %v, want %v", name, got, want)
				}
			}
		}
	}
}

func TestCleanStepsToGainAMillion(t *testing.T) {
	for want, s := range map[uint64]optim.Settings{23266: {}, 8272: {Omega: new(4.0)}, 6905: {Hold: 7000}, 360: {Method: optim.RAAGD}} {
		s.Smoothness, s.Convexity = 1000, 1
		o := optim.New(resolve(t, s), []float64{1})
		for o.Model()[0] > 1e-3 {
			o.Step([]float64{o.Query()[0]})
		}
		if o.Steps() != want {
			t.Errorf("%+v took %d steps, want %d", s, o.Steps(), want)
		}
	}
}

func TestRiskAverseDesignsAreCertifiedAtTheAskedRate(t *testing.T) {
	for _, kappa := range []float64{1, 1.0001, 1.5, 25, 1e3, 1e8, optim.MaxCondition} {
		for _, slack := range []float64{0, 1e-9, 0.25, 3, 1e3, 1e6} {
			for _, l := range []float64{1e-7, 49, 3e9} {
				tmm, agd := optim.RiskAverse(optim.RATMM, l, l/kappa, slack), optim.RiskAverse(optim.RAAGD, l, l/kappa, slack)
				for _, c := range []optim.Certified{tmm, agd} {
					_, certified := optim.Certify(l, l/kappa, c.Momentum)
					if speed := c.Decay * (1 + slack) * math.Sqrt(kappa); !certified || math.Abs(speed-1) > 1e-6 || c.Floor() > agd.Floor()*(1+1e-9) {
						t.Errorf("κ = %v, slack %v, L = %v: %+v, certified %v", kappa, slack, l, c, certified)
					}
				}
			}
		}
	}
}

// The projection p of v is the point of the ball with ⟨v − p, y − p⟩ ≤ 0 for every y in it, and WorstCase finds the y to try.
func TestKLProjectionIsTheNearestPoint(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 2))
	for i := range 200 {
		scale := []float64{0.01, 1, 100, 1e20, 3e39}[i%5]
		ball, v := optim.KLBall{Radius: math.Exp(2 - 10*random.Float64())}, gaussian(random, 1+random.IntN(12))
		floats.Scale(scale, v)
		p, y := slices.Clone(v), slices.Clone(v)
		ball.Project(p)
		floats.Sub(v, p)
		excess := ball.WorstCase(y, v) - floats.Dot(v, p)
		if !(floats.Min(p) >= 0 && math.Abs(floats.Sum(p)-1) < 1e-12 && optim.Divergence(p) <= ball.Radius+1e-12 && excess < 1e-8*scale) {
			t.Errorf("radius %v, scale %v: %v has divergence %v, and another point is nearer by %v", ball.Radius, scale, p, optim.Divergence(p), excess)
		}
	}
}

func TestAStepAllocatesNothing(t *testing.T) {
	for name, s := range variants() {
		o, g := optim.New(resolve(t, s), make([]float64, 1000)), make([]float64, 1000)
		if allocs := testing.AllocsPerRun(10, func() { o.Step(g) }); allocs != 0 {
			t.Errorf("%s: %v allocations", name, allocs)
		}
	}
}

func TestThePlanCountsTheMemoryOfARun(t *testing.T) {
	const size = 400_000
	for name, s := range variants() {
		plan := resolve(t, s)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		optim.New(plan, make([]float64, size))
		runtime.ReadMemStats(&after)
		if ratio := float64(after.TotalAlloc-before.TotalAlloc) / float64(plan.Memory(size)); math.Abs(ratio-1) > 0.01 {
			t.Errorf("%s takes %v times what its plan says", name, ratio)
		}
	}
}

func BenchmarkStep(b *testing.B) {
	const size = 1_000_000
	random := rand.New(rand.NewPCG(1, 1))
	g := gaussian(random, size)
	for _, name := range []string{optim.AdvGD, optim.RATMM, optim.Adam, "auto"} {
		b.Run(name, func(b *testing.B) {
			o := optim.New(resolve(b, variants()[name]), gaussian(random, size))
			for b.Loop() {
				if !o.Step(g) {
					b.Fatal("a step was refused")
				}
			}
		})
	}
}

func BenchmarkKLProjection(b *testing.B) {
	for _, clients := range []int{10, 4096} {
		b.Run(fmt.Sprint(clients), func(b *testing.B) {
			ball, v := optim.KLBall{Radius: 0.1}, gaussian(rand.New(rand.NewPCG(1, 1)), clients)
			floats.Scale(1/float64(clients), v)
			for b.Loop() {
				ball.Project(slices.Clone(v))
			}
		})
	}
}
