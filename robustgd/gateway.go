package robustgd

import (
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/robustgd/robustgd/internal/setting"
	"github.com/robustgd/robustgd/internal/simd"
	"github.com/robustgd/robustgd/robustgd/aggregate"
	"github.com/robustgd/robustgd/robustgd/alert"
	"github.com/robustgd/robustgd/robustgd/optim"
	"github.com/robustgd/robustgd/robustgd/round"
)

// A gateway's engine aggregates and keeps its ledger like any other, but takes no step. [Engine.Follow] brings
// it each round's number and parameters, and after [Engine.Step] its [Engine.Aggregate] answers that round.

const (
	aggregateKey = "aggregate"
	// fewestMixed keeps a gateway from passing on a lone device's gradient as it came.
	fewestMixed = 2
)

// Errors of a gateway.
var (
	ErrNoParams        = errors.New("this gateway has had no parameters from its upstream yet")
	ErrGatewayRollback = errors.New("a gateway has no model of its own to roll back: roll back its upstream, and it follows")

	errAggregated = errors.New("this round has been aggregated already")
)

// Gateway is what an engine remembers of its upstream. It is zero for any other model.
type Gateway struct {
	Is          bool `cbor:"is"`
	HasParams   bool `cbor:"has_params"`
	Aggregated  int  `cbor:"aggregated"` // gradients in the aggregate of this round; 0 until there is one
	Finished    bool `cbor:"finished"`
	Lost        bool `cbor:"lost"` // this and the next are alerts that have not been cleared
	Quarantined bool `cbor:"quarantined"`
}

// Gateway reports on the engine's upstream.
func (e *Engine) Gateway() Gateway { return e.progress.Gateway }

// resolveOptimizer gives a gateway the zero plan, whose optimizer only holds the parameters.
func (s Settings) resolveOptimizer(rule aggregate.Settings) (optim.Plan, error) {
	const upstreams = "has no effect on a gateway, since the upstream %s: remove it"
	switch {
	case !s.Gateway:
		s.Optimizer.Clients = s.Clients
		plan, err := s.Optimizer.Resolve()
		if err != nil {
			return plan, setting.In("optimizer", err)
		}
		return plan, nil
	case !reflect.ValueOf(s.Optimizer).IsZero():
		return optim.Plan{}, setting.Errorf("optimizer", upstreams, "takes the steps")
	case s.Rounds > 0:
		return optim.Plan{}, setting.Errorf("rounds", upstreams, "decides when training ends")
	case rule.Rule == "krum" && !slices.Contains(rule.Before, "nnm"):
		return optim.Plan{}, setting.Errorf("aggregator", `"krum" picks one device's gradient, which would leave the gateway as it came: add before = ["nnm"], or choose another rule`)
	}
	return optim.Plan{}, nil
}

// mixEnough raises a gateway's fewest gradients from the rule's own.
func (s Settings) mixEnough(least int) (int, error) {
	const why = "must be at least %d on a gateway, or a device's gradient would leave it as it came"
	switch {
	case !s.Gateway:
		return least, nil
	case s.Clients < fewestMixed:
		return 0, setting.Errorf("clients", why, fewestMixed)
	case setting.Or(s.MinClients, fewestMixed) < fewestMixed:
		return 0, setting.Errorf("min_clients", why, fewestMixed)
	}
	return max(least, fewestMixed), nil
}

// Follow gives a gateway its upstream's round, and says how that stands to the one before.
// The same round with the same parameters keeps its aggregate, so that no gradient is charged twice.
func (e *Engine) Follow(number uint64, params []float32, finished bool) (round.Move, error) {
	p := &e.progress
	switch {
	case !p.Gateway.Is:
		return round.Stay, errors.New("only a gateway follows an upstream")
	case len(params) != len(e.params):
		return round.Stay, fmt.Errorf("the upstream's model has %d values, but this gateway's size is %d", len(params), len(e.params))
	case simd.FirstNonFinite(params) >= 0:
		return round.Stay, errors.New("the upstream's parameters are not finite")
	}
	p.Gateway.Finished = finished
	move := round.Onward
	switch {
	case p.Gateway.HasParams && number == p.Round && slices.Equal(params, e.params):
		return round.Stay, nil
	case !p.Gateway.HasParams || number <= p.Round:
		move, p.Oldest = round.Afresh, number
	}
	p.Round, p.Gateway.HasParams, p.Gateway.Aggregated = number, true, 0
	copy(e.params, params)
	simd.Widen(e.optimizer.Model(), params)
	return move, nil
}

