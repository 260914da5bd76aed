package robustgd_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/robustgd/robustgd/robustgd"
	"github.com/robustgd/robustgd/robustgd/alert"
)

func TestPauseOnlyOnNewEvidence(t *testing.T) {
	s := model(20, 5)
	s.Budget.OnExceeded = "pause"
	r := start(t, s)
	r.run(20)
	r.run(10, 2)
	r.restart()
	if err := r.Step(r.named(r.honest()...)); !errors.Is(err, robustgd.ErrPaused) || r.Pause() {
		t.Fatalf("a step while paused gave %v", err)
	}
	if a := r.expect(alert.TrainingPaused, 1)[0]; !slices.Contains(a.Remedies, alert.Resume) {
		t.Errorf("%+v", a)
	}
	if !r.Resume() || r.Resume() {
		t.Error("resuming must work once")
	}
	r.run(5)
	if status := r.Status(); r.Paused() || status.Spent <= status.Budget {
		t.Fatalf("paused %v, status %+v", r.Paused(), status)
	}
	r.run(10, 2)
	r.expect(alert.TrainingPaused, 2)
	r.expect(alert.TrainingResumed, 1)

	r.ResetBudget()
	r.expect(alert.BudgetRecovered, 1)
	if r.Status().Spent != 0 || r.Verdicts()["c2"].Spent != 0 || !r.Paused() {
		t.Errorf("after a reset: %+v, %+v", r.Status(), r.Verdicts())
	}
}

func quarantining(t *testing.T) *rig {
	s := model(20, 10)
	s.Budget.OnSuspect = "quarantine"
	return start(t, s)
}

func TestQuarantineAndRelease(t *testing.T) {
	r := quarantining(t)
	r.run(20)
	r.run(3, 4)
	r.restart()
	spent := r.Status().Spent
	r.run(100, 4)
	if !slices.Equal(r.Quarantined(), []string{"c4"}) || r.Status().Spent > spent {
		t.Fatalf("quarantined %v, status %+v", r.Quarantined(), r.Status())
	}
	if r.Release("c5") || !r.Release("c4") || r.Release("c4") {
		t.Error("releasing must work once, and only for c4")
	}
	r.run(50)
	for _, event := range []alert.Event{alert.ClientSuspect, alert.ClientQuarantined, alert.ClientReleased, alert.ClientCleared} {
		r.expect(event, 1)
	}
	r.run(1, 4)
	r.expect(alert.ClientQuarantined, 2)

	r.settings.Budget.OnSuspect = "alert"
	if changes := r.restart(); len(changes) != 1 || len(r.Quarantined()) > 0 {
		t.Errorf("changes %q, quarantined %v", changes, r.Quarantined())
	}
}

func TestQuarantineKeepsWithinItsLimits(t *testing.T) {
	r := quarantining(t)
	for liar := range 4 {
		r.run(5, liar)
	}
	if !slices.Equal(r.Quarantined(), []string{"c0", "c1"}) {
		t.Errorf("quarantined %v, but tolerate is 2", r.Quarantined())
	}

	r = quarantining(t)
	for range 10 { // half the fleet is dead, and the rest are only just enough
		rows := r.honest()[:5]
		rows[0][0] = 1e9
		r.step(rows...)
	}
	r.expect(alert.ClientSuspect, 1)
	r.expect(alert.ClientQuarantined, 0)
}

func TestTwinsThatCannotBeToldApartAreReportedWithoutBlame(t *testing.T) {
	r := quarantining(t)
	for range 60 {
		rows := r.honest()
		rows[7] = rows[2]
		r.step(rows...)
	}
	if a := r.expect(alert.ClientsIdentical, 1)[0]; !slices.Equal(a.Clients, []string{"c2", "c7"}) || len(r.Verdicts()) > 0 {
		t.Errorf("%+v, verdicts %v", a, r.Verdicts())
	}
}

func TestRepeatedInvalidGradients(t *testing.T) {
	r := start(t, model(20, 5))
	for range 20 {
		r.NoteInvalid("c1", 1, "value 3 is NaN")
		r.run(30)
	}
	r.expect(alert.ClientSuspect, 0)
	r.NoteInvalid("c1", 5, "value 3 is NaN")
	if a := r.expect(alert.ClientSuspect, 1)[0]; a.Client != "c1" || !strings.Contains(a.Reason, "NaN") || r.Status().Spent != 0 {
		t.Errorf("%+v", a)
	}
	r.run(20)
	r.expect(alert.ClientCleared, 1)
}

func TestAnOnAndOffLiarIsClearedEverMoreSlowly(t *testing.T) {
	r := start(t, model(20, 5))
	for range 40 {
		r.run(1, 0)
		r.run(50)
	}
	r.expect(alert.ClientSuspect, 3)
}
