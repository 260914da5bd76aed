package papers

import (
	"cmp"
	"math"
	"strconv"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"

	"github.com/robustgd/robustgd/internal/optim"
)

// RobustWeights trains with SAPD for five clients in the plane, of which one lies far from the others.
// A client's loss is √(1 + ‖x − its centre‖²).
type RobustWeights struct {
	KLRadius float64
	Theta    float64
	Rounds   int
}

// Losses sums up the clients' losses after some round.
type Losses struct {
	Round int     `json:"round"`
	Worst float64 `json:"worst_loss"`
	Mean  float64 `json:"mean_loss"`
}

// RobustOutcome is the end of a [RobustWeights] run.
type RobustOutcome struct {
	KLRadius float64 `json:"kl_radius"`
	Losses
	Model   []float64 `json:"x"`
	Weights []float64 `json:"weights"` // the outlier's is the last
	History []Losses  `json:"history"`
}

// Run trains from the origin.
func (e RobustWeights) Run(progress Progress) (RobustOutcome, error) {
	centres := [][]float64{{0, 0}, {1, 0}, {0, 1}, {1, 1}, {6, 4}}
	plan, err := optim.Settings{
		Method: optim.SAPD, Smoothness: 1, Convexity: 0.1, KLRadius: &e.KLRadius, Theta: &e.Theta,
		DualRidge: new(1.0), Coupling: new(math.Sqrt(float64(len(centres)))),
	}.Resolve()
	if err = cmp.Or(err, within("rounds", e.Rounds, 1, 100_000)); err != nil {
		return RobustOutcome{}, err
	}
	o := optim.New(plan, make([]float64, 2))
	names, losses := make([]string, len(centres)), make([]float64, len(centres))
	evaluate := func() {
		for i, centre := range centres {
			names[i], losses[i] = strconv.Itoa(i), math.Hypot(1, floats.Distance(o.Model(), centre, 2))
		}
	}
	evaluate()

	outcome, marks := RobustOutcome{KLRadius: e.KLRadius, Model: o.Model()}, checkpoints(e.Rounds, 120)
	gradient, offset := make([]float64, 2), make([]float64, 2)
	for k := 1; k <= e.Rounds; k++ {
		outcome.Weights = o.Weigh(names, losses)
		clear(gradient)
		for i, centre := range centres {
			floats.AddScaled(gradient, outcome.Weights[i]/losses[i], floats.SubTo(offset, o.Model(), centre))
		}
		o.Step(gradient) // gradients are shorter than 1, so every step is finite
		evaluate()
		if k == marks[len(outcome.History)] {
			outcome.Losses = Losses{k, floats.Max(losses), stat.Mean(losses, nil)}
			outcome.History = append(outcome.History, outcome.Losses)
		}
		if err := progress.every(k, e.Rounds); err != nil {
			return RobustOutcome{}, err
		}
	}
	return outcome, nil
}

// BiasRemoval runs VR-SAPD on Φ(x, y) = ln(1 + e²ˣ) + xy, with both ridges 1 and noise on both gradients.
type BiasRemoval struct {
	Theta  float64
	Noise  float64
	Steps  int
	BurnIn int
	Seed   Stream
}

// Averages are the time averages of x after some step.
type Averages struct {
	Step         int     `json:"step"`
	Fine         float64 `json:"mean_theta"`
	Coarse       float64 `json:"mean_2theta_minus_1"`
	Extrapolated float64 `json:"extrapolated"`
}

// BiasOutcome is the end of a [BiasRemoval] run.
type BiasOutcome struct {
	Theta    float64 `json:"theta"`
	Solution float64 `json:"solution"`
	Averages
	History []Averages `json:"history"`
}

// Run starts both chains at the origin.
func (e BiasRemoval) Run(progress Progress) (BiasOutcome, error) {
	err := cmp.Or(
		within("theta", e.Theta, (1+optim.LeastTheta(1, 1, 1, 1, 0))/2, 0.999999),
		within("noise", e.Noise, 0, 1e9),
		within("steps", e.Steps, e.BurnIn+1, MaxRounds))
	if err != nil {
		return BiasOutcome{}, err
	}
	outcome := BiasOutcome{Theta: e.Theta}
	// At the saddle point y = x, which leaves 2x + 2·sigmoid(2x) = 0.
	outcome.Solution, _ = optim.Bisect(-1, 0, func(x float64) bool { return x+sigmoid(2*x) < 0 })

	origin := optim.Point{X: []float64{0}, Y: []float64{0}}
	chains := optim.Saddle{MuX: 1, MuY: 1, Theta: e.Theta}.Extrapolate(noisyCoupling{e.Noise, e.Seed}, origin, e.BurnIn)
	marks := checkpoints(e.Steps-e.BurnIn, 120)
	for k := 1; k <= e.Steps; k++ {
		if !chains.Step() {
			return BiasOutcome{}, errDiverged
		}
		if k == e.BurnIn+marks[len(outcome.History)] {
			fine, coarse := chains.Means()
			outcome.Averages = Averages{k, fine.X[0], coarse.X[0], chains.Estimate().X[0]}
			outcome.History = append(outcome.History, outcome.Averages)
		}
		if err := progress.every(k, e.Steps); err != nil {
			return BiasOutcome{}, err
		}
	}
	return outcome, nil
}

type noisyCoupling struct {
	sigma float64
	noise Stream
}

func (c noisyCoupling) GradientX(dst, x, y []float64, step int) {
	dst[0] = 2*sigmoid(2*x[0]) + y[0] + c.sigma*c.noise.Normal(2*uint64(step)+1)
}

func (c noisyCoupling) GradientY(dst, x, _ []float64, step int) {
	dst[0] = x[0] + c.sigma*c.noise.Normal(2*uint64(step))
}

// Project leaves y alone, since it may be any number.
func (noisyCoupling) Project([]float64) {}
