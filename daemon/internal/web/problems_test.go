package web

import (
	"slices"
	"strings"
	"testing"

	"github.com/robustgd/robustgd/daemon/internal/model"
	"github.com/robustgd/robustgd/internal/admin"
	"github.com/robustgd/robustgd/robustgd"
	"github.com/robustgd/robustgd/robustgd/alert"
)

// A harmed model stays over its budget after the culprit is revoked, and a newer suspect may go before an older one.
func TestNoProblemAdvisesRevokingAClientThatHasBeenDealtWith(t *testing.T) {
	advised := func(a alert.Alert, remedies ...alert.Remedy) admin.Alert {
		a.Action, a.Remedies = "Look.", remedies
		return admin.Alert{Alert: admin.Advise(a, "m")}
	}
	log := &alertLog{ofEvent: map[alert.Event][]admin.Alert{
		alert.BudgetExceeded: {advised(alert.Alert{Suspects: []alert.Share{{Client: "gone"}}}, alert.Pause, alert.Inspect, alert.Revoke, alert.Rollback)},
		alert.ClientSuspect:  {advised(alert.Alert{Client: "gone"}, alert.Revoke), advised(alert.Alert{Client: "here"}, alert.Revoke)},
	}}
	status := admin.Status{Clients: map[string]admin.ClientStatus{"gone": {}, "here": {Verdict: robustgd.Verdict{Suspect: true}}}}
	active := alert.Active{alert.BudgetExceeded: 1, alert.ClientSuspect: 1, alert.RoundStalled: 0}

	var got []string
	for _, p := range problems(active, log, status, []model.Group{{Standing: model.Suspect, Count: 1, Names: []string{"here"}}}) {
		got = append(got, strings.Join(p.Clients, ",")+": "+p.Advice)
		for _, s := range p.Steps {
			got = append(got, s.Command)
		}
	}
	want := []string{
		"here: Look. Since then, gone has been revoked or cleared.", "robustgd pause m", "robustgd status m", "robustgd rollback m",
		"here: Look.", "robustgd client revoke here",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}
