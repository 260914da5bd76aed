package papers

import (
	"cmp"
	"math/rand/v2"
	"strconv"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"

	"github.com/robustgd/robustgd/internal/optim"
	"github.com/robustgd/robustgd/internal/sim/classify"
	"github.com/robustgd/robustgd/internal/sim/digits"
	"github.com/robustgd/robustgd/robustgd"
)

// Fair is our own experiment. An engine trains a softmax classifier with SAPD, on handwritten digits that
// are split unevenly among its clients. A KLRadius of 0 gives every client the same weight.
type Fair struct {
	Clients  int
	Alpha    float64 // of the Dirichlet split; smaller is more uneven
	KLRadius float64
	Rounds   int
	Seed     uint64
}

// FairOutcome is the end of a [Fair] run. Losses are on each client's own data.
type FairOutcome struct {
	KLRadius float64 `json:"kl_radius"`
	Losses
	Accuracy float64            `json:"accuracy"` // on held-out images
	Weights  map[string]float64 `json:"weights"`
	History  []Losses           `json:"history"`
}

// Run trains from zeros, with full gradients.
func (e Fair) Run(progress Progress) (outcome FairOutcome, err error) {
	if err = cmp.Or(within("clients", e.Clients, 2, 200), within("alpha", e.Alpha, 0.01, 1000), within("rounds", e.Rounds, 1, 100_000)); err != nil {
		return outcome, err
	}
	settings := optim.Settings{Method: optim.SAPD, Step: 0.5, KLRadius: &e.KLRadius}
	if _, err = settings.Resolve(); err != nil { // here, so that a mistake is blamed on this experiment's own key
		return outcome, err
	}
	train, test := digits.Load()
	shares, err := train.Dirichlet(e.Clients, e.Alpha, rand.New(rand.NewPCG(e.Seed, 0)))
	if err != nil {
		return outcome, err
	}
	model := classify.Softmax{Data: train}
	engine, err := robustgd.New(robustgd.Settings{Size: model.Size(), Clients: e.Clients, Tolerate: new(0), Optimizer: settings}, nil)
	if err != nil {
		return outcome, err
	}

	gradients, losses := make([]robustgd.Gradient, e.Clients), make([]float64, e.Clients)
	for i := range gradients {
		gradients[i].Values = make([]float32, model.Size())
	}
	answer := func() {
		for i, share := range shares {
			g := &gradients[i]
			losses[i] = model.Gradient(g.Values, engine.Params(), share)
			g.Client, g.Round, g.Loss = "c"+strconv.Itoa(i), engine.Round(), float32(losses[i])
		}
	}
	answer()
	marks := checkpoints(e.Rounds, 120)
	for k := 1; k <= e.Rounds; k++ {
		if err := cmp.Or(engine.Step(gradients), progress.report(k, e.Rounds)); err != nil {
			return outcome, err
		}
		answer()
		if k == marks[len(outcome.History)] {
			outcome.Losses = Losses{k, floats.Max(losses), stat.Mean(losses, nil)}
			outcome.History = append(outcome.History, outcome.Losses)
		}
	}
	outcome.KLRadius, outcome.Weights = e.KLRadius, engine.Status().Weights
	outcome.Accuracy = classify.Softmax{Data: test}.Accuracy(engine.Params())
	return outcome, nil
}
