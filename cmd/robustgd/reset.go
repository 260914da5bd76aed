package main

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/robustgd/robustgd/config"
	"github.com/robustgd/robustgd/internal/admin"
	"github.com/robustgd/robustgd/internal/experiment"
)

type resetCommand struct {
	modelArgs
	To     *uint64 `help:"Go back to an experiment that was set aside." placeholder:"EXPERIMENT"`
	From   name    `help:"Go on from a copy of another model's state, as after renaming it." placeholder:"MODEL"`
	Delete *[]int  `help:"Only delete these experiments that were set aside." placeholder:"N,..."`
}

func (resetCommand) Help() string {
	return `It starts a new experiment at round 0, from the init or size that the config file has now, with no suspects, quarantines or pause. The old one is set aside with its history, best model and checkpoints. Once ten are set aside, delete one to make room. The daemon may be running or stopped.

Examples:

	robustgd reset digits
	robustgd reset digits --to 1
	robustgd reset new-name --from old-name
	robustgd reset digits --delete 1,2`
}

func (c resetCommand) Run(ctx context.Context) error {
	if c.Delete != nil {
		return c.deleteExperiments(ctx, *c.Delete)
	}
	from := experiment.Source{Model: string(c.From)}
	if c.To != nil {
		if from.Experiment = int(*c.To); from.Experiment < 1 || c.From != "" {
			return usageError{errors.New("--to takes the number of an experiment, from 1, and cannot go with --from")}
		}
	}
	done, err := c.byDaemon(ctx, from)
	if errors.Is(err, admin.ErrNotRunning) {
		done, err = c.inStore(ctx, from)
	}
	if err != nil {
		return err
	}
	if c.JSON {
		return printJSON(done)
	}
	fmt.Printf("%s: experiment %d is at round %d\n", c.Model, done.Experiment, done.Round)
	if done.SetAside > 0 {
		fmt.Printf("To go back to experiment %d, run: robustgd reset %s --to %[1]d\n", done.SetAside, c.Model)
	}
	return nil
}

func (c resetCommand) byDaemon(ctx context.Context, from experiment.Source) (experiment.Switch, error) {
	conn, err := c.dial()
	if err != nil {
		return experiment.Switch{}, err
	}
	defer conn.Close()
	if models, err := conn.Models(ctx); err == nil && from.Model != "" && !slices.Contains(models, string(c.Model)) {
		return experiment.Switch{}, fmt.Errorf("the daemon does not run %s yet: reload or stop it first", c.Model)
	}
	return conn.Reset(ctx, string(c.Model), from)
}

func (c resetCommand) inStore(ctx context.Context, from experiment.Source) (experiment.Switch, error) {
	cfg, model, err := c.configured()
	if err != nil {
		return experiment.Switch{}, err
	}
	return admin.ResetStopped(ctx, cfg, model, from)
}

func (c resetCommand) configured() (*config.Config, config.Model, error) {
	cfg, err := c.load()
	if err != nil {
		return nil, config.Model{}, err
	}
	model, ok := cfg.Model(string(c.Model))
	if !ok {
		err = fmt.Errorf("there is no model %q; the config has %s", c.Model, firstFew(cfg.ModelNames()))
	}
	return cfg, model, err
}

func (c resetCommand) deleteExperiments(ctx context.Context, ids []int) error {
	if len(ids) == 0 || c.To != nil || c.From != "" {
		return usageError{errors.New("--delete takes the numbers of experiments, and cannot go with --to or --from")}
	}
	conn, err := c.dial()
	if err == nil {
		defer conn.Close()
		_, err = conn.Control(ctx, string(c.Model), admin.ControlRequest{Action: admin.DeleteExperiments, Experiments: ids})
	}
	if errors.Is(err, admin.ErrNotRunning) {
		var cfg *config.Config
		if cfg, _, err = c.configured(); err == nil {
			err = admin.DeleteStopped(ctx, cfg, string(c.Model), ids)
		}
	}
	if err != nil {
		return err
	}
	if c.JSON {
		return printJSON(admin.ControlResult{Model: string(c.Model), Changed: true})
	}
	for _, id := range ids {
		fmt.Printf("Deleted experiment %d.\n", id)
	}
	return nil
}
