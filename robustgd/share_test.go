package robustgd_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/robustgd/robustgd/robustgd/aggregate"
	"github.com/robustgd/robustgd/robustgd/alert"
)

func TestSharesAddUpUnderEveryRule(t *testing.T) {
	for _, rule := range aggregate.Rules() {
		s := model(40, 7)
		if s.Aggregator = rule; rule == "fltrust" {
			s.Reference = "lab"
		}
		r := start(t, s)
		for range 12 {
			gradients := r.named(r.honest()...)
			if s.Reference != "" {
				gradients = append(gradients, gradients[1])
				gradients[7].Client = s.Reference
			}
			gradients[0].Values = slices.Repeat([]float32{1e3}, 40)
			r.send(gradients)
		}
		var total float64
		for _, share := range r.Shares() {
			total += share.Share
		}
		near(t, "the total under "+rule, total, 1)
		if share := r.Shares()["c0"].Share; (share > 0.01) != (rule == "mean") {
			t.Errorf("%s gives the outlier %v", rule, share)
		}
		for _, a := range r.raised(alert.ClientIgnored) {
			if a.Client == "c0" || slices.Contains(a.Clients, "c0") {
				t.Errorf("%s reports a suspect as ignored", rule)
			}
		}
	}
}

func TestAClientThatIsTrimmedAwayIsReported(t *testing.T) {
	s := model(40, 6)
	s.Aggregator, s.Before = "trimmed-mean", []string{"nnm"}
	r := start(t, s)
	play := func(rounds int, offset float32) {
		for range rounds {
			rows := r.honest()
			for j := range rows[5] {
				rows[5][j] += offset * float32(j%2*2-1)
			}
			r.step(rows...)
		}
	}
	play(15, 0.6)
	a := r.expect(alert.ClientIgnored, 1)[0]
	if r.expect(alert.ClientSuspect, 0); a.Client != "c5" || !strings.Contains(a.Action, `"auto"`) || !r.Shares()["c5"].Ignored {
		t.Errorf("got %+v", a)
	}
	if r.restart(); r.Active()[alert.ClientIgnored] != 1 {
		t.Error("the alert did not outlast a restart")
	}
	play(60, 0)
	if r.expect(alert.ClientIgnored, 1); r.expect(alert.ClientCounted, 1)[0].Client != "c5" || r.Active()[alert.ClientIgnored] != 0 {
		t.Errorf("got %+v", r.alerts)
	}
}

// Krum takes one gradient a round, so nearly everyone is ignored, and the few that are not keep changing.
func TestIgnoredClientsCauseNoStorm(t *testing.T) {
	s := model(4, 60)
	s.Aggregator = "krum"
	r := start(t, s)
	r.run(1000)
	raised := r.raised(alert.ClientIgnored)
	gathers := func(a alert.Alert) bool { return len(a.Clients) >= 10 && len(a.Clients) == *a.Count }
	if len(raised) > 10 || !slices.ContainsFunc(raised, gathers) {
		t.Errorf("%d alerts: %+v", len(raised), raised)
	}
}

func TestOneAbsurdGradientLeavesTheExposureUseful(t *testing.T) {
	for _, rule := range []string{"auto", "median"} {
		s := model(4, 7)
		s.Aggregator = rule
		r, clean := start(t, s), start(t, s)
		rows := r.honest()
		rows[3][0] = 3e38
		r.step(rows...)
		r.run(5)
		clean.run(6)
		if got, want := r.Status(), clean.Status(); got.Exposure > 2*want.Exposure || !strings.Contains(got.ExposureNote, "among the liars") || want.ExposureNote != "" {
			t.Errorf("%s: exposure is %v (%q), and %v in a clean run", rule, got.Exposure, got.ExposureNote, want.Exposure)
		}
	}
}
