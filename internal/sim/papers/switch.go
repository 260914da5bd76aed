package papers

import (
	"cmp"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/robustgd/robustgd/internal/optim"
	"github.com/robustgd/robustgd/internal/simd"
	"github.com/robustgd/robustgd/robustgd"
)

// Switch is our own experiment. An engine descends a quadratic with κ = 1,000 by RA-TMM, by Adv-GD, and
// by the first until SwitchAt and then the second. An adversary saves a budget of Scale·√n, and spends
// all that it has in the last round, at half of it, at a quarter, and so on.
type Switch struct {
	Rounds, SwitchAt int
	Scale            float64
}

// SwitchRound is the gap, and the engine's declared bound, just after a strike.
type SwitchRound struct {
	Round int     `json:"round"`
	Gap   float64 `json:"gap"`
	Bound float64 `json:"bound"`
}

// SwitchOutcome is how one optimizer did. Its last round is the adversary's last strike.
type SwitchOutcome struct {
	Method string `json:"method"`
	SwitchRound
	History []SwitchRound `json:"history"`
}

// Run returns the outcomes of momentum alone, Adv-GD alone, and the switch.
func (e Switch) Run(progress Progress) ([]SwitchOutcome, error) {
	err := cmp.Or(within("rounds", e.Rounds, 1, MaxRounds), within("switch_at", e.SwitchAt, 1, e.Rounds), within("scale", e.Scale, 1e-9, 1e6))
	if err != nil {
		return nil, err
	}
	outcomes := []SwitchOutcome{{Method: optim.RATMM}, {Method: optim.AdvGD}, {Method: "switch"}}
	for i, settings := range []optim.Settings{{Method: optim.RATMM}, {Method: optim.AdvGD}, {SwitchAt: int64(e.SwitchAt)}} {
		history, err := e.attack(settings, func(k int) error { return progress.every(i*e.Rounds+k, len(outcomes)*e.Rounds) })
		if err != nil {
			return nil, err
		}
		outcomes[i].SwitchRound, outcomes[i].History = history[len(history)-1], history
	}
	return outcomes, nil
}

func (e Switch) attack(settings optim.Settings, progress func(round int) error) (history []SwitchRound, err error) {
	const size = 10
	bowl := Bowl(floats.LogSpan(make([]float64, size), 1e-3, 1))
	settings.Smoothness, settings.Convexity = 1, 1e-3
	start := make([]float64, size)
	for i, lambda := range bowl {
		start[i] = math.Sqrt(2 / lambda) // each direction starts with a gap of 1
	}
	engine, err := robustgd.New(robustgd.Settings{Size: size, Clients: 1, Aggregator: "mean", Optimizer: settings, Budget: robustgd.Budget{Scale: &e.Scale}}, start)
	if err != nil {
		return nil, err
	}
	var strikes []int
	for k := e.Rounds; k > 0; k /= 2 {
		strikes = append(strikes, k)
	}

	point, gradient, sent := make([]float64, size), make([]float64, size), make([]float32, size)
	var spent float64
	for k := 1; k <= e.Rounds; k++ {
		simd.Widen(point, engine.Params())
		bowl.Gradient(gradient, point)
		strike := slices.Contains(strikes, k)
		if strike {
			budget := e.Scale * math.Sqrt(float64(k))
			gradient[size-1] -= math.Copysign(budget-spent, point[size-1]) // the steepest direction does most harm
			spent = budget
		}
		simd.Narrow(sent, gradient)
		if err := cmp.Or(engine.Step([]robustgd.Gradient{{Client: "a", Round: engine.Round(), Values: sent}}), progress(k)); err != nil {
			return nil, err
		}
		if strike {
			history = append(history, SwitchRound{k, bowl.Value(engine.Model()), engine.Bounds().Declared})
		}
	}
	return history, nil
}
