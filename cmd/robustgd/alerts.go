package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/nats-io/nats.go"

	"github.com/robustgd/robustgd/internal/admin"
	"github.com/robustgd/robustgd/internal/jsonx"
	"github.com/robustgd/robustgd/internal/logs"
	"github.com/robustgd/robustgd/internal/store"
	"github.com/robustgd/robustgd/robustgd/alert"
)

type alertsCommand struct {
	Model  name   `arg:"" help:"The model. Default: all of them." optional:""`
	Since  moment `help:"Show what has happened since then, with the changes to the enrolments: 12h, 7d, 2026-03-01 or 2026-03-01T08:00." placeholder:"WHEN"`
	Follow bool   `help:"Go on showing alerts as they are raised." short:"f"`
	daemonFlags
	jsonFlag
}

func (alertsCommand) Help() string {
	return `With --json it prints one object a line, the same as in the log. Unless it is to follow, the daemon may be stopped.

Examples:

	robustgd alerts
	robustgd alerts --since 7d
	robustgd alerts --follow --json | jq 'select(.level != "info")'`
}

func (c alertsCommand) Run(ctx context.Context) error {
	conn, models, err := c.dialModels(ctx, c.Model, nats.MaxReconnects(-1))
	if errors.Is(err, admin.ErrNotRunning) && !c.Follow {
		return c.showStored()
	} else if err != nil {
		return err
	}
	defer conn.Close()
	reader := conn.Alerts(models)
	alerts, err := reader.Next(ctx)
	notes, notesErr := c.changes(ctx)
	if err = c.showHistory(alerts, notes, errors.Join(err, notesErr)); err != nil || !c.Follow {
		return err
	}
	return reader.Follow(ctx, c.show)
}

// changes returns none to a user who may not see the enrolments. That refusal ends a connection, so it has its own.
func (c alertsCommand) changes(ctx context.Context) ([]admin.ChangeNote, error) {
	if c.Since.IsZero() {
		return nil, nil
	}
	conn, err := c.dial()
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	notes, err := conn.Changes(ctx)
	if errors.Is(err, nats.ErrPermissionViolation) {
		return nil, nil
	}
	return notes, err
}

func (c alertsCommand) showStored() error {
	cfg, err := c.locate()
	if err != nil {
		return err
	}
	alerts, err := admin.StoredAlerts(cfg, string(c.Model))
	var journal store.Enrolments
	if err == nil && !c.Since.IsZero() {
		journal, err = store.Folder(cfg.StateDir).Enrolments()
	}
	return c.showHistory(alerts, admin.Notes(journal), err)
}

// showHistory shows what could be read, and passes on the error of reading it.
func (c alertsCommand) showHistory(alerts []admin.Received, notes []admin.ChangeNote, err error) error {
	for _, n := range notes {
		a := admin.Alert{Time: n.Time, By: n.By, Alert: alert.Alert{Event: alert.Event(n.Event), Message: n.Message}}
		alerts = append(alerts, admin.Received{Alert: a, JSON: jsonx.Marshal(n)})
	}
	if len(notes) > 0 {
		slices.SortStableFunc(alerts, func(a, b admin.Received) int { return cmp.Compare(a.Time, b.Time) })
	}
	since := c.Since.UTC().Format(logs.TimeLayout)
	alerts = slices.DeleteFunc(alerts, func(a admin.Received) bool { return a.Time < since })
	for _, a := range alerts {
		c.show(a)
	}
	if err == nil && len(alerts) == 0 && !c.JSON && !c.Follow {
		fmt.Println("No alerts.")
	}
	return err
}

func (c alertsCommand) show(a admin.Received) {
	by := ""
	if a.By != "" {
		by = ", by " + a.By
	}
	switch {
	case c.JSON:
		fmt.Printf("%s\n", a.JSON)
	case a.Model == "":
		fmt.Printf("%s  %s%s\n  %s\n", a.Time, a.Event, by, a.Message)
	default:
		fmt.Printf("%s  %s #%d, round %d: %s%s\n  %s\n  %s\n", a.Time, a.Model, a.ID, a.Round, a.Event, by, a.Message, a.Action)
	}
}
