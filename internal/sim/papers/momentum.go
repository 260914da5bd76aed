package papers

import (
	"cmp"
	"runtime"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"

	"github.com/robustgd/robustgd/internal/optim"
	"github.com/robustgd/robustgd/internal/risk"
	"github.com/robustgd/robustgd/internal/setting"
)

// Objective is a function whose minimum is 0. It is used from several goroutines at once.
type Objective interface {
	Value(x []float64) float64
	Gradient(dst, x []float64)
}

// Trial is a number of runs of a momentum method under Gaussian gradient noise.
type Trial struct {
	Objective    Objective
	Start        []float64
	Rounds, Runs int
	Sigma        float64
	Noise        Stream // every method meets the same noise
}

// Spread describes the gaps of all runs after some round.
type Spread struct {
	Round     int     `json:"round"`
	Mean      float64 `json:"mean"`
	Deviation float64 `json:"deviation"`
	Low       float64 `json:"p5"`
	High      float64 `json:"p95"`
}

// Outcome is how one method did in a [Trial].
type Outcome struct {
	Method         string    `json:"method"`
	optim.Momentum           // of the first step
	Mean           float64   `json:"mean_gap"` // of the last round, like the next two
	Deviation      float64   `json:"deviation"`
	Largest        float64   `json:"max_gap"`
	ExactMean      float64   `json:"exact_mean_gap,omitzero"` // known on the quadratic and for constant steps only, like ExactEVaR
	ExactEVaR      float64   `json:"exact_evar,omitzero"`     // in the long run, at the default tail
	LastGaps       []float64 `json:"last_gaps"`               // rising
	History        []Spread  `json:"history"`
}

