package main

import (
	"github.com/robustgd/robustgd/internal/chart"
	"github.com/robustgd/robustgd/internal/sim/papers"
)

type simulateCommand struct {
	Fleet    simulateFleet    `cmd:"" help:"A hostile fleet against the daemon's rounds, rules and ledger."`
	Evidence simulateEvidence `cmd:"" help:"How often honest fleets raise an alarm, and how soon attackers are named."`
	AdvGD    simulateAdvGD    `cmd:"" help:"Gradient descent against an adversary with a growing budget." name:"advgd"`
	Momentum simulateMomentum `cmd:"" help:"Standard and risk-averse momentum under gradient noise."`
	Saddle   simulateSaddle   `cmd:"" help:"SAPD's robust weights, and VR-SAPD's removal of bias."`
	Switch   simulateSwitch   `cmd:"" help:"Momentum, then Adv-GD, against each of them alone."`
	Fair     simulateFair     `cmd:"" help:"SAPD lowers the worst client's loss on unevenly split digits."`
}

func (*simulateCommand) Help() string {
	return `Each experiment runs offline, on the daemon's own code, and gives the same result every time.

Examples:

	robustgd simulate advgd --function PL2 --adversary optimal
	robustgd simulate momentum --plot momentum.png`
}

var (
	logRounds = chart.Axis{Label: "round", Log: true}
	logGap    = chart.Axis{Label: "gap f(x) − f*", Log: true}
)

// lossChart compares the clients' losses under equal weights and under SAPD.
func lossChart(title string, equal, robust []papers.Losses) chart.Chart {
	worst := func(l papers.Losses) (x, y float64) { return float64(l.Round), l.Worst }
	mean := func(l papers.Losses) (x, y float64) { return float64(l.Round), l.Mean }
	series := []chart.Series{
		chart.Line("worst client, equal weights", equal, worst), chart.Line("worst client, sapd", robust, worst),
		chart.Line("mean, equal weights", equal, mean), chart.Line("mean, sapd", robust, mean),
	}
	series[2].Dashed, series[3].Dashed = true, true
	return chart.Chart{Title: title, X: logRounds, Y: chart.Axis{Label: "loss", Log: true}, Series: series}
}
