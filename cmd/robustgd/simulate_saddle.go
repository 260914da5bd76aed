package main

import (
	"context"
	"fmt"
	"math"

	"github.com/robustgd/robustgd/internal/chart"
	"github.com/robustgd/robustgd/internal/sim/papers"
)

type simulateSaddle struct {
	KLRadius float64 `default:"0.1" group:"Robust weights" help:"How far the weights may be from equal." name:"kl-radius"`
	Rounds   int     `default:"300" group:"Robust weights" help:"Rounds of SAPD."`
	Theta    float64 `default:"0.9" group:"Bias removal" help:"Momentum of the slower chain."`
	Noise    float64 `default:"2" group:"Bias removal" help:"Deviation of the gradients' noise."`
	Steps    int     `default:"1000000" group:"Bias removal" help:"Steps of each chain; the first 1000 are not averaged."`
	Seed     uint64  `default:"1" group:"Bias removal" help:"Seed of the noise."`
	jsonFlag
	plotFlag
}

func (*simulateSaddle) Help() string {
	return `First, SAPD weighs five clients, one of them an outlier, and is compared with equal weights. Second, VR-SAPD cancels the bias that noise leaves in SAPD's time average.

Examples:

	robustgd simulate saddle --plot saddle.png
	robustgd simulate saddle --kl-radius 0.3 --json`
}

type saddleReport struct {
	Equal  papers.RobustOutcome `json:"equal_weights"`
	Robust papers.RobustOutcome `json:"robust_weights"`
	Bias   papers.BiasOutcome   `json:"bias_removal"`
}

func (c *simulateSaddle) Run(ctx context.Context) (err error) {
	const weightsTheta, burnIn = 0.94, 1000
	var r saddleReport
	if r.Robust, err = withProgress(ctx, "robust weights", papers.RobustWeights{KLRadius: c.KLRadius, Theta: weightsTheta, Rounds: c.Rounds}.Run); err != nil {
		return err
	}
	if r.Equal, err = withProgress(ctx, "equal weights", papers.RobustWeights{Theta: weightsTheta, Rounds: c.Rounds}.Run); err != nil {
		return err
	}
	bias := papers.BiasRemoval{Theta: c.Theta, Noise: c.Noise, Steps: c.Steps, BurnIn: burnIn, Seed: papers.Stream(c.Seed)}
	if r.Bias, err = withProgress(ctx, "bias removal", bias.Run); err != nil {
		return err
	}
	names := []string{fmt.Sprintf("SAPD, theta %.4g", 2*c.Theta-1), fmt.Sprintf("SAPD, theta %.4g", c.Theta), "VR-SAPD"}
	errors := func(a papers.Averages) []float64 {
		return []float64{a.Coarse - r.Bias.Solution, a.Fine - r.Bias.Solution, a.Extrapolated - r.Bias.Solution}
	}

	biasChart := chart.Chart{Title: "Bias removal", X: chart.Axis{Label: "step", Log: true}, Y: chart.Axis{Label: "error of the time average of x", Log: true}}
	for i, name := range names {
		biasChart.Series = append(biasChart.Series, chart.Line(name, r.Bias.History, func(a papers.Averages) (x, y float64) {
			return float64(a.Step), math.Abs(errors(a)[i])
		}))
	}
	if err := c.save(lossChart("Robust weights", r.Equal.History, r.Robust.History), biasChart); err != nil {
		return err
	}
	if c.JSON {
		return printJSON(r)
	}

	table := newTable()
	fmt.Fprintln(table, "kl_radius\tx\tworst loss\tmean loss\toutlier's weight")
	for _, o := range []papers.RobustOutcome{r.Equal, r.Robust} {
		fmt.Fprintf(table, "%v\t%.6f\t%.4f\t%.4f\t%.4f\n", o.KLRadius, o.Model, o.Worst, o.Mean, o.Weights[len(o.Weights)-1])
	}
	fmt.Fprintf(table, "\nmethod\terror of the time average, after %d steps\n", c.Steps)
	for i, name := range names {
		fmt.Fprintf(table, "%s\t%.4f\n", name, errors(r.Bias.Averages)[i])
	}
	return table.Flush()
}
