package papers_test

import (
	"errors"
	"fmt"
	"log"
	"math"
	"testing"

	"github.com/robustgd/robustgd/internal/optim"
	"github.com/robustgd/robustgd/internal/sim/papers"
)

// On a quadratic, the optimal adversary attains the best bound, which is far below the published one.
func ExampleAdvGD() {
	history, err := papers.AdvGD{Function: "Q", Adversary: "optimal", Schedule: "advgd", Rounds: 100, Scale: 1, Exponent: 0.5}.Run(nil)
	if err != nil {
		log.Fatal(err)
	}
	last := history[len(history)-1]
	fmt.Printf("gap %.5f, bound %.5f, published %.5f\n", last.Gap, last.Bound, last.Published)
	// Output: gap 0.00974, bound 0.00974, published 0.39602
}

func TestNoAdversaryPassesTheBound(t *testing.T) {
	for function := range papers.Functions() {
		for _, adversary := range []string{"A0", "A1", "A2", "optimal"} {
			history, err := papers.AdvGD{Function: function, Adversary: adversary, Schedule: optim.AdvGD, Rounds: 150, Scale: 2, Exponent: 0.6, Jitter: true}.Run(nil)
			if err != nil || history[len(history)-1].Round != 150 {
				t.Fatal(history, err)
			}
			for _, r := range history {
				if !(r.Gap <= r.Bound*(1+1e-9)) {
					t.Errorf("%s against %s: %+v", function, adversary, r)
				}
			}
		}
	}
}

func TestTheAutomaticSwitchStartsAsMomentumAndEndsBelowEveryMethod(t *testing.T) {
	outcomes, err := papers.Momentum{Problem: "logistic", Runs: 2, Noise: 1, Seed: 1}.Run(nil)
	if err != nil {
		t.Fatal(err)
	}
	others, momentum, switched := outcomes[:len(outcomes)-1], outcomes[len(outcomes)-2], outcomes[len(outcomes)-1]
	for i, s := range switched.History {
		if m := momentum.History[i]; m.Mean > 1.5*momentum.Mean && s != m {
			t.Errorf("round %d: a gap of %v, while momentum is still falling through %v", s.Round, s.Mean, m.Mean)
		}
	}
	for _, o := range others {
		if switched.Largest > o.LastGaps[0]/5 {
			t.Errorf("it ends at %v, and %s at %v", switched.Largest, o.Method, o.LastGaps[0])
		}
	}
}

func TestSimulatedGapsAgreeWithTheExactOnes(t *testing.T) {
	outcomes, err := papers.Momentum{Problem: "quadratic", Rounds: new(80), Runs: 600, Noise: 1, Seed: 1}.Run(nil)
	if err != nil || len(outcomes) != len(papers.MomentumMethods()) {
		t.Fatal(outcomes, err)
	}
	for _, o := range outcomes {
		if o.Method == papers.AutoSwitch {
			continue // its steps change, so it has no exact figures
		}
		if math.Abs(o.Mean-o.ExactMean) > 4*o.Deviation/math.Sqrt(600) || o.LastGaps[569] > o.ExactEVaR {
			t.Errorf("%s: mean %v against %v, 95th percentile %v against an EV@R of %v", o.Method, o.Mean, o.ExactMean, o.LastGaps[569], o.ExactEVaR)
		}
	}
}

func TestSwitchingBeatsEachMethodAlone(t *testing.T) {
	outcomes, err := papers.Switch{Rounds: 30_000, SwitchAt: 800, Scale: 3e-5}.Run(nil)
	if err != nil {
		t.Fatal(err)
	}
	both := outcomes[2]
	for _, alone := range outcomes[:2] {
		if !(both.Gap < alone.Gap/50 && both.Bound < alone.Bound/50 && alone.Gap <= alone.Bound && both.Gap <= both.Bound) {
			t.Errorf("%s alone ends at %+v, and the switch at %+v", alone.Method, alone.SwitchRound, both.SwitchRound)
		}
	}
}

func TestSAPDLowersTheWorstClientsLoss(t *testing.T) {
	if testing.Short() {
		t.Skip("trains two classifiers")
	}
	run := func(radius float64) papers.FairOutcome {
		outcome, err := papers.Fair{Clients: 10, Alpha: 0.1, KLRadius: radius, Rounds: 1000, Seed: 1}.Run(nil)
		if err != nil {
			t.Fatal(err)
		}
		return outcome
	}
	if equal, robust := run(0), run(optim.DefaultKLRadius); robust.Worst > 0.85*equal.Worst || robust.Accuracy < equal.Accuracy-0.01 {
		t.Errorf("equal weights give %+v and %v, robust ones %+v and %v", equal.Losses, equal.Accuracy, robust.Losses, robust.Accuracy)
	}
}

func failure[T any](run func(papers.Progress) (T, error)) func(papers.Progress) error {
	return func(progress papers.Progress) error {
		_, err := run(progress)
		return err
	}
}

func TestProgressCanStopEveryExperiment(t *testing.T) {
	stop := errors.New("stop")
	for i, run := range []func(papers.Progress) error{
		failure(papers.AdvGD{Function: "Q", Adversary: "A1", Schedule: optim.AdvGD, Rounds: papers.MaxRounds}.Run),
		failure(papers.Momentum{Problem: "quadratic", Runs: 100_000, Noise: 1}.Run),
		failure(papers.RobustWeights{Theta: 0.94, Rounds: 100_000}.Run),
		failure(papers.BiasRemoval{Theta: 0.9, Steps: papers.MaxRounds}.Run),
		failure(papers.Switch{Rounds: papers.MaxRounds, SwitchAt: 1, Scale: 1}.Run),
		failure(papers.Fair{Clients: 2, Alpha: 1, Rounds: 100_000}.Run),
	} {
		if err := run(func(float64) error { return stop }); !errors.Is(err, stop) {
			t.Errorf("experiment %d gave %v", i, err)
		}
	}
}
