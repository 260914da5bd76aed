package robustgd

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/robustgd/robustgd/internal/optim"
	"github.com/robustgd/robustgd/internal/round"
	"github.com/robustgd/robustgd/internal/simd"
	"github.com/robustgd/robustgd/robustgd/alert"
)

const aggregateKey = "aggregate"

// Errors of a gateway.
var (
	ErrNoParams = errors.New("this gateway has had no parameters from its upstream yet")

	errAggregated = errors.New("this round has been aggregated already")
)

// Gateway aggregates its devices' gradients and keeps a ledger as an [Engine] does, but takes no step.
// [Gateway.Follow] brings it each round of its upstream, and after [Gateway.Step] its [Gateway.Aggregate]
// answers that round. It is not safe for concurrent use.
type Gateway struct {
	*pipeline
	model  []float64 // the upstream's parameters, as they are stored and exported
	answer []float32 // the applied gradient, as it goes up
}

// Upstream is what a gateway remembers of its upstream. It is zero in the state of an [Engine].
type Upstream struct {
	IsGateway   bool   `cbor:"is"`
	HasParams   bool   `cbor:"has_params"`
	Aggregated  int    `cbor:"aggregated"`         // gradients in the aggregate of this round; 0 until there is one
	Examples    uint32 `cbor:"examples,omitempty"` // that the aggregate claims upstream: its devices' capped claims, where they count
	Finished    bool   `cbor:"finished"`
	Lost        bool   `cbor:"lost"`        // uplink_lost is active
	Quarantined bool   `cbor:"quarantined"` // gateway_quarantined is active
}

// NewGateway returns a gateway that has not heard from its upstream.
func NewGateway(s Settings) (*Gateway, error) {
	s.Gateway = true
	plan, err := s.Resolve()
	if err != nil {
		return nil, err
	}
	p, err := startPipeline(plan, s.Seed)
	if err != nil {
		return nil, err
	}
	p.progress.Upstream.IsGateway = true
	return &Gateway{pipeline: p, model: make([]float64, s.Size), answer: make([]float32, s.Size)}, nil
}

// RestoreGateway is [Restore] for a gateway. It refuses an engine's state, whose model the upstream would overwrite.
func RestoreGateway(s Settings, state State, vectors map[string][]float64) (g *Gateway, changes []string, err error) {
	if !state.Upstream.IsGateway {
		return nil, nil, errors.New("the saved model was trained here, but the config makes it a gateway")
	}
	s.Gateway = true
	p, changes, err := restorePipeline(s, state, vectors)
	if err != nil {
		return nil, nil, err
	}
	g = &Gateway{pipeline: p, model: vectors[optim.ModelKey], answer: make([]float32, s.Size)}
	simd.Narrow(g.params, g.model)
	if i := simd.FirstNonFinite(g.params); i >= 0 {
		return nil, nil, fmt.Errorf("value %d of the saved parameters is not finite in float32", i)
	}
	if state.Upstream.Aggregated != 0 {
		if len(vectors[aggregateKey]) != s.Size {
			return nil, nil, errors.New("the saved aggregate does not fit the model")
		}
		copy(g.applied, vectors[aggregateKey])
		simd.Narrow(g.answer, g.applied)
	}
	return g, changes, nil
}

// State returns what [RestoreGateway] needs. Nothing is copied, so the result must be stored before the gateway is next changed.
func (g *Gateway) State() (State, map[string][]float64) {
	state, vectors := g.state()
	vectors[optim.ModelKey] = g.model
	if g.Aggregate() != nil {
		vectors[aggregateKey] = g.applied
	}
	return state, vectors
}

// Upstream reports on the gateway's upstream.
func (g *Gateway) Upstream() Upstream { return g.progress.Upstream }

// Model returns the upstream's parameters.
func (g *Gateway) Model() []float64 { return g.model }

// Finished reports whether the upstream has finished training.
func (g *Gateway) Finished() bool { return g.progress.Upstream.Finished }

// Gate tells a [round.Collector] who may send.
func (g *Gateway) Gate() round.Gate { return g.gate(g.Finished()) }

// Status reports on the gateway, which has no step size and no bounds.
func (g *Gateway) Status() Status {
	const reason = "a gateway takes no steps, so the bounds are its upstream's"
	s := g.status()
	s.StepSize, s.Bounds = math.NaN(), Bounds{Declared: math.NaN(), DeclaredReason: reason, Observed: math.NaN(), ObservedReason: reason}
	return s
}

// Active counts what each of the lasting alerts holds for now.
func (g *Gateway) Active() alert.Active {
	a := g.pipeline.Active()
	a.Set(alert.UplinkLost, g.progress.Upstream.Lost)
	a.Set(alert.GatewayQuarantined, g.progress.Upstream.Quarantined)
	return a
}

