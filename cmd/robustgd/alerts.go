package main

import (
	"context"
	"fmt"

	"github.com/nats-io/nats.go"

	"github.com/robustgd/robustgd/internal/admin"
)

type alertsCommand struct {
	Model  name `arg:"" help:"The model. Default: all of them." optional:""`
	Follow bool `help:"Go on showing alerts as they are raised." short:"f"`
	daemonFlags
	jsonFlag
}

func (alertsCommand) Help() string {
	return `With --json it prints one object a line, the same as in the log.

Examples:

	robustgd alerts
	robustgd alerts --follow --json | jq 'select(.level != "info")'`
}

func (c alertsCommand) Run(ctx context.Context) error {
	conn, models, err := c.dialModels(ctx, c.Model, nats.MaxReconnects(-1))
	if err != nil {
		return err
	}
	defer conn.Close()
	reader := conn.Alerts(models)
	if c.Follow {
		return reader.Follow(ctx, c.show)
	}
	alerts, err := reader.Next(ctx)
	for _, a := range alerts {
		c.show(a)
	}
	if err == nil && len(alerts) == 0 && !c.JSON {
		fmt.Println("No alerts.")
	}
	return err
}

func (c alertsCommand) show(a admin.Received) {
	if c.JSON {
		fmt.Printf("%s\n", a.JSON)
		return
	}
	fmt.Printf("%s  %s #%d, round %d: %s\n  %s\n  %s\n", a.Time, a.Model, a.ID, a.Round, a.Event, a.Message, a.Action)
}
