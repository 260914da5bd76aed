package papers

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/robustgd/robustgd/internal/bound"
	"github.com/robustgd/robustgd/internal/optim"
	"github.com/robustgd/robustgd/internal/setting"
)

// edge bounds the iterates of [AdvGD], which start there.
const edge = 2.0

// MaxOptimalRounds limits the optimal adversary, which costs four thousand gradients a round.
const MaxOptimalRounds = 50_000

// AdvGD is the experiment of Chang et al.: gradient descent in one dimension, against an adversary whose
// corruptions may add up to Scale·n^Exponent by round n.
type AdvGD struct {
	Function string // a key of [Functions]

	// A0 does not corrupt. A1 spends what it has at once, against the gradient. A2 spends a random
	// half to one and a half times that. "optimal" leaves the largest last gap.
	Adversary string

	Schedule        string // one of [Schedules]
	Rounds          int
	Scale, Exponent float64
	Jitter          bool   // count each round as 0.5 to 1.5 rounds in the budget, as the paper does
	Seed            Stream // of A2; the jitter uses the next one
}

func rivalPowers() map[string]float64 {
	return map[string]float64{"1/k": 1, "1/k^2": 2, "1/sqrt(k)": 0.5}
}

// Schedules lists Adv-GD's schedule and the paper's rivals to it.
func Schedules() []string {
	return append([]string{optim.AdvGD}, slices.Sorted(maps.Keys(rivalPowers()))...)
}

// AdvGDRound is the state of an [AdvGD] run after some round. The bounds are infinite for a rival
// schedule, whose first steps are too long for any proof.
type AdvGDRound struct {
	Round      int     `json:"round"`
	Gap        float64 `json:"gap"`
	Budget     float64 `json:"budget"`
	Spent      float64 `json:"spent"`
	Bound      float64 `json:"bound"` // the least of the next three
	Root       float64 `json:"root_bound"`
	Energy     float64 `json:"energy_bound"`
	Published  float64 `json:"published_bound"`
	ClosedForm float64 `json:"closed_form_bound"`
}

// victim is a run under attack.
type victim interface {
	// step takes a step of size eta, when the budget has grown to budget.
	step(k int, eta, budget float64)
	outcome() (gap, spent float64)
}

// Run returns the state at rounds spread over the run, ending with the last.
func (e AdvGD) Run(progress Progress) ([]AdvGDRound, error) {
	err := cmp.Or(
		oneOf("function", e.Function, slices.Sorted(maps.Keys(Functions()))...),
		oneOf("adversary", e.Adversary, "A0", "A1", "A2", "optimal"),
		oneOf("schedule", e.Schedule, Schedules()...),
		within("rounds", e.Rounds, 1, MaxRounds),
		within("scale", e.Scale, 0, 1e6),
		within("exponent", e.Exponent, 0, 2))
	if err != nil {
		return nil, err
	}
	if e.Adversary == "optimal" && e.Rounds > MaxOptimalRounds {
		return nil, setting.Errorf("rounds", "must be at most %d against the optimal adversary, not %d", MaxOptimalRounds, e.Rounds)
	}

	f := Functions()[e.Function]
	schedule := optim.Schedule{Max: 1 / f.L, Mu: f.Mu, Omega: optim.DefaultOmega}
	problem := bound.Problem{L: f.L, Mu: f.Mu, G: f.G, P: 1, ToEuclidean: 1}
	certificate := bound.StartDescent(f.Value(edge))
	power, rival := rivalPowers()[e.Schedule]
	run, nextBudget, marks := e.victim(f), e.budgets(), checkpoints(e.Rounds, 120)

	var history []AdvGDRound
	for k := 1; k <= e.Rounds; k++ {
		eta, budget := schedule.StepSize(uint64(k)), nextBudget()
		certificate.Descend(problem, eta, 0)
		if rival {
			eta = math.Pow(float64(k), -power)
		}
		run.step(k, eta, budget)
		if err := progress.every(k, e.Rounds); err != nil {
			return nil, err
		}
		if k != marks[len(history)] {
			continue
		}
		none := math.Inf(1)
		r := AdvGDRound{k, 0, budget, 0, none, none, none, none, none}
		r.Gap, r.Spent = run.outcome()
		if b := max(budget, r.Spent); !rival { // A2 can overspend
			r.Bound = certificate.Gap(problem, b)
			r.Root = certificate.Root.Form(problem).At(b)
			r.Energy = certificate.Energy.Form().At(b)
			r.Published = certificate.Published.Form().At(b)
			r.ClosedForm = bound.ClosedForm(problem, schedule.Omega, f.Value(edge), uint64(k)).At(b)
		}
		history = append(history, r)
	}
	return history, nil
}

// budgets returns a function that gives the budget of round 1, then of round 2, and so on.
func (e AdvGD) budgets() func() float64 {
	var round uint64
	var clock float64
	return func() float64 {
		tick := 1.0
		if e.Jitter {
			tick = 0.5 + (e.Seed + 1).Uniform(round)
		}
		round++
		clock += tick
		return e.Scale * math.Pow(clock, e.Exponent)
	}
}

func (e AdvGD) victim(f Function) victim {
	if e.Adversary == "optimal" {
		return newReach(f, e.Rounds, e.budgets())
	}
	// A unit step leaves the step size to the caller, so that every schedule runs on the same optimizer.
	plan := optim.Plan{Method: optim.Constant{Momentum: optim.Momentum{Eta: 1}}, Radius: edge}
	return &greedy{experiment: e, f: f, optimizer: optim.New(plan, []float64{edge})}
}

// greedy is a run against A0, A1 or A2.
type greedy struct {
	experiment AdvGD
	f          Function
	optimizer  *optim.Optimizer
	spent      float64
}

func (g *greedy) step(k int, eta, budget float64) {
	corruption := max(0, budget-g.spent)
	switch g.experiment.Adversary {
	case "A0":
		corruption = 0
	case "A2":
		corruption *= 0.5 + g.experiment.Seed.Uniform(uint64(k-1))
	}
	g.spent += corruption
	gradient := g.f.Gradient(g.optimizer.Query()[0])
	if gradient >= 0 {
		corruption = -corruption
	}
	g.optimizer.Step([]float64{eta * (gradient + corruption)}) // the radius keeps every step finite
}

func (g *greedy) outcome() (gap, spent float64) { return g.f.Value(g.optimizer.Model()[0]), g.spent }
