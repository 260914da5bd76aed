package main

import (
	"context"
	"fmt"

	"github.com/robustgd/robustgd/internal/admin"
)

// control carries out an action on a model, or on all, and says which it changed.
func control(ctx context.Context, daemon daemonFlags, output jsonFlag, model name, r admin.ControlRequest, changed, unchanged string) error {
	conn, models, err := daemon.dialModels(ctx, model)
	if err != nil {
		return err
	}
	defer conn.Close()
	printed := false
	for _, model := range models {
		result, err := conn.Control(ctx, model, r)
		switch {
		case err != nil:
		case output.JSON:
			err = printJSON(result)
		case result.Finished:
			printed = true
			fmt.Printf("%s has finished. To train on, raise its rounds or patience and reload; to start again, run `robustgd reset %[1]s`.\n", model)
		case result.Changed:
			printed = true
			fmt.Printf("%s: %s\n", model, changed)
		}
		if err != nil {
			return err
		}
	}
	if !printed && !output.JSON {
		fmt.Printf("%s: %s\n", firstFew(models), unchanged)
	}
	return nil
}

// modelArgs are the arguments of every action on one model.
type modelArgs struct {
	Model name `arg:"" help:"The model."`
	daemonFlags
	jsonFlag
}

func (a modelArgs) control(ctx context.Context, action admin.Action, changed, unchanged string) error {
	return control(ctx, a.daemonFlags, a.jsonFlag, a.Model, admin.ControlRequest{Action: action}, changed, unchanged)
}

type pauseCommand struct{ modelArgs }

func (pauseCommand) Help() string {
	return `Gradients are refused with the code "paused" until 'robustgd resume', also across a restart.

Example:

	robustgd pause digits`
}

func (c pauseCommand) Run(ctx context.Context) error {
	return c.control(ctx, admin.Pause, "paused", "was paused already")
}

type resumeCommand struct{ modelArgs }

func (resumeCommand) Help() string { return "Example:\n\n\trobustgd resume digits" }

func (c resumeCommand) Run(ctx context.Context) error {
	return c.control(ctx, admin.Resume, "resumed", "was not paused")
}

type budgetCommand struct {
	Reset budgetResetCommand `cmd:"" help:"Forget every charge. Suspects, quarantines and a pause stay."`
}

func (budgetCommand) Help() string { return "Example:\n\n\trobustgd budget reset digits" }

type budgetResetCommand struct{ modelArgs }

func (c budgetResetCommand) Run(ctx context.Context) error {
	return c.control(ctx, admin.ResetBudget, "spent is 0 again", "nothing was spent")
}