// Run tries one method. finished is called after each run, and its error stops the trial.
func (t Trial) Run(m optim.Linear, finished func() error) (Outcome, error) {
	marks := checkpoints(t.Rounds, 60)
	gaps := make([][]float64, len(marks))
	for i := range gaps {
		gaps[i] = make([]float64, t.Runs)
	}
	var group errgroup.Group
	var stopped atomic.Bool
	group.SetLimit(runtime.GOMAXPROCS(0))
	for run := 0; run < t.Runs && !stopped.Load(); run++ {
		group.Go(func() error {
			err := cmp.Or(t.once(m, run, marks, gaps), finished())
			stopped.CompareAndSwap(false, err != nil)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return Outcome{}, err
	}

	outcome := Outcome{Momentum: m.At(1)}
	for i, round := range gaps {
		slices.Sort(round)
		outcome.Mean, outcome.Deviation = stat.PopMeanStdDev(round, nil)
		outcome.Largest, outcome.LastGaps = round[t.Runs-1], round
		outcome.History = append(outcome.History, Spread{marks[i], outcome.Mean, outcome.Deviation,
			stat.Quantile(0.05, stat.Empirical, round, nil), stat.Quantile(0.95, stat.Empirical, round, nil)})
	}
	return outcome, nil
}

func (t Trial) once(m optim.Linear, run int, marks []int, gaps [][]float64) error {
	o := optim.New(optim.Plan{Method: m}, slices.Clone(t.Start))
	gradient := make([]float64, len(t.Start))
	draw := uint64(run) * uint64(t.Rounds) * uint64(len(gradient))
	for i, mark := range marks {
		for o.Steps() < uint64(mark) {
			t.Objective.Gradient(gradient, o.Query())
			for j := range gradient {
				gradient[j] += t.Sigma * t.Noise.Normal(draw)
				draw++
			}
			if !o.Step(gradient) {
				return errDiverged
			}
		}
		gaps[i][run] = t.Objective.Value(o.Model())
	}
	return nil
}

// Names of the paper's designs in a [Momentum] experiment. Without the suffix they are the daemon's.
const (
	PublishedRAAGD = optim.RAAGD + "-published"
	PublishedRATMM = optim.RATMM + "-published"
)

// AutoSwitch names RA-TMM with switch_at = "auto" in a [Momentum] experiment.
const AutoSwitch = optim.RATMM + "-switch"

// Momentum is an experiment of Can and Gürbüzbalaban: momentum methods under gradient noise, from a start at all ones.
type Momentum struct {
	Problem string   // "quadratic" (10 values, κ = 17.5) or "logistic" (100 values, 1,000 examples)
	Methods []string // from [MomentumMethods]; none is all
	Rounds  *int     // nil is the paper's: 300 on the quadratic and 600 on the logistic problem
	Runs    int
	Noise   float64
	Seed    Stream
}

// MomentumMethods lists the methods that a [Momentum] experiment can compare.
func MomentumMethods() []string {
	return []string{optim.GD, optim.FastGD, optim.AGD, optim.HeavyBall, optim.TMM, PublishedRAAGD, PublishedRATMM, optim.RAAGD, optim.RATMM, AutoSwitch}
}

// Run returns an outcome for each method.
func (e Momentum) Run(progress Progress) ([]Outcome, error) {
	err := cmp.Or(
		oneOf("problem", e.Problem, "quadratic", "logistic"),
		within("rounds", setting.Or(e.Rounds, 1), 1, 100_000),
		within("runs", e.Runs, 1, 100_000),
		within("noise", e.Noise, 1e-9, 1e9))
	if len(e.Methods) == 0 {
		e.Methods = MomentumMethods()
	}
	for _, method := range e.Methods {
		err = cmp.Or(err, oneOf("methods", method, MomentumMethods()...))
	}
	if err != nil {
		return nil, err
	}

	trial, design := e.setUp()
	var outcomes []Outcome
	var done atomic.Int32
	for _, method := range e.Methods {
		outcome, err := trial.Run(design(method), func() error { return progress.report(int(done.Add(1)), e.Runs*len(e.Methods)) })
		if err != nil {
			return nil, err
		}
		outcome.Method = method
		if bowl, ok := trial.Objective.(Bowl); ok && method != AutoSwitch {
			exact := risk.Quadratic{Momentum: outcome.Momentum, Spectrum: bowl}
			outcome.ExactMean, _ = exact.After(trial.Rounds, trial.Start, e.Noise, 1)
			outcome.ExactEVaR, _ = exact.EVaR(e.Noise, optim.DefaultTail)
		}
		outcomes = append(outcomes, outcome)
	}
	return outcomes, nil
}

// setUp returns the trial, and a function that tunes a method for it.
func (e Momentum) setUp() (Trial, func(method string) optim.Linear) {
	trial := Trial{Runs: e.Runs, Sigma: e.Noise, Noise: e.Seed + 2}
	var l, mu float64
	var search func(method string) risk.Search
	if e.Problem == "quadratic" {
		// The paper's linear term only moves the minimum, to −0.1/λ, so the start moves the other way.
		var bowl Bowl
		for i := 1.0; i <= 10; i++ {
			bowl, trial.Start = append(bowl, i*i+5), append(trial.Start, 1+0.1/(i*i+5))
		}
		trial.Objective, trial.Rounds, l, mu = bowl, setting.Or(e.Rounds, 300), floats.Max(bowl), floats.Min(bowl)
		search = func(method string) risk.Search { return risk.PublishedQuadratic(method, l, mu, risk.PaperEpsilon) }
	} else {
		const size, paperTail = 100, 0.95
		logistic := NewLogistic(e.Seed, 1000, size, 5)
		trial.Objective, trial.Rounds, l, mu = logistic, setting.Or(e.Rounds, 600), logistic.L, 1
		trial.Start = slices.Repeat([]float64{1}, size)
		search = func(method string) risk.Search {
			return risk.PublishedGeneral(method, l, mu, risk.PaperEpsilon, risk.Noise{Size: size, Tail: paperTail})
		}
	}
	return trial, func(method string) optim.Linear {
		switch method {
		case PublishedRAAGD:
			return optim.Constant{Momentum: search(optim.RAAGD).Momentum}
		case PublishedRATMM:
			return optim.Constant{Momentum: search(optim.RATMM).Momentum}
		case optim.RAAGD, optim.RATMM:
			return optim.Constant{Momentum: optim.RiskAverse(method, l, mu, optim.DefaultSlack).Momentum}
		case AutoSwitch:
			plan, _ := optim.Settings{Smoothness: l, Convexity: mu, SwitchAt: optim.Auto}.Resolve() // both problems have valid constants
			return plan.Method.(optim.Linear)
		}
		return optim.Constant{Momentum: optim.Tuning(method, l, mu)}
	}
}
