package main

import (
	"context"
	"fmt"

	"github.com/robustgd/robustgd/internal/chart"
	"github.com/robustgd/robustgd/internal/sim/papers"
	"github.com/robustgd/robustgd/robustgd/optim"
)

type simulateAdvGD struct {
	Function  string  `default:"PL2" help:"Q (quadratic), SC (strongly convex), or the non-convex PL1 or PL2."`
	Adversary string  `default:"optimal" help:"A0 (none), A1 (spends at once), A2 (spends at random) or optimal."`
	Rounds    int     `default:"1000" help:"Steps to take."`
	Scale     float64 `default:"1" help:"The budget by round n is scale·n^exponent."`
	Exponent  float64 `default:"0.5" help:"Adv-GD converges while this is below 1."`
	Schedule  string  `default:"advgd" help:"Step sizes: advgd, 1/k, 1/k^2 or 1/sqrt(k)."`
	Rivals    bool    `help:"Also run the other three schedules."`
	Jitter    bool    `help:"Let the budget grow unevenly, as the paper does."`
	Seed      uint64  `default:"1" help:"Seed of A2 and the jitter."`
	jsonFlag
	plotFlag
}

func (*simulateAdvGD) Help() string {
	return `The experiment of Chang et al., "Gradient Descent: Robustness to Adversarial Corruption".

Examples:

	robustgd simulate advgd --function SC --adversary A1 --rounds 10000
	robustgd simulate advgd --exponent 0.75 --json
	robustgd simulate advgd --rivals --plot advgd.png`
}

type advGDReport struct {
	Function  string `json:"function"`
	Adversary string `json:"adversary"`
	Schedule  string `json:"schedule"`
	papers.AdvGDRound
	Rivals  map[string]float64  `json:"rivals,omitempty"` // the last gap of each other schedule
	History []papers.AdvGDRound `json:"history"`
}

func (c *simulateAdvGD) Run(ctx context.Context) error {
	schedules := []string{c.Schedule}
	for _, rival := range papers.Schedules() {
		if c.Rivals && rival != c.Schedule {
			schedules = append(schedules, rival)
		}
	}
	report := advGDReport{Function: c.Function, Adversary: c.Adversary, Schedule: c.Schedule, Rivals: map[string]float64{}}
	picture := chart.Chart{
		Title: fmt.Sprintf("%s against adversary %s, budget %v·n^%v", c.Function, c.Adversary, c.Scale, c.Exponent),
		X:     logRounds, Y: logGap,
	}
	for _, schedule := range schedules {
		history, err := withProgress(ctx, schedule, papers.AdvGD{
			Function: c.Function, Adversary: c.Adversary, Schedule: schedule, Rounds: c.Rounds,
			Scale: c.Scale, Exponent: c.Exponent, Jitter: c.Jitter, Seed: papers.Stream(c.Seed),
		}.Run)
		if err != nil {
			return err
		}
		if last := history[len(history)-1]; schedule == c.Schedule {
			report.AdvGDRound, report.History = last, history
		} else {
			report.Rivals[schedule] = last.Gap
		}
		picture.Series = append(picture.Series, advGDSeries(schedule, history)...)
	}
	if err := c.save(picture); err != nil {
		return err
	}
	if c.JSON {
		return printJSON(report)
	}

	fmt.Printf("%s, after %d rounds:\n\n", picture.Title, c.Rounds)
	table := newTable()
	fmt.Fprintf(table, "gap with %s\t%s\n", c.Schedule, figure(report.Gap))
	for _, rival := range schedules[1:] {
		fmt.Fprintf(table, "gap with %s\t%s\n", rival, figure(report.Rivals[rival]))
	}
	fmt.Fprintf(table, "corruption spent\t%s of %s\nbest bound\t%s\npublished bound\t%s\nits closed form\t%s\n",
		figure(report.Spent), figure(report.Budget), figure(report.Bound), figure(report.Published), figure(report.ClosedForm))
	return table.Flush()
}

func advGDSeries(schedule string, history []papers.AdvGDRound) []chart.Series {
	gap := chart.Line("gap with "+schedule, history, func(r papers.AdvGDRound) (x, y float64) { return float64(r.Round), r.Gap })
	if schedule != optim.AdvGD {
		return []chart.Series{gap}
	}
	best := chart.Line("best bound for advgd", history, func(r papers.AdvGDRound) (x, y float64) { return float64(r.Round), r.Bound })
	published := chart.Line("published bound for advgd", history, func(r papers.AdvGDRound) (x, y float64) { return float64(r.Round), r.Published })
	best.Dashed, published.Dashed = true, true
	return []chart.Series{gap, best, published}
}
