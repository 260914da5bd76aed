package robustgd_test

import (
	"math"
	"testing"

	"github.com/fxamacker/cbor/v2"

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
	r.settings.Optimizer = optim.Settings{Method: "gd", Step: 4}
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
