package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/robustgd/robustgd/internal/admin"
	"github.com/robustgd/robustgd/internal/store"
	"github.com/robustgd/robustgd/modelfile"
	"github.com/robustgd/robustgd/robustgd"
)

type exportCommand struct {
	Model name   `arg:"" help:"The model."`
	Out   string `help:"The file to write: .json, .npy or .safetensors." placeholder:"FILE" required:"" short:"o"`
	daemonFlags
	jsonFlag
}

func (exportCommand) Help() string {
	return `It writes the model itself, not the look-ahead point that clients get under momentum. The daemon may be running or stopped.

Examples:

	robustgd export digits --out digits.npy
	robustgd export cnn --out cnn.safetensors --creds admin.json`
}

func (c exportCommand) Run(ctx context.Context) error {
	if err := modelfile.CheckName(c.Out); err != nil {
		return usageError{err}
	}
	snapshot, err := c.fromDaemon(ctx)
	if errors.Is(err, admin.ErrNotRunning) {
		snapshot, err = c.fromStore()
	}
	if err != nil {
		return err
	}
	gateway := snapshot.Engine.Upstream
	if gateway.IsGateway && !gateway.HasParams {
		return robustgd.ErrNoParams
	}
	values := snapshot.Vectors[store.ModelVector]
	if err := modelfile.Write(c.Out, values, snapshot.Layout); err != nil {
		return err
	}
	if c.JSON {
		return printJSON(map[string]any{"model": string(c.Model), "round": snapshot.Round, "size": len(values), "out": c.Out, "gateway": gateway.IsGateway})
	}
	fmt.Printf("Wrote the %d values of %s at round %d to %s.\n", len(values), c.Model, snapshot.Round, c.Out)
	if gateway.IsGateway {
		fmt.Println("This is a gateway, so they are the parameters that its upstream published: in float32, and under momentum the look-ahead point. Export on the upstream for the model itself.")
	}
	return nil
}

func (c exportCommand) fromDaemon(ctx context.Context) (*store.Snapshot, error) {
	conn, err := c.dial()
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	return conn.Export(ctx, string(c.Model))
}

func (c exportCommand) fromStore() (*store.Snapshot, error) {
	cfg, err := c.locate()
	if err != nil {
		return nil, err
	}
	stored, done, err := admin.OpenStore(cfg)
	if err != nil {
		return nil, err
	}
	defer done()
	model := stored.Model(string(c.Model))
	snapshot, damage, err := model.Load()
	for _, cause := range damage {
		fmt.Fprintln(os.Stderr, "robustgd: passed over the damaged state file", cause)
	}
	if err == nil && snapshot == nil {
		err = fmt.Errorf("the daemon is not running, and there is no state of a model %s in %s", c.Model, model.Location())
	}
	return snapshot, err
}
