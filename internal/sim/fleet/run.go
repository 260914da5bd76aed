package fleet

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/robustgd/robustgd/internal/round"
	"github.com/robustgd/robustgd/internal/simd"
	"github.com/robustgd/robustgd/refusal"
	"github.com/robustgd/robustgd/robustgd"
)

const awaySpell = 20 // rounds, on average

type device struct {
	name      string
	index     int
	batch     int
	hostile   bool
	away      bool
	next      uint64 // the earliest round that its next gradient may be for
	taken     uint64 // the round that gradient is for
	loss      float32
	gradient  []float32
	first     []float32 // what a stuck sensor repeats
	deviation float64   // of the noise that its site adds
}

type simulation struct {
	Scenario
	problem   Problem
	random    *rand.Rand
	engine    *robustgd.Engine
	collector *round.Collector
	adversary *adversary
	now       time.Duration
	devices   []*device
	answering []*device   // in the open round, by name
	published [][]float32 // the parameters of the last rounds, as a ring
	scratch   []float32
}

// Progress is told what share of the work is done. Its error ends the work.
type Progress func(share float64) error

// Options say what to report while a scenario runs.
type Options struct {
	Points   int      // how many times to score the model for [Result.Trace]
	Progress Progress // may be nil
}

// Run plays a scenario. It ends early, with [Result.Stopped], if the budget pauses training or rounds cannot close.
// A mistake in the scenario is a [setting.Error].
func Run(task Task, scenario Scenario, options Options) (Result, error) {
	s, err := newSimulation(task, scenario)
	if err != nil {
		return Result{}, err
	}
	result := s.newResult()
	rounds := uint64(s.Model.Rounds)
	for points := uint64(options.Points); s.engine.Round() < rounds && result.Stopped == ""; {
		if points > 0 && s.engine.Round()%((rounds+points-1)/points) == 0 {
			result.Trace = append(result.Trace, s.point())
		}
		number := s.engine.Round()
		s.collect()
		if !s.collector.Closed() {
			result.Stopped = "too few clients sent a valid gradient for the round to close"
		} else if err := s.engine.Step(s.collector.Gradients()); err != nil {
			return Result{}, err
		} else if s.engine.Paused() {
			result.Stopped = "corruption exceeded the budget, which paused training"
		}
		result.note(number, slices.Concat(s.collector.TakeAlerts(), s.engine.TakeAlerts()), s.engine.Verdicts())
		if options.Progress != nil {
			if err := options.Progress(float64(s.engine.Round()) / float64(rounds)); err != nil {
				return Result{}, err
			}
		}
	}
	s.finish(&result, options.Points > 0)
	return result, nil
}

func newSimulation(task Task, scenario Scenario) (*simulation, error) {
	scenario, plan, err := scenario.resolve(task)
	if err != nil {
		return nil, err
	}
	s := &simulation{Scenario: scenario, random: rand.New(rand.NewPCG(scenario.Seed, 1)), collector: round.NewCollector(plan.Round), scratch: make([]float32, task.Size())}
	if s.problem, err = task.Deal(scenario, s.random); err != nil {
		return nil, err
	}
	if s.engine, err = robustgd.New(s.Model, s.problem.Start()); err != nil {
		return nil, err
	}
	for range s.Model.MaxStaleness + 1 {
		s.published = append(s.published, make([]float32, task.Size()))
	}
	digits := len(fmt.Sprint(s.Devices - 1))
	for i, rank := range s.random.Perm(s.Devices) {
		d := &device{name: fmt.Sprintf("client-%0*d", digits, i), index: i, batch: s.Batch, hostile: rank < s.Attackers, gradient: make([]float32, task.Size())}
		if s.Unequal {
			d.batch = int(math.Ceil(float64(s.Batch) * math.Pow(4, 2*s.random.Float64()-1)))
		}
		s.devices = append(s.devices, d)
	}
	if s.Attackers > 0 {
		s.adversary, err = s.newAdversary()
	}
	return s, err
}

