package robustgd

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/robustgd/robustgd/internal/simd"
	"github.com/robustgd/robustgd/robustgd/alert"
	"github.com/robustgd/robustgd/robustgd/internal/evidence"
	"github.com/robustgd/robustgd/robustgd/internal/ledger"
	"github.com/robustgd/robustgd/robustgd/optim"
)

// stepsToRecover keeps a client that spoils every other step from raising an alert each time.
const stepsToRecover = 5

// Errors of [Engine.Step].
var (
	ErrPaused   = errors.New("training is paused")
	ErrFinished = errors.New("training has finished")
)

var errOverflow = errors.New("it would take the model beyond what float32 can hold")

// Step takes one closed round: its gradients in any order, with the reference's among them. It may reorder the slice.
//
// The round number rises even if the step has to be discarded, which an alert then reports.
// A gateway's does not: see [Engine.Follow].
// An error means that the arguments were wrong, and that nothing has changed.
func (e *Engine) Step(gradients []Gradient) error {
	gradients, reference, err := e.admit(gradients)
	if err != nil {
		return err
	}
	rows := e.clip(gradients)
	if e.plan.Round.NeedsLoss {
		e.weigh(gradients, rows)
	} else {
		err = e.rule.Aggregate(e.applied, rows, reference.Values, e.progress.Round)
	}
	if !e.rule.Converged() {
		e.progress.Unconverged++
	}
	centre := e.findCentre(rows)
	var speed float64
	if e.prover.active() {
		speed = e.optimizer.Speed()
	}
	if e.plan.Gateway {
		err = e.keepAggregate(len(gradients), err)
	} else if err == nil && !e.optimizer.Step(e.applied) {
		err = errOverflow
	}
	e.noteStep(err)
	e.progress.Loss = e.medianLoss(gradients)

	e.inHand = gradients
	e.gauging.start(gradients)
	e.ledger.Record(ledger.Round{
		Number: e.progress.Round, Steps: e.progress.Steps,
		Gradients: gradients, Norms: e.norms, Reference: reference.Values, Centre: centre, Params: e.params,
	})
	if e.gauging.wait(); err == nil {
		e.account(gradients, reference, speed)
	} else {
		e.prover.noteMove(0)
	}
	if e.ledger.MustPause() && !e.Finished() {
		e.pause("corruption has exceeded the budget", "Deal with the clients that "+e.command("status")+" blames, then run ")
	}
	e.raise()
	if !e.plan.Gateway {
		e.progress.Round++
		simd.Narrow(e.params, e.optimizer.Query())
	}
	return nil
}

// account adds a step that was applied to the exposure and the error bounds.
func (e *Engine) account(gradients []Gradient, reference Gradient, speed float64) {
	p, reading := &e.progress, e.reading
	p.GradientNorm = reading.applied
	p.Exposure.add(reading, e.plan.Budget.P)
	if e.prover.active() {
		e.prover.record(taken{
			round: p.Round, step: e.optimizer.Steps(), motion: e.optimizer.Last(), speed: speed,
			params: e.params, applied: e.applied, reading: reading,
			gradients: gradients, norms: e.norms[:len(gradients)], reference: reference,
			budget: e.ledger.Budget(),
		})
	}
}

// admit checks a round, and returns the gradients to aggregate, sorted by client, and apart from them the reference's.
func (e *Engine) admit(all []Gradient) (gradients []Gradient, reference Gradient, err error) {
	rules := &e.plan.Round
	switch {
	case e.Finished():
		return nil, Gradient{}, ErrFinished
	case e.Paused():
		return nil, Gradient{}, ErrPaused
	case e.plan.Gateway && !e.progress.Gateway.HasParams:
		return nil, Gradient{}, ErrNoParams
	case e.Aggregate() != nil:
		return nil, Gradient{}, errAggregated
	}
	slices.SortFunc(all, func(a, b Gradient) int { return strings.Compare(a.Client, b.Client) })
	for i, g := range all {
		if i > 0 && g.Client == all[i-1].Client {
			return nil, Gradient{}, fmt.Errorf("client %q has two gradients in one round", g.Client)
		}
		if len(g.Values) != rules.Size {
			return nil, Gradient{}, fmt.Errorf("the gradient of client %q has %d values, but the model has %d", g.Client, len(g.Values), rules.Size)
		}
	}
	gradients = all
	if i := slices.IndexFunc(all, func(g Gradient) bool { return g.Client == rules.Reference }); i >= 0 && rules.Reference != "" {
		reference = all[i]
		gradients = moveOut(all, i)
	}
	// A client can be quarantined for its invalid gradients after the round has taken a valid one.
	for i := len(gradients) - 1; i >= 0 && len(gradients) > rules.MinClients; i-- {
		if e.ledger.IsQuarantined(gradients[i].Client) {
			gradients = moveOut(gradients, i)
		}
	}
	if n := len(gradients); n < rules.MinClients || n > rules.Clients {
		return nil, Gradient{}, fmt.Errorf("a round takes from %d to %d gradients, not %d", rules.MinClients, rules.Clients, n)
	}
	return gradients, reference, cmp.Or(e.checkLosses(gradients), e.measure(all))
}

