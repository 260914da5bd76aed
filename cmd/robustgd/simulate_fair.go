package main

import (
	"context"
	"fmt"

	"github.com/robustgd/robustgd/internal/sim/papers"
)

type simulateFair struct {
	Clients  int     `default:"10" help:"Clients that share the images."`
	Alpha    float64 `default:"0.1" help:"Dirichlet parameter of the split; smaller is more uneven."`
	KLRadius float64 `default:"0.1" help:"How far the weights may be from equal." name:"kl-radius"`
	Rounds   int     `default:"1000" help:"Rounds of each run."`
	Seed     uint64  `default:"1" help:"Seed of the split."`
	jsonFlag
	plotFlag
}

func (*simulateFair) Help() string {
	return `Trains a classifier of handwritten digits twice: with equal weights, and with the weights of method = "sapd".

Example:

	robustgd simulate fair --kl-radius 0.5 --plot fair.png`
}

func (c *simulateFair) Run(ctx context.Context) error {
	experiment := papers.Fair{Clients: c.Clients, Alpha: c.Alpha, KLRadius: c.KLRadius, Rounds: c.Rounds, Seed: c.Seed}
	robust, err := withProgress(ctx, "robust weights", experiment.Run)
	if err != nil {
		return err
	}
	experiment.KLRadius = 0
	equal, err := withProgress(ctx, "equal weights", experiment.Run)
	if err != nil {
		return err
	}
	if err := c.save(lossChart("Unevenly split digits", equal.History, robust.History)); err != nil {
		return err
	}
	if c.JSON {
		return printJSON(map[string]papers.FairOutcome{"equal_weights": equal, "robust_weights": robust})
	}
	table := newTable()
	fmt.Fprintln(table, "kl_radius\tworst client's loss\tmean loss\theld-out accuracy")
	for _, o := range []papers.FairOutcome{equal, robust} {
		fmt.Fprintf(table, "%v\t%.4f\t%.4f\t%.3f\n", o.KLRadius, o.Worst, o.Mean, o.Accuracy)
	}
	return table.Flush()
}
