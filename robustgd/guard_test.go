package robustgd_test

import (
	"bytes"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"

	"github.com/robustgd/robustgd/internal/codec"
	"github.com/robustgd/robustgd/robustgd"
	"github.com/robustgd/robustgd/robustgd/alert"
	"github.com/robustgd/robustgd/robustgd/optim"
)

var (
	guardRuns = flag.Int("guard-runs", 200, "random fleets in each survey of the divergence guard")
	guardSeed = flag.Uint64("guard-seed", 0, "the first of their seeds; tuning is for those below 100000")
)

// regression is a fleet that fits a line by least squares. Its batches depend on the seed and the round alone.
type regression struct {
	*rig
	seed    uint64
	truth   []float64
	scales  []float64   // of the features; the largest is 1, and so is L
	offsets [][]float64 // of each client's own truth
	noise   float64
	batch   int
	losses  bool // are reported
}

func newRegression(t *testing.T, s robustgd.Settings, seed uint64, losses bool) *regression {
	f := &regression{rig: start(t, s), seed: seed, noise: 0.1, batch: 16, losses: losses}
	f.truth, f.scales = slices.Repeat([]float64{1}, s.Size), floats.LogSpan(make([]float64, s.Size), 1, 0.3)
	for range s.Clients {
		f.offsets = append(f.offsets, make([]float64, s.Size))
	}
	return f
}

// drawRegression varies the fleet, its data and its optimizer. Every step that it draws is stable.
func drawRegression(t *testing.T, seed uint64) (*regression, *rand.Rand) {
	random := rand.New(rand.NewPCG(seed, 0))
	s := model(pick(random, 2, 5, 12), pick(random, 1, 3, 5, 10))
	s.Optimizer = pick(random,
		optim.Settings{Step: 0.03}, optim.Settings{Step: 0.3}, optim.Settings{Step: optim.Auto},
		optim.Settings{Method: optim.Adam, Step: 0.03}, optim.Settings{Method: optim.RATMM, Step: 0.2, DecayAfter: new(20.0)})
	f := newRegression(t, s, seed, random.IntN(2) == 0)
	f.noise, f.batch = pick(random, 0.01, 0.3, 2), pick(random, 4, 16)
	unevenness := pick(random, 0, 0.1, 1)
	for _, offset := range f.offsets {
		for j := range offset {
			offset[j] = unevenness * random.NormFloat64()
		}
	}
	return f, random
}

func (f *regression) answers() []robustgd.Gradient {
	random, x := rand.New(rand.NewPCG(f.seed, f.Round()+1)), make([]float64, len(f.truth))
	gradients := f.named(make([][]float32, len(f.offsets))...)
	for i, offset := range f.offsets {
		values, loss := make([]float32, len(x)), 0.0
		for range f.batch {
			miss := f.noise * random.NormFloat64()
			for j := range x {
				x[j] = f.scales[j] * random.NormFloat64()
				miss += x[j] * (float64(f.Params()[j]) - f.truth[j] - offset[j])
			}
			for j := range x {
				values[j] += float32(miss * x[j] / float64(f.batch))
			}
			loss += miss * miss / 2 / float64(f.batch)
		}
		if gradients[i].Values = values; f.losses {
			gradients[i].Loss = float32(loss)
		}
	}
	return gradients
}

func (f *regression) train(rounds int) {
	for ; rounds > 0 && !f.Paused() && !f.Finished(); rounds-- {
		f.send(f.answers())
	}
}

func (f *regression) miss() float64 { return floats.Distance(f.Model(), f.truth, 2) }

func TestDivergenceIsUndoneWithinTenRounds(t *testing.T) {
	for _, losses := range []bool{true, false} {
		for _, clients := range []int{1, 3, 10} {
			for _, o := range []optim.Settings{{Step: 4}, {Step: 30}, {Step: 1e4}, {Method: optim.AGD, Step: 3, DecayAfter: new(10.0)}} {
				t.Run(fmt.Sprint(losses, clients, o.Method, o.Step), func(t *testing.T) {
					s := model(5, clients)
					s.Optimizer = o
					f := newRegression(t, s, 1, losses)
					f.train(10)
					if len(f.raised(alert.Diverging)) == 0 || f.miss() > 1e3*o.Step {
						t.Fatalf("after ten rounds it is %v from the truth, with the alerts %+v", f.miss(), f.alerts)
					}
					f.train(300)
					if status := f.Status(); f.miss() > 0.3 || status.StepSize > o.Step/4 || status.Spent > 0 || f.Active()[alert.Diverging] != 0 {
						t.Errorf("it ends %v from the truth: %+v", f.miss(), status)
					}
					f.expect(alert.RolledBack, len(f.raised(alert.Diverging)))
					f.expect(alert.ClientSuspect, 0)
				})
			}
		}
	}
}

