package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/robustgd/robustgd/internal/experiment"
	"github.com/robustgd/robustgd/internal/store"
	"github.com/robustgd/robustgd/modelfile"
	"github.com/robustgd/robustgd/robustgd"
)

type exportCommand struct {
	Model name    `arg:"" help:"The model."`
	Out   string  `help:"The file to write: .json, .npy or .safetensors." placeholder:"FILE" required:"" short:"o"`
	Best  bool    `help:"Write the best model by the metric of its evaluation table."`
	Round *uint64 `help:"Write the model of a checkpoint that 'robustgd status' lists." placeholder:"ROUND"`
	daemonFlags
	jsonFlag
}

func (exportCommand) Help() string {
	return `It writes the model itself, not the look-ahead point that clients get under momentum. The daemon may be running or stopped, and the run is left alone.

Examples:

	robustgd export digits --out digits.npy
	robustgd export digits --best --out best.npy
	robustgd export cnn --out cnn.safetensors --creds admin.json`
}

func (c exportCommand) Run(ctx context.Context) error {
	if err := modelfile.CheckName(c.Out); err != nil {
		return usageError{err}
	}
	if c.Best && c.Round != nil {
		return usageError{errors.New("choose --best or --round, not both")}
	}
	which := experiment.Choice{Best: c.Best, Round: c.Round}
	snapshot, err := c.fromDaemon(ctx, which)
	if c.onlyStored(err) {
		err = c.readStored(c.Model, func(m store.Model, newest *store.Snapshot) (err error) {
			snapshot, err = experiment.Choose(m, newest, which)
			return err
		})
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

func (c exportCommand) fromDaemon(ctx context.Context, which experiment.Choice) (*store.Snapshot, error) {
	conn, err := c.dial()
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	return conn.ExportChosen(ctx, string(c.Model), which)
}

// readStored gives read a model and its newest snapshot, for when no daemon runs.
func (f configFlag) readStored(model name, read func(store.Model, *store.Snapshot) error) error {
	stored, done, err := f.openStore()
	if err != nil {
		return err
	}
	defer done()
	m := stored.Model(string(model))
	snapshot, damage, err := m.Load()
	for _, cause := range damage {
		fmt.Fprintln(os.Stderr, "robustgd: passed over the damaged state file", cause)
	}
	switch {
	case err != nil:
		return err
	case snapshot == nil:
		return fmt.Errorf("there is no model %s: no daemon runs it, and it has no state in %s", model, m.Location())
	}
	return read(m, snapshot)
}
