package main

import (
	"context"
	"fmt"

	"github.com/robustgd/robustgd/internal/admin"
)

type rollbackCommand struct {
	modelArgs
	To *uint64 `help:"The round of a checkpoint that 'robustgd status' lists. Default: the one from just before the latest run of charged steps." placeholder:"ROUND"`
}

func (rollbackCommand) Help() string {
	return `The old model opens a new round, with the steps and the spent budget that it had. Suspects, quarantines and a pause stay. Deal with the cause first, or it will spoil the model again.

Examples:

	robustgd rollback digits
	robustgd rollback digits --to 2048`
}

func (c rollbackCommand) Run(ctx context.Context) error {
	conn, err := c.dial()
	if err != nil {
		return err
	}
	defer conn.Close()
	result, err := conn.Control(ctx, string(c.Model), admin.ControlRequest{Action: admin.Rollback, To: c.To})
	if err != nil {
		return err
	}
	if c.JSON {
		return printJSON(result)
	}
	fmt.Printf("%s: round %d is open, on the model of round %d\n", c.Model, result.Round, *result.ToRound)
	return nil
}