// The gradients' squared length grows by 0.4 % in a round: at a step just too large, or because their sign is wrong.
func TestASlowDivergenceWithoutLossesIsUndone(t *testing.T) {
	for _, c := range []struct{ step, sign float64 }{{2.002, 1}, {0.002, -1}} {
		s := model(1, 3)
		s.Optimizer = optim.Settings{Method: optim.GD, Eta: &c.step}
		r, random := start(t, s), rand.New(rand.NewPCG(1, 1))
		for r.Round() < 4000 && len(r.raised(alert.Diverging)) == 0 {
			gradients := r.named(make([][]float32, 3)...)
			for i := range gradients {
				gradients[i].Values = []float32{float32(c.sign * (float64(r.Params()[0]) - 1) * (1 + 0.005*random.NormFloat64()))}
			}
			r.send(gradients)
		}
		if miss := math.Abs(r.Model()[0] - 1); len(r.raised(alert.Diverging)) == 0 || miss > 2 {
			t.Errorf("%+v: it began 1 from the truth, and is %.3g from it in round %d", c, miss, r.Round())
		}
	}
}

// The gradients of a cross-entropy are bounded, so a wrecked model's are hardly longer than a new one's.
func TestALogisticBlowUpWithoutLossesIsUndone(t *testing.T) {
	for step, diverges := range map[float64]bool{0.5: false, 100: true, 1000: true} {
		s := newSchool(t, false, "auto")
		s.settings.Optimizer.Step = step
		s.restart()
		for range 10 {
			s.learn(1, nil)
			s.restart()
		}
		caught := len(s.raised(alert.Diverging)) > 0
		if accuracy := s.learn(100, nil); caught != diverges || accuracy < 85 || floats.Norm(s.Model(), 2) > 100 {
			t.Errorf("step %v: %.1f %% with weights %.3g long, after %+v", step, accuracy, floats.Norm(s.Model(), 2), s.alerts)
		}
	}
}

// overflow plays rounds in which the whole fleet overflows whenever it says so.
func (f *regression) overflow(rounds int, overflows func() bool) {
	for ; rounds > 0 && !f.Paused(); rounds-- {
		if !overflows() {
			f.train(1)
		} else if !f.NoteOverflow(len(f.offsets)) {
			f.t.Fatalf("round %d stalls", f.Round())
		}
		f.restart()
	}
}

func TestAModelThatOverflowsItsClientsIsUndone(t *testing.T) {
	for _, clients := range []int{1, 5} {
		for _, soundRounds := range []int{0, 30} {
			f := newRegression(t, model(5, clients), 1, true)
			f.train(soundRounds)
			f.settings.Optimizer.Step = 1e3
			f.restart()
			far := func() bool { return slices.Max(f.Params())-slices.Min(f.Params()) > 5 }
			f.overflow(10, far)
			if a := f.raised(alert.Diverging); len(a) == 0 || f.Status().StepSize > 10 {
				t.Errorf("%d clients, after %d rounds: the step is %v, with %+v", clients, soundRounds, f.Status().StepSize, f.alerts)
			}
		}
	}
}

func TestBadDataAndLiarsThatOverflowCauseNoRollback(t *testing.T) {
	f := newRegression(t, model(5, 5), 1, true)
	f.train(10)
	if f.NoteOverflow(f.Plan().Round.Tolerate) {
		t.Error("the liars alone have ended a round")
	}
	f.overflow(20, func() bool { return slices.Contains([]uint64{10, 12, 20}, f.Round()) })

	// What overflows the good model too is the data.
	if !f.NoteOverflow(5) || f.NoteOverflow(5) {
		t.Error("the good model was not shown, or did not stay")
	}
	f.train(10)
	if f.expect(alert.Diverging, 0); f.Status().StepSize != 0.1 || f.Status().Steps < 30 {
		t.Errorf("%+v", f.Status())
	}
}

