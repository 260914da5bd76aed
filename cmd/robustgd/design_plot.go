package main

import (
	"context"
	"fmt"
	"math"

	"github.com/robustgd/robustgd/internal/chart"
	"github.com/robustgd/robustgd/internal/sim/papers"
	"github.com/robustgd/robustgd/robustgd/design"
)

// tradeoffCharts draws speed against risk: the proved bounds, and with a spectrum the exact figures.
func tradeoffCharts(ctx context.Context, a design.Answer) ([]chart.Chart, error) {
	curves, err := withProgress(ctx, "plot", func(p papers.Progress) ([]design.Curve, error) { return a.Tradeoffs(p) })
	if err != nil {
		return nil, err
	}
	panel := func(title, risk string, read func(design.Answer) (rate, evar float64)) chart.Chart {
		c := chart.Chart{
			Title: title,
			X:     chart.Axis{Label: "steps to shrink the gap tenfold", Log: true},
			Y:     chart.Axis{Label: fmt.Sprintf("%s at tail %v", risk, a.Tail), Log: true},
		}
		for _, curve := range curves {
			c.Series = append(c.Series, chart.Line(curve.Name, curve.Designs, func(a design.Answer) (x, y float64) {
				rate, evar := read(a)
				return stepsPerDecade(rate), evar
			}))
		}
		return c
	}
	title := "Speed against risk, proved for any loss with these constants"
	if a.EVaR == nil {
		title += " (unit noise)"
	}
	if math.IsInf(a.ProvedRate, 0) {
		title += "\nThis design has no such proof, so it is not drawn here"
	}
	charts := []chart.Chart{panel(title, "bound on the gap's EV@R", func(a design.Answer) (rate, evar float64) { return a.ProvedRate, *a.EVaR })}
	if a.Exact != nil {
		charts = append(charts, panel("Exact, on this spectrum", "the gap's EV@R", func(a design.Answer) (rate, evar float64) { return a.Exact.Rate, a.Exact.EVaR }))
	}
	return charts, nil
}