// Aggregate returns a gateway's answer to its round, or nil if it has none yet. It is valid until the next step.
func (e *Engine) Aggregate() []float32 {
	if e.progress.Gateway.Aggregated == 0 {
		return nil
	}
	return e.answer
}

// keepAggregate is a gateway's step. One that is discarded answers with zeros, so that the upstream need not wait.
func (e *Engine) keepAggregate(gradients int, failure error) error {
	e.progress.Gateway.Aggregated = gradients
	if simd.Narrow(e.answer, e.applied); failure == nil && simd.FirstNonFinite(e.answer) >= 0 {
		failure = errOverflow
	}
	if failure != nil {
		clear(e.applied)
		clear(e.answer)
	}
	return failure
}

// restoreGateway takes back the aggregate. It refuses to let an upstream overwrite a model that was trained here,
// or an optimizer go on from what may never have been a model.
func (e *Engine) restoreGateway(vectors map[string][]float64) error {
	switch g := e.progress.Gateway; {
	case e.plan.Gateway && !g.Is:
		return errors.New("the saved model was trained here, but the config makes it a gateway")
	case !e.plan.Gateway && g.Is:
		return errors.New("the saved state is a gateway's, but the config has no upstream")
	case g.Aggregated == 0:
	case !g.Is || len(vectors[aggregateKey]) != len(e.applied):
		return errors.New("the saved aggregate does not fit the model")
	default:
		copy(e.applied, vectors[aggregateKey])
		simd.Narrow(e.answer, e.applied)
	}
	return nil
}

// NoteUplink tells a gateway why it cannot work with its upstream, or with "" that it can. A change raises an alert.
func (e *Engine) NoteUplink(trouble string) {
	switch g := &e.progress.Gateway; {
	case g.Lost == (trouble != ""):
	case g.Lost:
		g.Lost = false
		e.raise(alert.Alert{Event: alert.UplinkRestored, Message: "the uplink works again", Action: "Nothing to do."})
	default:
		g.Lost = true
		e.raise(alert.Alert{
			Event: alert.UplinkLost, Message: "the uplink is lost: " + trouble, Reason: trouble,
			Action: "What these devices know is not being learnt. Check the network, the upstream daemon and the [upstream] table; " +
				e.command("status") + " shows the latest cause. The gateway keeps trying, and training resumes by itself.",
		})
	}
}

// NoteQuarantine tells a gateway whether its upstream has quarantined it. A change raises an alert.
func (e *Engine) NoteQuarantine(quarantined bool) {
	switch g := &e.progress.Gateway; {
	case g.Quarantined == quarantined:
	case g.Quarantined:
		g.Quarantined = false
		e.raise(alert.Alert{Event: alert.GatewayReleased, Message: "the upstream takes this gateway's gradients again", Action: "Nothing to do."})
	default:
		g.Quarantined = true
		e.raise(alert.Alert{
			Event: alert.GatewayQuarantined, Message: "the upstream has quarantined this gateway",
			Action: "More devices may lie here than tolerate allows for. Look at " + e.command("status") +
				" on both daemons and mend the cause; then run `robustgd client release` for this gateway on the upstream.",
		})
	}
}

// gatewayAdvice completes the actions that speak of the optimizer or of a rollback.
func (e *Engine) gatewayAdvice(event alert.Event) string {
	if e.plan.Gateway && (event == alert.BudgetExceeded || event == alert.Diverging) {
		return " This model is a gateway, so the optimizer and any rollback are its upstream's."
	}
	return ""
}