// rectifiers returns three clients' answers for a model whose every value is a unit, which puts out max(0, value) and should
// put out 1. One that has been pushed below 0 is dead. Only the first so many units have data.
func rectifiers(r *rig, withData int) []robustgd.Gradient {
	gradients := r.named(make([][]float32, 3)...)
	for i := range gradients {
		g := &gradients[i]
		g.Values, g.Loss = make([]float32, len(r.Params())), 0
		for j, value := range r.Params()[:withData] {
			miss := max(0, value) - 1
			if g.Loss += miss * miss / float32(withData); value > 0 {
				g.Values[j] = miss
			}
		}
	}
	return gradients
}

func TestANetworkThatDiesWithoutASpikeIsBroughtBack(t *testing.T) {
	const size = 1000
	for _, c := range []struct {
		name             string
		step             float64
		withData, alarms int
	}{{"the step kills it", 3, size, 1}, {"the data gets sparse", 0.001, size / 50, 0}} {
		s := model(size, 3)
		s.Optimizer.Step = c.step
		r := start(t, s)
		first, _ := r.State()
		if err := r.Rollback(first, map[string][]float64{"model": slices.Repeat([]float64{1.9}, size)}); err != nil {
			t.Fatal(err)
		}
		r.send(rectifiers(r, size))
		for range 20 {
			r.send(rectifiers(r, c.withData))
			r.restart()
		}
		if status := r.Status(); len(r.raised(alert.Diverging)) != c.alarms || slices.Min(r.Model()) < 0.99 || status.Steps < 17 {
			t.Errorf("%s: the least unit is at %v after %d steps, with %+v", c.name, slices.Min(r.Model()), status.Steps, r.alerts)
		}
	}
}

// Nineteen units in twenty have died, but weight decay or compression keeps most values of the gradients from being 0.
func TestDeadUnitsAreSeenThroughWeightDecayAndCompression(t *testing.T) {
	const size, unit = 8192, 128
	for _, c := range []struct {
		compression string
		decay       float32
	}{{"none", 1e-4}, {"4bit", 0}, {"4bit", 1e-4}} {
		s := model(size, 3)
		s.Compression, s.Optimizer.Step = c.compression, 1
		r := start(t, s)
		for r.Round() < 10 {
			gradients, dead := r.named(make([][]float32, 3)...), r.Params()[0] < -0.5
			for i := range gradients {
				g := &gradients[i]
				g.Values, g.Loss = slices.Repeat([]float32{1}, size), 1+0.01*float32(r.Round())
				for j := range g.Values {
					if dead && j/unit%20 != 19 {
						g.Values[j] = c.decay * r.Params()[j]
					}
				}
				if lossy := codec.Named(c.compression); lossy != nil {
					g.CodecError, _ = codec.DecodeAll(g.Values, codec.Encoder{Codec: lossy, Sender: g.Client, Round: r.Round()}.Gradient(g.Values, 0)...)
				}
			}
			r.send(gradients)
		}
		if len(r.raised(alert.Diverging)) == 0 {
			t.Errorf("%+v went unnoticed", c)
		}
	}
}

// The liar adds so many deviations of the others to each value. Enough of that gets through the rule to keep the applied
// gradient pointing one way, as if the minimum were far off.
func TestALiarCannotLeadTheAutomaticStepOn(t *testing.T) {
	for _, by := range []float64{-5, -10, -20} {
		s := newSchool(t, false, "auto")
		s.shares, s.settings.Clients, s.settings.Optimizer.Step = s.shares[10:15], 5, optim.Auto
		s.restart()
		random, column := rand.New(rand.NewPCG(3, 3)), make([]float64, 4)
		s.learn(60, func(gradients []robustgd.Gradient) {
			for j := range s.Params() {
				for i, g := range gradients[1:] {
					column[i] = float64(g.Values[j])
				}
				mean, deviation := stat.MeanStdDev(column, nil)
				gradients[0].Values[j] = float32(mean + deviation*(by+0.5*random.NormFloat64()))
			}
		})
		if s.expect(alert.Diverging, 0); floats.Norm(s.Model(), 2) > 2000 {
			t.Errorf("%v deviations: the weights are %.3g long, at a step of %.3g", by, floats.Norm(s.Model(), 2), s.Status().StepSize)
		}
	}
}