// measure notes each gradient's norm, which also shows whether it is finite.
func (e *Engine) measure(gradients []Gradient) error {
	e.inHand, e.norms = gradients, slices.Grow(e.norms[:0], len(gradients))[:len(gradients)]
	e.measuring.start(gradients)
	e.measureEveryOther(0)
	e.measuring.wait()
	for i, g := range gradients {
		if !(e.norms[i] <= math.MaxFloat64) {
			return fmt.Errorf("value %d in the gradient of client %q is not finite", simd.FirstNonFinite(g.Values), g.Client)
		}
	}
	return nil
}

func (e *Engine) measureEveryOther(first int) {
	for i := first; i < len(e.inHand); i += 2 {
		e.norms[i] = simd.Norm(e.inHand[i].Values)
	}
}

// moveOut returns gradients without the i-th, which it moves to the end so that the caller's slice loses nothing.
func moveOut(gradients []Gradient, i int) []Gradient {
	g, last := gradients[i], len(gradients)-1
	copy(gradients[i:], gradients[i+1:])
	gradients[last] = g
	return gradients[:last]
}

// clip returns the gradients' values, none longer than max_gradient. The ledger needs the originals, so it clips copies.
func (e *Engine) clip(gradients []Gradient) [][]float32 {
	e.rows = e.rows[:0]
	copies := 0
	for i, g := range gradients {
		row := g.Values
		if limit := e.plan.MaxGradient; limit > 0 && e.norms[i] > limit {
			if copies == len(e.clipped) {
				e.clipped = append(e.clipped, make([]float32, len(row)))
			}
			row = e.clipped[copies]
			copies++
			simd.Scale(row, g.Values, optim.ClipFactor(e.norms[i], limit))
		}
		e.rows = append(e.rows, row)
	}
	return e.rows
}

// findCentre returns what the default rule makes of rows, or nil if they need not have an honest majority.
// It follows the aggregation, whose result it reuses if it can.
func (e *Engine) findCentre(rows [][]float32) []float64 {
	f := e.plan.Round.Tolerate
	switch {
	case f == 0 || len(rows) <= 2*f:
		return nil
	case e.centring == nil:
		return e.applied
	case e.centring.Aggregate(e.centre, rows, nil, e.progress.Round) != nil:
		return nil
	}
	return e.centre
}

// noteStep counts a step that was taken, or reports why it was not.
func (e *Engine) noteStep(failure error) {
	p := &e.progress
	if failure != nil {
		if p.Recovering == 0 {
			e.raise(alert.Alert{Event: alert.StepRejected, Message: "a step was discarded: " + failure.Error(), Reason: failure.Error(), Action: e.rejectionAction(failure)})
		}
		p.Recovering = stepsToRecover
		return
	}
	p.Steps++
	if p.Recovering > 0 {
		if p.Recovering--; p.Recovering == 0 {
			e.raise(alert.Alert{Event: alert.StepAccepted, Message: fmt.Sprintf("the last %d steps were all applied", stepsToRecover), Action: "Nothing to do."})
		}
	}
}

func (e *Engine) rejectionAction(failure error) string {
	if errors.Is(failure, errOverflow) {
		return "The model is as it was. Look for a client with absurd gradients in " + e.command("status") +
			"; if there is none, lower optimizer.step. A robust aggregator or max_gradient prevents this."
	}
	return fmt.Sprintf("The model is as it was. Check with %s that the reference %s is answering, and check its data.", e.command("status"), e.plan.Round.Reference)
}

// medianLoss is the middle of the losses that clients reported, or NaN if none did.
func (e *Engine) medianLoss(gradients []Gradient) float64 {
	e.losses = e.losses[:0]
	for _, g := range gradients {
		if hasLoss(g) {
			e.losses = append(e.losses, float64(g.Loss))
		}
	}
	if len(e.losses) == 0 {
		return math.NaN()
	}
	return evidence.Median(e.losses)
}
