package robustgd_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/fxamacker/cbor/v2"
	"github.com/tphakala/simd/f32"

	"github.com/robustgd/robustgd/robustgd/alert"
	"github.com/robustgd/robustgd/robustgd/optim"
)

func TestTheReferenceIsNeverQuarantined(t *testing.T) {
	s := model(20, 10)
	s.Reference, s.Budget.OnSuspect = "lab", "quarantine"
	r := start(t, s)
	r.run(5)
	r.NoteInvalid("lab", 5, "value 3 is NaN")
	r.run(5)
	r.expect(alert.ClientSuspect, 1)
	r.expect(alert.ClientQuarantined, 0)
}

func TestGradientsThatComeBackAreNoDivergence(t *testing.T) {
	r := start(t, model(1, 1))
	for i := range 200 {
		r.step([]float32{float32(math.Pow(0.9, float64(min(i, 200-i))))})
	}
	r.expect(alert.Diverging, 0)
}

// diverged returns an engine whose step is far too large, and its state from before that showed.
func diverged(t *testing.T) (r *rig, before saved) {
	r = start(t, model(8, 5))
	r.run(20)
	if err := cbor.Unmarshal(r.encoded(), &before); err != nil {
		t.Fatal(err)
	}
	r.settings.Optimizer, r.settings.OnDiverging = optim.Settings{Method: "gd", Step: 4}, "alert"
	r.restart()
	for r.Round() < 60 { // the noise grows with the gradient, as in least squares
		rows := r.honest()
		for i, row := range rows {
			row[0] *= 1 + 0.1*float32(i)
		}
		r.step(rows...)
	}
	r.expect(alert.Diverging, 1)
	return r, before
}

func TestNobodyIsBlamedForADivergedModelsOverflow(t *testing.T) {
	r, _ := diverged(t)
	r.NoteInvalid("c1", 50, "value 3 is +Inf")
	r.expect(alert.ClientSuspect, 0)
}

func TestALiarIsNamedAfterADivergenceIsRolledBack(t *testing.T) {
	r, before := diverged(t)
	r.settings = model(8, 5)
	r.restart()
	if err := r.Rollback(before.State, before.Vectors); err != nil {
		t.Fatal(err)
	}
	r.run(30)
	r.expect(alert.DivergenceStopped, 1)
	r.expect(alert.ClientSuspect, 0)
	r.run(3, 2)
	if a := r.expect(alert.ClientSuspect, 1)[0]; a.Client != "c2" {
		t.Errorf("%+v", a)
	}
}

// The liar's gradient shrinks with the honest ones, to less than those were at the start.
func TestAGrossLiarStaysSuspectAsTheModelConverges(t *testing.T) {
	s := model(2, 5)
	s.Optimizer = optim.Settings{Method: "gd", Step: 0.2}
	r := start(t, s)
	for range 300 {
		var rows [][]float32
		for i, offset := range [][2]float32{{1, 0}, {-1, 0}, {0, 1}, {0, -1}, {1, 1}} {
			curvature, x := 1+0.1*float32(i), r.Params()
			rows = append(rows, []float32{curvature * (x[0] - 5 + offset[0]/1000), curvature * (x[1] + 5 + offset[1]/1000)})
		}
		rows[4][0], rows[4][1] = -100*rows[4][0], -100*rows[4][1]
		r.step(rows...)
	}
	r.expect(alert.ClientSuspect, 1)
	r.expect(alert.ClientCleared, 0)
}

