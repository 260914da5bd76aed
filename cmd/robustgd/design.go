package main

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/robustgd/robustgd/modelfile"
	"github.com/robustgd/robustgd/robustgd"
	"github.com/robustgd/robustgd/robustgd/design"
	"github.com/robustgd/robustgd/robustgd/optim"
)

type designCommand struct {
	Smoothness   float64   `group:"Problem" help:"The largest curvature of the loss." placeholder:"L"`
	Convexity    float64   `group:"Problem" help:"Its least curvature, such as the weight of a ridge." placeholder:"MU"`
	Size         int       `group:"Problem" help:"Values in the model." placeholder:"D"`
	Noise        *float64  `group:"Problem" help:"Deviation of each value of the aggregated gradient." placeholder:"SIGMA"`
	Tail         *float64  `group:"Problem" help:"The chance that the gap may exceed the EV@R (default 0.05)." placeholder:"ZETA"`
	Spectrum     []float64 `group:"Problem" help:"The Hessian's eigenvalues, for exact figures; they also give L, MU and D." placeholder:"1,4,9" xor:"spectrum"`
	SpectrumFile string    `group:"Problem" help:"The same, from a .json, .npy or .safetensors file." placeholder:"FILE" xor:"spectrum"`
	Aversion     *float64  `group:"Problem" help:"Risk aversion of the exact entropic risk (default 1)." placeholder:"THETA"`

	Method     string   `default:"ra-tmm" group:"Method" help:"ra-tmm, ra-agd, advgd, gd, heavy-ball, agd or tmm."`
	Slack      *float64 `group:"Method" help:"Share of extra steps to trade for less noise (default 0.25)." placeholder:"S"`
	TargetEVaR *float64 `group:"Method" help:"Choose the slack that keeps the EV@R within this." name:"target-evar" placeholder:"GAP"`
	SwitchAt   int64    `group:"Method" help:"Go over from momentum to Adv-GD after this step." placeholder:"STEP"`
	Omega      *float64 `group:"Method" help:"Adv-GD's late steps are about OMEGA/(MU·step) (default 2)." placeholder:"OMEGA"`
	Hold       int64    `group:"Method" help:"Full steps before Adv-GD's schedule starts." placeholder:"STEPS"`
	Eta        *float64 `group:"Method" help:"Step size, in place of the standard tuning's." placeholder:"ETA"`
	Beta       *float64 `group:"Method" help:"Momentum, likewise." placeholder:"BETA"`
	Gamma      *float64 `group:"Method" help:"Look-ahead, likewise." placeholder:"GAMMA"`
	Published  bool     `group:"Method" help:"Use the paper's grid search: the quadratic one with a spectrum, else the general one."`
	Epsilon    *float64 `group:"Method" help:"That search's tolerance on the squared rate (default 0.25)." placeholder:"E"`

	TargetGap   *float64 `group:"Corruption" help:"Find the largest budget that still reaches this gap." placeholder:"GAP"`
	Rounds      int64    `group:"Corruption" help:"The step by which to reach it." placeholder:"N"`
	StartGap    *float64 `group:"Corruption" help:"A bound on the first gap, such as the first loss." placeholder:"GAP"`
	P           *float64 `group:"Corruption" help:"The budget's norm over rounds (default 1; inf is allowed)." placeholder:"P"`
	Q           *float64 `group:"Corruption" help:"Its norm within a gradient (default 2)." placeholder:"Q"`
	Exponent    *float64 `group:"Corruption" help:"The budget grows as rounds to this power (default 0.5/P)." placeholder:"Z"`
	MaxGradient *float64 `group:"Corruption" help:"A bound on the true gradient's length, if one is known." placeholder:"G"`

	jsonFlag
	plotFlag
}

func (*designCommand) Help() string {
	return `The gap is the loss above its minimum. EV@R is a level that the gap rarely exceeds under noise.

Examples:

	robustgd design --smoothness 105 --convexity 6
	robustgd design --smoothness 105 --convexity 6 --size 10 --noise 1 --target-evar 0.3
	robustgd design --smoothness 5 --convexity 0.05 --method advgd --start-gap 2.3 --target-gap 0.01 --rounds 10000
	robustgd design --spectrum 6,9,14,21,30,41,54,69,86,105 --noise 1 --published --plot risk.png`
}

func (c *designCommand) Run(ctx context.Context) error {
	if c.SpectrumFile != "" {
		var err error
		if c.Spectrum, err = readSpectrum(c.SpectrumFile); err != nil {
			return usageError{fmt.Errorf("--spectrum-file: %w", err)}
		}
	}
	question := design.Question{
		Optimizer: optim.Settings{
			Method: c.Method, Smoothness: c.Smoothness, Convexity: c.Convexity, Slack: c.Slack, SwitchAt: c.SwitchAt,
			Omega: c.Omega, Hold: c.Hold, Eta: c.Eta, Beta: c.Beta, Gamma: c.Gamma, Noise: c.Noise, Tail: c.Tail,
		},
		Size: c.Size, Spectrum: c.Spectrum, Aversion: c.Aversion, TargetEVaR: c.TargetEVaR, Published: c.Published, Epsilon: c.Epsilon,
		TargetGap: c.TargetGap, StartGap: c.StartGap, Rounds: c.Rounds, MaxGradient: c.MaxGradient,
		Budget: robustgd.Budget{P: c.P, Q: c.Q, Exponent: c.Exponent},
	}
	answer, err := question.Answer()
	if err != nil {
		return flagError(err)
	}
	if c.Plot != "" {
		charts, err := tradeoffCharts(ctx, answer)
		if err != nil {
			return err
		}
		if err := c.save(charts...); err != nil {
			return err
		}
	}
	if c.JSON {
		return printJSON(answer)
	}
	return printDesign(answer)
}

