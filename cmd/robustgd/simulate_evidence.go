package main

import (
	"context"
	"fmt"

	"github.com/robustgd/robustgd/internal/sim/fleet"
	"github.com/robustgd/robustgd/internal/sim/papers"
)

type simulateEvidence struct {
	imagesFlag
	Effort float64 `default:"1" help:"Multiplies the number of runs. 1 takes about two minutes of CPU."`
	Seed   uint64  `default:"1" help:"Seed of the fleets."`
	jsonFlag
}

func (*simulateEvidence) Help() string {
	return `Runs "simulate fleet" on thousands of random fleets, and counts false alarms and named attackers.

Examples:

	robustgd simulate evidence --effort 0.1
	robustgd simulate evidence --idx /usr/share/datasets/fashion-mnist --json`
}

func (c *simulateEvidence) Run(ctx context.Context) error {
	train, test, err := c.images()
	if err != nil {
		return err
	}
	report, err := withProgress(ctx, "fleets", func(progress papers.Progress) (fleet.Report, error) {
		return fleet.Survey{Seed: c.Seed, Effort: c.Effort, Train: train, Test: test}.Run(fleet.Progress(progress))
	})
	if err != nil {
		return err
	}
	if c.JSON {
		return printJSON(report)
	}

	table := newTable()
	fmt.Fprintln(table, "honest fleets\truns\twith a suspect\twith a budget alert\tcalled diverging")
	for _, row := range report.Honest {
		fmt.Fprintf(table, "%s\t%d\t%d\t%d\t%d\n", row.Fleets, row.Runs, row.Suspect, row.Budget, row.Diverging)
	}
	fmt.Fprintln(table, "\n% of attackers named within 10, 50 and 200 rounds")
	fmt.Fprintln(table, "attack\t2 to 20 values\tlarger models\t% only reported as twins\truns\twith an honest suspect\twith a miss\taccuracy lost in those")
	shares := func(t fleet.Tally) string {
		if t.Attackers == 0 {
			return "-"
		}
		return fmt.Sprintf("%3d %3d %3d", 100*t.Within10/t.Attackers, 100*t.Within50/t.Attackers, 100*t.Within200/t.Attackers)
	}
	for _, row := range append(report.Attacks, report.Forgers[:]...) {
		small, larger := row.Small, row.Larger
		missed := small.Missed + larger.Missed
		fmt.Fprintf(table, "%s\t%s\t%s\t%d\t%d\t%d\t%d\t%.3f\n", row.Attack, shares(small), shares(larger),
			100*(small.Identical+larger.Identical)/max(1, small.Attackers+larger.Attackers),
			small.Runs+larger.Runs, small.Framed+larger.Framed, missed, (small.Lost+larger.Lost)/float64(max(1, missed)))
	}
	return table.Flush()
}
