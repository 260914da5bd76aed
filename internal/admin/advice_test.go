package admin

import (
	"testing"

	"github.com/robustgd/robustgd/robustgd/alert"
)

func TestAdviceNamesTheModelAndTheClient(t *testing.T) {
	for client, a := range map[string]alert.Alert{
		"MODEL":  {Client: "MODEL"},
		"faro":   {Suspects: []alert.Share{{Client: "faro"}, {Client: "oslo"}}},
		"CLIENT": {Clients: []string{"faro", "oslo"}},
	} {
		a.Action, a.Remedies = "Look.", []alert.Remedy{alert.Inspect, alert.Revoke}
		want := "Look. For details, run `robustgd status m`. To cut a client off, run `robustgd client revoke " + client + "`."
		if got := Advise(a, "m").Action; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
