package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/robustgd/robustgd/internal/chart"
	"github.com/robustgd/robustgd/internal/sim/papers"
)

type simulateMomentum struct {
	Problem []string `default:"quadratic,logistic" help:"Which of the two experiments to run."`
	Methods []string `default:"gd,agd,ra-agd-published,ra-tmm-published,ra-agd,ra-tmm,ra-tmm-switch" help:"Methods to compare; gd-fast, heavy-ball and tmm are also known."`
	Rounds  *int     `help:"Steps of each run (default 300 on the quadratic, 600 on the logistic problem)." placeholder:"N"`
	Runs    int      `default:"50" help:"Runs of each method."`
	Noise   float64  `default:"1" help:"Deviation of each value of the gradient."`
	Seed    uint64   `default:"1" help:"Seed of the data and the noise."`
	jsonFlag
	plotFlag
}

func (*simulateMomentum) Help() string {
	return `The experiments of Can and Gürbüzbalaban, "Entropic Risk-Averse Generalized Momentum Methods". The "-published" methods come from the paper's grid searches; ra-agd and ra-tmm are what the daemon runs, and ra-tmm-switch is ra-tmm with switch_at = "auto".

Examples:

	robustgd simulate momentum --plot momentum.png
	robustgd simulate momentum --problem quadratic --runs 2000 --json`
}

func (c *simulateMomentum) Run(ctx context.Context) error {
	if len(c.Problem) == 0 {
		return usageError{errors.New("--problem must name quadratic, logistic or both")}
	}
	report := map[string][]papers.Outcome{}
	var charts []chart.Chart
	for _, problem := range c.Problem {
		outcomes, err := withProgress(ctx, problem, papers.Momentum{
			Problem: problem, Methods: c.Methods, Rounds: c.Rounds, Runs: c.Runs, Noise: c.Noise, Seed: papers.Stream(c.Seed),
		}.Run)
		if err != nil {
			return err
		}
		report[problem] = outcomes
		charts = append(charts, momentumCharts(problem, outcomes)...)
	}
	if err := c.save(charts...); err != nil {
		return err
	}
	if c.JSON {
		return printJSON(report)
	}

	table := newTable()
	for i, problem := range c.Problem {
		if i > 0 {
			fmt.Fprintln(table)
		}
		fmt.Fprintf(table, "%s\teta\tbeta\tgamma\tmean last gap\tdeviation\tlargest", problem)
		if report[problem][0].ExactMean > 0 {
			fmt.Fprint(table, "\texact mean\tlong-run EV@R")
		}
		for _, o := range report[problem] {
			fmt.Fprintf(table, "\n%s\t%.6f\t%.6f\t%.6f\t%.4g\t%.3g\t%.4g", o.Method, o.Eta, o.Beta, o.Gamma, o.Mean, o.Deviation, o.Largest)
			if o.ExactMean > 0 {
				fmt.Fprintf(table, "\t%.4g\t%.4g", o.ExactMean, o.ExactEVaR)
			}
		}
		fmt.Fprintln(table)
	}
	return table.Flush()
}

func momentumCharts(problem string, outcomes []papers.Outcome) []chart.Chart {
	overRounds := chart.Chart{Title: problem + ": mean gap, and the middle 90% of runs", X: logRounds, Y: logGap}
	lastGap := chart.Chart{Title: problem + ": distribution of the last gap", X: logGap, Y: chart.Axis{Label: "share of runs at or below"}}
	for _, o := range outcomes {
		mean := chart.Line(o.Method, o.History, func(s papers.Spread) (x, y float64) { return float64(s.Round), s.Mean })
		for _, s := range o.History {
			mean.Low, mean.High = append(mean.Low, s.Low), append(mean.High, s.High)
		}
		shares := chart.Series{Name: o.Method, X: o.LastGaps}
		for i := range o.LastGaps {
			shares.Y = append(shares.Y, float64(i+1)/float64(len(o.LastGaps)))
		}
		overRounds.Series, lastGap.Series = append(overRounds.Series, mean), append(lastGap.Series, shares)
	}
	return []chart.Chart{overRounds, lastGap}
}