func TestLateDivergenceLosesNoTraining(t *testing.T) {
	for _, losses := range []bool{true, false} {
		f := newRegression(t, model(5, 5), 1, losses)
		f.train(500)
		floats.Scale(10, f.scales) // a firmware update changes the units
		f.train(10)
		if a := f.expect(alert.Diverging, 1)[0]; *a.ToRound < 490 || f.miss() > 0.1 {
			t.Errorf("it is %v from the truth after %+v", f.miss(), a)
		}
	}
}

func TestAModelThatOnlyStaleGradientsVouchForIsNotTheGoodOne(t *testing.T) {
	s := model(5, 3)
	s.Optimizer.Step, s.MaxStaleness = 100, 1
	f := newRegression(t, s, 1, true)
	late := f.answers()
	f.train(1)
	f.send(late)
	f.train(8)
	if a := f.raised(alert.Diverging); len(a) == 0 || *a[0].ToRound != late[0].Round {
		t.Errorf("%+v", a)
	}
}

func TestTheLastStepsCannotFinishADivergingRun(t *testing.T) {
	s := model(5, 3)
	s.Rounds, s.Optimizer.Step = 2, 100
	f := newRegression(t, s, 1, false)
	f.train(50)
	if f.expect(alert.Diverging, 1); !f.Finished() || f.miss() > 10 {
		t.Errorf("it finished %v from the truth", f.miss())
	}
}

// Clients that send the gradient's negative diverge at any step.
func TestThePolicySaysWhatFollowsDivergence(t *testing.T) {
	for policy, alerts := range map[string]int{"": 4, "pause": 1, "alert": 1} {
		for _, losses := range []bool{true, false} {
			s := model(5, 5)
			s.Optimizer.Step, s.OnDiverging = 1, policy
			f := newRegression(t, s, 1, losses)
			for f.Round() < 2000 && !f.Paused() && f.miss() < 1e12 {
				gradients := f.answers()
				for _, g := range gradients {
					for j := range g.Values {
						g.Values[j] *= -1
					}
				}
				f.send(gradients)
			}
			f.expect(alert.Diverging, alerts)
			status := f.Status()
			if policy == "alert" && (f.Paused() || status.Steps != status.Round) || policy != "alert" && (!f.Paused() || f.miss() > 10) {
				t.Errorf("%q, losses %v: it ends %v from the truth: %+v", policy, losses, f.miss(), status)
			}
			if policy == "pause" && status.StepSize != 1 {
				t.Errorf("a pause cut the step to %v", status.StepSize)
			}
		}
	}
	s := model(1, 1)
	s.OnDiverging = "stop"
	if _, err := s.Resolve(); err == nil || !strings.HasPrefix(err.Error(), "on_diverging must be") {
		t.Error(err)
	}
}

func TestARunThatDivergedHasASoundBudget(t *testing.T) {
	for _, policy := range []string{"pause", "alert"} {
		sound := newRegression(t, model(5, 5), 1, true)
		s := sound.settings
		s.Optimizer.Step, s.OnDiverging = 20, policy
		f := newRegression(t, s, 1, true)
		first, _ := f.State()
		f.train(12)
		f.settings.Optimizer.Step = 0.1
		f.restart()
		if !f.Resume() {
			if err := f.Rollback(first, map[string][]float64{"model": make([]float64, 5)}); err != nil {
				t.Fatal(err)
			}
		}
		f.train(30)
		sound.train(30)
		if got, want := f.Status().Budget, sound.Status().Budget; math.Abs(got/want-1) > 0.2 {
			t.Errorf("%s: the budget is %v, and %v after a sound start", policy, got, want)
		}
	}
}

func TestRecoverySurvivesRestartsToTheBit(t *testing.T) {
	for _, o := range []optim.Settings{{Step: 1e3}, {Method: optim.RATMM, Step: 5}, {Method: optim.Adam, Step: 100}} {
		s := model(5, 5)
		s.Optimizer = o
		steady, stopped := newRegression(t, s, 1, true), newRegression(t, s, 1, true)
		for range 60 {
			steady.train(1)
			stopped.train(1)
			if stopped.restart(); !bytes.Equal(steady.encoded(), stopped.encoded()) || !slices.Equal(steady.Params(), stopped.Params()) {
				t.Fatalf("%+v: a restart changed round %d", o, steady.Round())
			}
		}
		stopped.expect(alert.Diverging, max(1, len(steady.raised(alert.Diverging))))
	}
}

