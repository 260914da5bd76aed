package robustgd

import (
	"fmt"
	"math"

	"github.com/robustgd/robustgd/internal/simd"
	"github.com/robustgd/robustgd/robustgd/aggregate"
	"github.com/robustgd/robustgd/robustgd/alert"
	"github.com/robustgd/robustgd/robustgd/internal/ledger"
	"github.com/robustgd/robustgd/robustgd/optim"
	"github.com/robustgd/robustgd/robustgd/round"
)

// Gradient is one client's answer to a round.
type Gradient = round.Gradient

// Verdict is what the ledger holds against a client.
type Verdict = ledger.Verdict

// Engine trains one model. It is not safe for concurrent use.
type Engine struct {
	plan      Plan
	progress  Progress
	optimizer *optim.Optimizer
	rule      *aggregate.Aggregator
	centring  *aggregate.Aggregator // finds the robust centre where rule does not; otherwise nil
	ledger    *ledger.Ledger
	gauge     gauge
	prover    *prover
	alerts    []alert.Alert

	measuring, gauging *aside
	inHand             []Gradient // what those two read
	reading            reading    // what gauging found

	params  []float32
	applied []float64
	answer  []float32 // a gateway's applied gradient, as it goes up
	centre  []float64
	norms   []float64 // of the round's gradients as they were sent
	rows    [][]float32
	clipped [][]float32 // room for clipped copies, made when first needed
	losses  []float64
	names   []string
}

// New returns an engine at round 0, whose model is a copy of start, or zeros if that is nil.
func New(s Settings, start []float64) (*Engine, error) {
	plan, err := s.Resolve()
	if err != nil {
		return nil, err
	}
	if start != nil && len(start) != s.Size {
		return nil, fmt.Errorf("the starting model has %d values, but size is %d", len(start), s.Size)
	}
	model := make([]float64, s.Size)
	copy(model, start)
	progress := Progress{Seed: s.Seed, Loss: math.NaN(), GradientNorm: math.NaN(), Gateway: Gateway{Is: s.Gateway}}
	return assemble(plan, progress, optim.New(plan.Optimizer, model), ledger.New(plan.ledgerModel(s.Seed)))
}

func assemble(plan Plan, progress Progress, optimizer *optim.Optimizer, book *ledger.Ledger) (e *Engine, err error) {
	size, clients := plan.Round.Size, plan.Round.Clients
	e = &Engine{
		plan: plan, progress: progress, optimizer: optimizer, ledger: book,
		gauge: newGauge(size, clients), prover: newProver(plan),
		params:  make([]float32, size),
		applied: make([]float64, size),
		rows:    make([][]float32, 0, clients),
		norms:   make([]float64, 0, clients+1),
		losses:  make([]float64, 0, clients),
	}
	if plan.Gateway {
		e.answer = make([]float32, size)
	}
	e.measuring = newAside(func() { e.measureEveryOther(1) })
	e.gauging = newAside(func() { e.reading = e.gauge.read(e.applied, e.inHand, e.plan.Round.Tolerate) })
	simd.Narrow(e.params, optimizer.Query())
	if i := simd.FirstNonFinite(e.params); i >= 0 {
		return nil, fmt.Errorf("value %d of the model is %v, which is not finite in float32", i, optimizer.Query()[i])
	}
	if e.rule, err = aggregate.New(plan.Aggregate); err != nil {
		return nil, err
	}
	if rule, needed := plan.centreRule(); needed {
		e.centre = make([]float64, size)
		if e.centring, err = aggregate.New(rule); err != nil {
			return nil, err
		}
	}
	return e, nil
}

// Plan returns the resolved settings.
func (e *Engine) Plan() Plan { return e.plan }

// Round is the number of the open round. The first is 0.
func (e *Engine) Round() uint64 { return e.progress.Round }

// Params is the point at which to take this round's gradients. It is valid until the next step.
func (e *Engine) Params() []float32 { return e.params }

// Model is the result of training so far, which differs from [Engine.Params] under momentum. It is valid until the next step.
func (e *Engine) Model() []float64 { return e.optimizer.Model() }

// Finished reports whether the steps that [Settings.Rounds] asks for have been taken, here or upstream.
func (e *Engine) Finished() bool {
	return e.plan.Rounds > 0 && e.progress.Steps >= e.plan.Rounds || e.progress.Gateway.Finished
}

// Paused reports whether an operator or the budget has stopped training.
func (e *Engine) Paused() bool { return e.progress.Paused }

// Quarantined lists by name the clients whose gradients are to be refused.
func (e *Engine) Quarantined() []string { return e.ledger.Quarantined() }

// Gate tells a [round.Collector] who may send.
func (e *Engine) Gate() round.Gate {
	return round.Gate{Paused: e.Paused(), Finished: e.Finished(), Quarantined: e.Quarantined(), Oldest: e.progress.Oldest}
}

// Verdicts returns the clients that have a charge, or are suspect or quarantined.
func (e *Engine) Verdicts() map[string]Verdict { return e.ledger.Verdicts() }

// TakeAlerts returns the alerts raised since the last call.
func (e *Engine) TakeAlerts() []alert.Alert {
	e.raise()
	alerts := e.alerts
	e.alerts = nil
	return alerts
}

// raise queues the ledger's alerts and then the given ones, as of the open round.
func (e *Engine) raise(alerts ...alert.Alert) {
	for _, a := range append(e.ledger.TakeAlerts(), alerts...) {
		a.Round, a.Action = e.progress.Round, a.Action+e.gatewayAdvice(a.Event)
		e.alerts = append(e.alerts, a)
	}
}