// collect opens a round and has the fleet answer it.
func (s *simulation) collect() {
	number, gate := s.engine.Round(), s.engine.Gate()
	s.now += time.Second
	s.collector.Open(s.now, number, gate)
	copy(s.params(number), s.engine.Params())
	s.wake(gate.Quarantined)

	var honest [][]float32
	var attackers []*device
	for _, d := range s.answering {
		attacking := d.hostile && number >= uint64(s.From)
		d.taken = number
		if lag := uint64(s.Model.MaxStaleness); lag > 0 && !attacking {
			d.taken = max(d.next, number-min(number, s.random.Uint64N(lag+1)))
		}
		d.next = d.taken + 1
		request := Request{Device: d.index, Batch: d.batch, Drift: s.drift(), FlipLabels: attacking && s.Attack == LabelFlip, Random: s.random}
		if s.Sites == nil {
			d.loss = float32(s.problem.Gradient(d.gradient, s.params(d.taken), request))
		} else {
			d.loss = float32(s.trainLocally(d, s.params(d.taken), request))
		}
		if attacking {
			attackers = append(attackers, d)
		} else {
			honest = append(honest, d.gradient)
		}
	}
	if len(attackers) > 0 {
		s.corrupt(honest, attackers)
	}

	if s.Model.Reference != "" {
		average(s.scratch, honest)
		s.offer(&device{name: s.Model.Reference, taken: number, gradient: s.scratch})
	}
	for _, d := range s.answering {
		s.offer(d)
	}
	if !s.collector.Closed() && s.collector.Progress(s.now).Have >= s.engine.Plan().Round.MinClients {
		for !s.collector.Closed() && s.collector.Deadline() != round.Never {
			s.now = max(s.now, s.collector.Deadline())
			s.collector.Tick(s.now)
		}
	}
}

func (s *simulation) params(number uint64) []float32 {
	return s.published[number%uint64(len(s.published))]
}

func (s *simulation) drift() float64 {
	if s.Drift == 0 {
		return 0
	}
	return float64(s.engine.Round()) / float64(s.Drift)
}

// wake chooses who answers: every attacker, and then as many of the honest devices that are not away as there is room for.
// A round that is short of clients waits, so some of those away come back for it.
func (s *simulation) wake(quarantined []string) {
	var present, away []*device
	s.answering = s.answering[:0]
	for _, i := range s.random.Perm(len(s.devices)) {
		d := s.devices[i]
		chance := s.Absence / (1 - s.Absence) / awaySpell
		if d.away {
			chance = 1.0 / awaySpell
		}
		d.away = d.away != (s.random.Float64() < chance)
		switch {
		case slices.Contains(quarantined, d.name):
		case d.hostile:
			s.answering = append(s.answering, d)
		case d.away:
			away = append(away, d)
		default:
			present = append(present, d)
		}
	}
	rules := s.engine.Plan().Round
	count := min(max(len(s.answering)+len(present), rules.MinClients), rules.Clients)
	s.answering = append(append(s.answering, present...), away...)
	s.answering = s.answering[:min(count, len(s.answering))]
	slices.SortFunc(s.answering, func(a, b *device) int { return strings.Compare(a.name, b.name) })
}

// offer hands in a gradient as the daemon does.
func (s *simulation) offer(d *device) {
	var outcome round.Outcome
	if j := simd.FirstNonFinite(d.gradient); j >= 0 {
		outcome = s.collector.Reject(d.name, 0, refusal.New(refusal.NonFinite, "value %d is %v", j, d.gradient[j]))
	} else {
		outcome = s.collector.Offer(s.now, round.Piece{Client: d.name, Round: d.taken, Total: len(d.gradient), Values: d.gradient, Loss: d.loss})
	}
	if outcome.Offence {
		s.engine.NoteInvalid(d.name, 1, outcome.Refusal.Message)
	}
}
