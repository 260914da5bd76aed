package admin

import (
	"strings"

	"github.com/robustgd/robustgd/robustgd/alert"
)

// instructions word each remedy for the daemon's operator.
var instructions = map[alert.Remedy]string{
	alert.Inspect:     "For details, run `robustgd status MODEL`.",
	alert.Pause:       "To stop training while you look, run `robustgd pause MODEL`.",
	alert.Resume:      "To go on, run `robustgd resume MODEL`.",
	alert.Rollback:    "To undo the steps since the charges began, run `robustgd rollback MODEL`.",
	alert.ResetBudget: "To keep the model and forget the charges, run `robustgd budget reset MODEL`.",
	alert.Revoke:      "To cut a client off, run `robustgd client revoke CLIENT`.",
	alert.Release:     "To trust a client again, run `robustgd client release CLIENT`.",
}

// Advise returns an alert of the named model, with the commands for its remedies appended to its action.
func Advise(a alert.Alert, model string) alert.Alert {
	client := "CLIENT"
	if a.Client != "" {
		client = a.Client
	} else if len(a.Suspects) > 0 {
		client = a.Suspects[0].Client
	}
	names := strings.NewReplacer("MODEL", model, "CLIENT", client)
	for _, remedy := range a.Remedies {
		a.Action += " " + names.Replace(instructions[remedy])
	}
	a.Remedies = nil
	return a
}
