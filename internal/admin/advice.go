package admin

import (
	"strings"
	"time"

	"github.com/robustgd/robustgd/internal/experiment"
	"github.com/robustgd/robustgd/internal/jsonx"
	"github.com/robustgd/robustgd/internal/logs"
	"github.com/robustgd/robustgd/internal/store"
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

// Stamp returns an alert of the named model as it is delivered. by is the operator whose action raised it, or "".
func Stamp(a alert.Alert, id uint64, model, by string) store.Alert {
	return store.Alert{ID: id, Event: a.Event, JSON: jsonx.Marshal(Alert{
		Time: time.Now().UTC().Format(logs.TimeLayout), Level: a.Event.Level(), Alert: Advise(a, model), ID: id, Model: model, By: by,
	})}
}

// Stamps returns [Stamp] for what the operator does to a model.
func (o Operator) Stamps(model string) experiment.Stamp {
	return func(a alert.Alert, id uint64) store.Alert { return Stamp(a, id, model, o.Who()) }
}
