package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"github.com/robustgd/robustgd/internal/chart"
	"github.com/robustgd/robustgd/robustgd/setting"
	"github.com/robustgd/robustgd/robustgd/sim/papers"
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

// plotFlag is embedded in every command that draws.
type plotFlag struct {
	Plot plotPath `help:"Draw the result to a .png or .svg file." placeholder:"FILE"`
}

type plotPath string

// Validate lets kong refuse a bad name or a missing folder before a long run.
func (p plotPath) Validate() error {
	if p == "" {
		return nil
	}
	_, err := os.Stat(filepath.Dir(string(p)))
	return cmp.Or(chart.CheckName(string(p)), err)
}

// save draws the charts, if a plot was asked for.
func (f plotFlag) save(charts ...chart.Chart) error {
	if f.Plot == "" {
		return nil
	}
	return chart.Save(string(f.Plot), charts...)
}

// flagError turns a library's complaint about a setting into one about the flag of the same name.
func flagError(err error) error {
	if e, ok := errors.AsType[*setting.Error](err); ok {
		return usageError{fmt.Errorf("--%s %s", strings.ReplaceAll(e.Key, "_", "-"), e.Problem)}
	}
	return err
}

// withProgress runs an experiment that ctx can stop. On a terminal, a long one shows a progress bar.
func withProgress[T any](ctx context.Context, label string, run func(papers.Progress) (T, error)) (T, error) {
	const ticks, patience = 1000, 300 * time.Millisecond
	bar := progressbar.NewOptions(ticks,
		progressbar.OptionSetWriter(os.Stderr), progressbar.OptionSetVisibility(term.IsTerminal(int(os.Stderr.Fd()))),
		progressbar.OptionSetDescription(label), progressbar.OptionThrottle(patience/3))
	start := time.Now()
	result, err := run(func(share float64) error {
		if time.Since(start) > patience {
			_ = bar.Set(int(share * ticks)) // a bar that cannot be drawn is no reason to stop
		}
		return context.Cause(ctx)
	})
	_ = bar.Clear()
	return result, flagError(err)
}

var (
	logRounds = chart.Axis{Label: "round", Log: true}
	logGap    = chart.Axis{Label: "gap f(x) − f*", Log: true}
)
