package fleet

import (
	"math"
	"math/rand/v2"

	"github.com/robustgd/robustgd/internal/sim/classify"
	"github.com/robustgd/robustgd/robustgd"
	"github.com/robustgd/robustgd/robustgd/optim"
)

const surveyRounds = 300

// trial is one run of a survey.
type trial struct {
	task Task
	Scenario
}

// drawer draws the random trials of a survey.
type drawer struct {
	*rand.Rand
	train, test classify.Dataset
}

func pick[T any](d drawer, choices ...T) T { return choices[d.IntN(len(choices))] }

// between draws a number whose logarithm is uniform.
func (d drawer) between(low, high float64) float64 { return low * math.Pow(high/low, d.Float64()) }

func (d drawer) count(low, high int) int { return int(d.between(float64(low), float64(high+1))) }

// fleet draws everything but the task. The step is up to the largest that suits the task.
func (d drawer) fleet(task Task, maxStep float64, clients int) trial {
	t := trial{task, Scenario{
		Seed:      d.Uint64(),
		Partition: pick(d, Even, Dirichlet, OneClass),
		Alpha:     d.between(0.1, 2),
		Batch:     pick(d, 1, 4, 16, 16, 32),
		Unequal:   d.IntN(3) == 0,
		Absence:   pick(d, 0, 0, 0.2),
		Drift:     pick(d, 0, 0, d.count(200, 2000)),
		Model: robustgd.Settings{
			Clients: clients, Rounds: surveyRounds, MaxStaleness: pick[int64](d, 0, 0, 0, 0, 2),
			Optimizer: optim.Settings{Step: d.between(maxStep/5, maxStep), DecayAfter: new(d.between(100, 1000))},
		},
	}}
	if t.Model.MaxStaleness > 0 {
		t.Model.Optimizer.Step /= 3
	} else if d.IntN(5) == 0 {
		t.Model.Optimizer = optim.Settings{Method: optim.RAAGD, Step: t.Model.Optimizer.Step / 3, DecayAfter: new(100.0)}
	}
	if d.IntN(8) == 0 {
		t.Devices = 2 * clients
	}
	return t
}

func (d drawer) synthetic(size, clients int) trial {
	kind := pick(d, Quadratic, Regression, Logistic)
	t := d.fleet(Synthetic{kind, size}, map[string]float64{Quadratic: 0.8, Regression: 0.3, Logistic: 2}[kind], clients)
	if kind == Quadratic && d.IntN(4) == 0 {
		t.Batch = 0
	}
	return t
}

func (d drawer) small() trial  { return d.synthetic(d.count(2, 20), d.count(3, 30)) }
func (d drawer) medium() trial { return d.synthetic(d.count(21, 2000), d.count(3, 30)) }

func (d drawer) images(hidden int) trial {
	// The curvature grows with an image's squared length, and so with its pixels.
	return d.fleet(Classification{Train: d.train, Test: d.test, Hidden: hidden, Ridge: 1e-4}, 4/math.Sqrt(float64(d.train.Features)), d.count(3, 20))
}

func (d drawer) larger() trial {
	if d.IntN(2) == 0 {
		return d.medium()
	}
	return d.images(pick(d, 0, 0, 16))
}

func (d drawer) agreeing() trial {
	t := d.fleet(Synthetic{Quadratic, d.count(2, 2000)}, 0.8, d.count(3, 30))
	t.Partition, t.Batch = Even, 0
	return t
}

func (d drawer) stream() trial {
	t := d.synthetic(d.count(2, 200), pick(d, 1, 1, 2))
	t.Model.Rounds = 3000
	return t
}

func (d drawer) long() trial {
	t := d.synthetic(d.count(2, 50), d.count(3, 10))
	t.Model.Rounds, t.Batch = 100_000, min(t.Batch, 4)
	return t
}

// gateway is 200 sensors that wake every quarter of an hour for six months, in which their data changes twice.
func (d drawer) gateway() trial {
	const month = 30 * 24 * 4
	return trial{Synthetic{Regression, 50}, Scenario{
		Seed: d.Uint64(), Partition: Dirichlet, Batch: 2, Absence: 0.1, Drift: 3 * month,
		Model: robustgd.Settings{Clients: 200, Rounds: 6 * month, Optimizer: optim.Settings{Step: 0.3}},
	}}
}