// readSpectrum refuses a matrix, since a Hessian's entries could pass for its eigenvalues.
func readSpectrum(path string) ([]float64, error) {
	values, layout, err := modelfile.Read(path)
	if err != nil {
		return nil, err
	}
	for _, tensor := range layout.Tensors {
		if sides := slices.DeleteFunc(slices.Clone(tensor.Shape), func(n int) bool { return n == 1 }); len(sides) > 1 {
			return nil, fmt.Errorf("%s has the shape %v, but a list of eigenvalues is needed, such as numpy.linalg.eigvalsh gives", path, tensor.Shape)
		}
	}
	return values, nil
}

func printDesign(a design.Answer) error {
	table := newTable()
	// The usual "none" would read as no noise and no risk.
	infinity := "unproved"
	show := func(value float64) string {
		if math.IsInf(value, 0) {
			return infinity
		}
		return figure(value)
	}
	row := func(name string, value float64, meaning string, args ...any) {
		fmt.Fprintf(table, "%s\t%s\t%s\n", name, show(value), fmt.Sprintf(meaning, args...))
	}
	optional := func(name string, value *float64, meaning string, args ...any) {
		if value != nil {
			row(name, *value, meaning, args...)
		}
	}
	fmt.Fprintf(table, "method\t%s\tthe gap is the loss above its minimum\n", a.Method)
	optional("slack", a.Slack, "share of extra steps, traded for less noise")
	row("eta", a.Eta, "step size")
	row("beta", a.Beta, "momentum")
	row("gamma", a.Gamma, "look-ahead")
	row("proved rate", a.ProvedRate, "on any such loss%s", tenfold(a.ProvedRate))
	row("quadratic rate", a.QuadraticRate, "on any such quadratic%s", tenfold(a.QuadraticRate))
	if a.DecaysFrom > 0 {
		row("decays from", a.DecaysFrom, "the step at which the step size starts to shrink")
	}
	row("noise floor", a.Floor, "long-run mean gap for each unit of size·noise², at most")
	row("error gain", a.Gain, "a steady gradient error e leaves a gap of at most (gain·e)²")
	optional("mean gap", a.MeanGap, "in the long run, at most")
	optional("EV@R", a.EVaR, "the gap exceeds this with probability %v at most", a.Tail)
	optional("paper's EV@R", a.PaperEVaR, "the published bound on the same")
	if e := a.Exact; e != nil {
		infinity = "infinite"
		row("exact rate", e.Rate, "on this spectrum%s", tenfold(e.Rate))
		row("noise amplification", e.Amplification, "exact long-run mean gap for each unit of noise²")
		row("entropic risk", e.Entropic, "at aversion %v and noise %v", e.Aversion, e.Noise)
		row("exact EV@R", e.EVaR, "at tail %v and noise %v; the paper's bound is %s", a.Tail, e.Noise, show(e.EVaRBound))
		row("H∞ gain", e.Gain, "summed gaps are at most gain² times summed squared errors")
	}
	if c := a.Corruption; c != nil {
		row("clean gap", c.CleanGap, "the bound after %d steps with no corruption", c.Rounds)
		gap := "gap"
		if a.MeanGap != nil {
			gap = "mean gap"
		}
		row("largest budget", c.MaxBudget, "by that step, for a %s of %v: b(n) = %s·n^%s", gap, c.TargetGap, figure(c.Scale), figure(c.Exponent))
	}
	for _, s := range a.Published {
		if s.Feasible {
			row(s.Name+" search", s.Eta, "is its eta, with beta %s and gamma %s", figure(s.Beta), figure(s.Gamma))
		}
	}
	if err := table.Flush(); err != nil {
		return err
	}
	for _, note := range a.Notes {
		fmt.Printf("\n%s\n", note)
	}
	if a.Config == "" {
		return nil
	}
	_, err := fmt.Printf("\nFor robustgd.toml, with your model's name for NAME:\n\n%s", a.Config)
	return err
}

func tenfold(rate float64) string {
	switch {
	case math.IsInf(rate, 0):
		return ""
	case rate > 1:
		return ": it diverges"
	case rate == 1:
		return ": it makes no headway"
	}
	return fmt.Sprintf(": the gap falls tenfold every %.1f steps", stepsPerDecade(rate))
}

func stepsPerDecade(rate float64) float64 { return -1 / (2 * math.Log10(rate)) }