// A client's name may not decide who is blamed, nor may the evenness of the data.
func TestACopierDoesNotFrameItsVictims(t *testing.T) {
	for _, liar := range []int{0, 4, 9} {
		for _, unevenness := range []float32{0, 1} {
			for _, from := range []uint64{0, 30} {
				r := quarantining(t)
				for r.Round() < from+70 {
					rows := r.honest()
					for i, row := range rows {
						row[i] += 5 * unevenness
					}
					switch number := r.Round(); {
					case number >= from+60:
						rows[liar][0] = 1e9
					case number >= from+30:
						rows[liar] = rows[7]
					case number >= from:
						rows[liar] = rows[2]
					}
					r.step(rows...)
				}
				name := fmt.Sprint("c", liar)
				if a := r.expect(alert.ClientSuspect, 1)[0]; a.Client != name || len(r.Verdicts()) != 1 || !slices.Equal(r.Quarantined(), []string{name}) {
					t.Errorf("liar %s from round %d: %+v, verdicts %v", name, from, a, r.Verdicts())
				}
			}
		}
	}
}

func TestNamingAnOldRoundHidesNoError(t *testing.T) {
	const size, deviation = 50, 0.01
	for _, age := range []uint64{0, 1} {
		for _, from := range []uint64{0, 2, 40} {
			s := model(size, 10)
			s.MaxStaleness, s.Optimizer.Step = 1, 1e-3
			r, random := start(t, s), rand.New(rand.NewPCG(2, from))
			for r.Round() < from+3 {
				rows := make([][]float32, s.Clients)
				for i := range rows {
					for j, x := range r.Params() {
						rows[i] = append(rows[i], x-float32(math.Sin(float64(j*j))+deviation*random.NormFloat64()))
					}
				}
				gradients := r.named(rows...)
				if r.Round() >= from {
					f32.AddScalar(rows[0], rows[0], 50*deviation)
					gradients[0].Round -= min(age, r.Round())
				}
				r.send(gradients)
			}
			r.expectSuspects(1, "burst")
		}
	}
}

// Five sites with alike data each train for an epoch, on a quadratic loss.
func TestAnUnusualSiteIsNoSuspect(t *testing.T) {
	for name, c := range map[string]struct {
		steps  int
		finish func(update []float32, random *rand.Rand)
	}{
		"ten times the rows": {steps: 100},
		"a tenth of them":    {steps: 1},
		"sparse":             {10, func(update []float32, _ *rand.Rand) { clear(update[5:]) }},
		"noised": {10, func(update []float32, random *rand.Rand) {
			for j := range update {
				update[j] += 0.2 * float32(random.NormFloat64())
			}
		}},
	} {
		s := model(50, 5)
		s.Optimizer = optim.Settings{Method: optim.GD, Step: 1}
		r, random := start(t, s), rand.New(rand.NewPCG(3, 3))
		for range 100 {
			rows := make([][]float32, s.Clients)
			for i := range rows {
				steps := 10
				if i == 0 {
					steps = c.steps
				}
				for j, global := range r.Params() {
					local := global
					for range steps {
						local -= 0.005 * (float32(1+j%4)*(local-1) + 0.05*float32(random.NormFloat64()))
					}
					rows[i] = append(rows[i], global-local)
				}
			}
			if c.finish != nil {
				c.finish(rows[0], random)
			}
			r.step(rows...)
		}
		if len(r.Verdicts()) > 0 || r.Status().Spent > 0 {
			t.Errorf("%s: %v", name, r.Verdicts())
		}
	}
}

func TestInvalidSendersDoNotFillTheQuarantine(t *testing.T) {
	r := quarantining(t)
	r.run(20)
	r.NoteInvalid("c0", 5, "value 3 is NaN")
	r.NoteInvalid("c1", 5, "value 3 is NaN")
	r.run(3, 7)
	if !slices.Equal(r.Quarantined(), []string{"c1", "c7"}) {
		t.Errorf("quarantined %v", r.Quarantined())
	}
}

func TestACopierDoesNotFrameTheThirdClient(t *testing.T) {
	for _, disguise := range []float32{0, 0.005} {
		r := start(t, model(20, 3))
		for range 100 {
			rows := r.honest()
			f32.AddScalar(rows[0], rows[1], disguise)
			r.step(rows...)
		}
		r.expect(alert.ClientSuspect, 0)
	}
}