// TakeAlerts returns the alerts raised since the last call.
func (g *Gateway) TakeAlerts() []alert.Alert {
	alerts := g.pipeline.TakeAlerts()
	for i, a := range alerts {
		if a.Event == alert.BudgetExceeded {
			alerts[i].Action += " This model is a gateway, so any rollback is its upstream's."
		}
	}
	return alerts
}

// Follow opens the upstream's round, and says how that stands to the one before.
// The same round with the same parameters keeps its aggregate, so that no gradient is charged twice.
func (g *Gateway) Follow(number uint64, params []float32, finished bool) (round.Move, error) {
	p := &g.progress
	switch {
	case len(params) != len(g.params):
		return round.Stay, fmt.Errorf("the upstream's model has %d values, but this gateway's size is %d", len(params), len(g.params))
	case simd.FirstNonFinite(params) >= 0:
		return round.Stay, errors.New("the upstream's parameters are not finite")
	}
	p.Upstream.Finished = finished
	move := round.Onward
	switch {
	case p.Upstream.HasParams && number == p.Round && slices.Equal(params, g.params):
		return round.Stay, nil
	case !p.Upstream.HasParams || number <= p.Round:
		move, p.Oldest = round.Afresh, number
	}
	p.Round, p.Upstream.HasParams, p.Upstream.Aggregated = number, true, 0
	copy(g.params, params)
	simd.Widen(g.model, params)
	return move, nil
}

// Outdate follows [Gateway.Follow]. It makes every gradient for a round before oldest stale, since the upstream has
// gone back to an earlier model in that round.
func (g *Gateway) Outdate(oldest uint64) {
	g.progress.Oldest = max(g.progress.Oldest, min(oldest, g.progress.Round))
}

// Step aggregates one closed round, with the arguments and errors of [Engine.Step]. The round number stays.
// If the aggregate has to be discarded, the answer is zeros, so that the upstream need not wait.
func (g *Gateway) Step(gradients []Gradient) error {
	switch {
	case g.Finished():
		return ErrFinished
	case !g.progress.Upstream.HasParams:
		return ErrNoParams
	case g.Aggregate() != nil:
		return errAggregated
	}
	b, err := g.admit(gradients)
	if err != nil {
		return err
	}
	g.screen(&b)
	failure := g.aggregate(b)
	simd.Narrow(g.answer, g.applied)
	if failure == nil && simd.FirstNonFinite(g.answer) >= 0 {
		failure = errOverflow
	}
	if failure != nil {
		clear(g.applied)
		clear(g.answer)
	}
	g.progress.Upstream.Aggregated, g.progress.Upstream.Examples = len(b.gradients), b.examples
	g.record(b, failure)
	g.pauseIfOverspent()
	return nil
}

// Aggregate returns the answer to the upstream's round, or nil if there is none yet. It is valid until the next step.
func (g *Gateway) Aggregate() []float32 {
	if g.progress.Upstream.Aggregated == 0 {
		return nil
	}
	return g.answer
}

// NoteUplink tells a gateway why it cannot work with its upstream, or with "" that it can. A change raises an alert.
func (g *Gateway) NoteUplink(trouble string) {
	switch u := &g.progress.Upstream; {
	case u.Lost == (trouble != ""):
	case u.Lost:
		u.Lost = false
		g.raise(alert.Alert{Event: alert.UplinkRestored, Message: "the uplink works again", Action: "Nothing to do."})
	default:
		u.Lost = true
		g.raise(alert.Alert{
			Event: alert.UplinkLost, Message: "the uplink is lost: " + trouble, Reason: trouble,
			Action: "What these devices know is not being learnt. Check the network, the upstream daemon and the [upstream] table. " +
				"The gateway keeps trying, and training resumes by itself.",
			Remedies: []alert.Remedy{alert.Inspect},
		})
	}
}

// NoteQuarantine tells a gateway whether its upstream has quarantined it. A change raises an alert.
func (g *Gateway) NoteQuarantine(quarantined bool) {
	switch u := &g.progress.Upstream; {
	case u.Quarantined == quarantined:
	case u.Quarantined:
		u.Quarantined = false
		g.raise(alert.Alert{Event: alert.GatewayReleased, Message: "the upstream takes this gateway's gradients again", Action: "Nothing to do."})
	default:
		u.Quarantined = true
		g.raise(alert.Alert{
			Event: alert.GatewayQuarantined, Message: "the upstream has quarantined this gateway",
			Action: "More devices may lie here than tolerate allows for. Read the status of both daemons, and fix the cause. " +
				"Then release this gateway on the upstream, where it is a client.",
			Remedies: []alert.Remedy{alert.Inspect, alert.Release},
		})
	}
}
