package fleet

import (
	"math"
	"math/rand/v2"
	"slices"

	"github.com/robustgd/robustgd/internal/sim/classify"
	"github.com/robustgd/robustgd/robustgd"
	"github.com/robustgd/robustgd/robustgd/optim"
)

const surveyRounds, federatedRounds = 300, 100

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

func (d drawer) images(hidden int) trial { return d.imagesFor(hidden, d.count(3, 20)) }

func (d drawer) imagesFor(hidden, clients int) trial {
	// The curvature grows with an image's squared length, and so with its pixels.
	return d.fleet(Classification{Train: d.train, Test: d.test, Hidden: hidden, Ridge: 1e-4}, 4/math.Sqrt(float64(d.train.Features)), clients)
}

func (d drawer) larger() trial {
	if d.IntN(2) == 0 {
		return d.medium()
	}
	return d.images(pick(d, 0, 0, 16))
}

// mixed draws a synthetic task or, one time in four, images.
func (d drawer) mixed(clients int) trial {
	if d.IntN(4) == 0 {
		return d.imagesFor(pick(d, 0, 0, 16), clients)
	}
	return d.synthetic(d.count(2, 500), clients)
}

// dealt returns a drawer of fleets whose data is dealt out in the given way.
func dealt(partition string) func(drawer) trial {
	return func(d drawer) trial {
		t := d.mixed(d.count(3, 30))
		t.Partition, t.Alpha = partition, 0.1
		return t
	}
}

func (d drawer) few() trial { return d.mixed(3 + d.IntN(4)) }

// partTime draws a fleet whose devices are often away, or are sampled from a larger one.
func (d drawer) partTime() trial {
	t := d.mixed(d.count(5, 30))
	t.Absence = d.between(0.2, 0.5)
	if d.IntN(2) == 0 {
		t.Devices = t.Model.Clients * d.count(2, 5)
	}
	return t
}

// federated returns a drawer of fleets under federated averaging, in which odd changes from one site to half of them.
func federated(odd func(drawer, *Site)) func(drawer) trial {
	return func(d drawer) trial {
		t := d.mixed(d.count(3, 12))
		usual := Site{Steps: d.count(1, 3), StepSize: t.Model.Optimizer.Step / d.between(1, 20)}
		t.Devices, t.Model.MaxStaleness, t.Model.Rounds = t.Model.Clients, 0, federatedRounds
		t.Partition = pick(d, Even, Even, Dirichlet)
		t.Model.Optimizer = optim.Settings{Method: optim.GD, Step: 1}
		t.Sites = slices.Repeat([]Site{usual}, t.Devices)
		for _, i := range d.Perm(t.Devices)[:d.count(1, t.Devices/2)] {
			odd(d, &t.Sites[i])
		}
		return t
	}
}

func (d drawer) largeSite(s *Site)  { s.Steps *= d.count(3, 20) }
func (d drawer) tinySite(s *Site)   { s.StepSize /= d.between(3, 1000) }
func (d drawer) sparseSite(s *Site) { s.Keep = d.between(0.01, 0.3) }
func (d drawer) noisedSite(s *Site) { s.Noise = d.between(0.1, 10) }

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
	t.Model.Rounds, t.Batch = 30_000, min(t.Batch, 4)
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
