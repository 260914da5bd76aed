package main

import (
	"context"
	"fmt"

	"github.com/robustgd/robustgd/internal/chart"
	"github.com/robustgd/robustgd/internal/sim/papers"
)

type simulateSwitch struct {
	Rounds   int     `default:"30000" help:"Steps to take."`
	SwitchAt int     `default:"800" help:"The last step of momentum."`
	Scale    float64 `default:"0.00003" help:"The adversary's budget by round n is scale·√n."`
	jsonFlag
	plotFlag
}

func (*simulateSwitch) Help() string {
	return `A quadratic with L/μ = 1000, and an adversary that saves its budget for rare strikes, the last of them in the last round. Adv-GD alone is slow, and momentum alone never outgrows the strikes.

Example:

	robustgd simulate switch --plot switch.png`
}

func (c *simulateSwitch) Run(ctx context.Context) error {
	outcomes, err := withProgress(ctx, "switch", papers.Switch{Rounds: c.Rounds, SwitchAt: c.SwitchAt, Scale: c.Scale}.Run)
	if err != nil {
		return err
	}
	gaps := chart.Chart{Title: "The gap just after each strike", X: logRounds, Y: logGap}
	bounds := chart.Chart{Title: "What status reports as bounds.declared", X: logRounds, Y: chart.Axis{Label: "bound on the gap", Log: true}}
	for _, o := range outcomes {
		gaps.Series = append(gaps.Series, chart.Line(o.Method, o.History, func(r papers.SwitchRound) (x, y float64) { return float64(r.Round), r.Gap }))
		bounds.Series = append(bounds.Series, chart.Line(o.Method, o.History, func(r papers.SwitchRound) (x, y float64) { return float64(r.Round), r.Bound }))
	}
	// The last method runs on top of the first until it switches.
	last := len(outcomes) - 1
	gaps.Series[last].Dashed, bounds.Series[last].Dashed = true, true
	if err := c.save(gaps, bounds); err != nil {
		return err
	}
	if c.JSON {
		return printJSON(map[string]any{"methods": outcomes})
	}
	table := newTable()
	fmt.Fprintln(table, "method\tgap at the last strike\tdeclared bound")
	for _, o := range outcomes {
		fmt.Fprintf(table, "%s\t%.3g\t%s\n", o.Method, o.Gap, figure(o.Bound))
	}
	return table.Flush()
}