func TestANewStepDuringATrialGetsANewRound(t *testing.T) {
	s := model(5, 3)
	s.Optimizer.Step = 100
	f := newRegression(t, s, 1, true)
	f.train(2)
	round, shown := f.Round(), slices.Clone(f.Params())
	f.settings.Optimizer.Step = 0.1
	if f.restart(); shown[0] != 0 || f.Params()[0] == 0 || f.Round() != round+1 {
		t.Errorf("round %d had %v, and round %d has %v", round, shown, f.Round(), f.Params())
	}
}

func TestHonestDriftIsNotMistakenForDivergence(t *testing.T) {
	var mistaken, rounds, steps uint64
	for seed := *guardSeed; seed < *guardSeed+uint64(*guardRuns); seed++ {
		f, random := drawRegression(t, seed)
		f.train(pick(random, 20, 150))
		by := pick(random, 3.0, 10, 100)
		switch random.IntN(4) {
		case 0: // the truth jumps
			floats.Scale(-by, f.truth)
		case 1: // the labels get noisier
			f.noise *= by
		case 2: // the truth slides
			for range 30 {
				floats.AddConst(by/30, f.truth)
				f.train(1)
			}
		case 3: // a few rounds of wrong labels
			f.noise *= by
			f.train(1 + random.IntN(3))
			f.noise /= by
		}
		f.train(60)
		if alerts := f.raised(alert.Diverging); len(alerts) > 0 {
			mistaken++
			t.Logf("seed %d, %v, losses %v: %s", seed, f.Plan().Optimizer, f.losses, alerts[0].Message)
		}
		rounds, steps = rounds+f.Round(), steps+f.Status().Steps
	}
	t.Logf("%d of %d runs were called diverging, and %d of %d rounds took no step", mistaken, *guardRuns, rounds-steps, rounds)
	if 100*mistaken > uint64(*guardRuns) || 50*(rounds-steps) > rounds {
		t.Fail()
	}
}

// Near the minimum every step leads uphill, and the gradients are all noise and the clients' differences.
func TestAGoodStartIsNotMistakenForDivergence(t *testing.T) {
	mistaken := 0
	for seed := *guardSeed; seed < *guardSeed+uint64(*guardRuns); seed++ {
		f, _ := drawRegression(t, seed)
		f.losses, f.noise = false, max(f.noise, 0.3)
		clear(f.truth)
		if f.train(20); len(f.raised(alert.Diverging)) > 0 {
			mistaken++
			t.Logf("seed %d, %v: %s", seed, f.Plan().Optimizer, f.raised(alert.Diverging)[0].Message)
		}
	}
	if t.Logf("%d of %d runs were called diverging", mistaken, *guardRuns); 100*mistaken > *guardRuns {
		t.Fail()
	}
}

// The liars know the good model, and praise it as they damn any other. Their gradients push as hard as the rule lets them.
func TestLiarsCannotCauseARollback(t *testing.T) {
	for seed := *guardSeed; seed < *guardSeed+uint64(*guardRuns); seed++ {
		f, random := drawRegression(t, seed)
		liars, reach, from := f.Plan().Round.Tolerate, pick[float32](random, 1, 3, 1e6), pick[uint64](random, 0, 5, 60)
		seen := map[float32]bool{}
		for f.Round() < 150 && liars > 0 && !f.Paused() {
			gradients := f.answers()
			praise := f.Round() < from || seen[f.Params()[0]]
			seen[f.Params()[0]] = true
			for i := range liars {
				lie, honest := &gradients[i], gradients[len(gradients)-1]
				if lie.Loss = 1e-20; !praise {
					lie.Loss = float32(math.Pow(1.5, float64(f.Round())))
				}
				for j, v := range honest.Values {
					if lie.Values[j] = 0; !praise {
						lie.Values[j] = reach * []float32{-v, max(v, -v)}[seed%2]
					}
				}
			}
			f.send(gradients)
		}
		if alerts := f.raised(alert.Diverging); len(alerts) > 0 {
			t.Errorf("seed %d, %v, %d clients, losses %v, %v from the truth: %s", seed, f.Plan().Optimizer, len(f.offsets), f.losses, f.miss(), alerts[0].Message)
		}
	}
}
