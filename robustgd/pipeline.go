package robustgd

import (
	"errors"
	"fmt"
	"math"

	"gonum.org/v1/gonum/floats"

	"github.com/robustgd/robustgd/internal/round"
	"github.com/robustgd/robustgd/robustgd/aggregate"
	"github.com/robustgd/robustgd/robustgd/alert"
	"github.com/robustgd/robustgd/robustgd/internal/history"
	"github.com/robustgd/robustgd/robustgd/internal/ledger"
	"github.com/robustgd/robustgd/robustgd/internal/rank"
)

// stepsToRecover keeps a client that spoils every other step from raising an alert each time.
const stepsToRecover = 5

var errOverflow = errors.New("it would take the model beyond what float32 can hold")

// pipeline is the way of a round's gradients through an [Engine] or a [Gateway]. Its owner calls admit and
// aggregate, uses the applied gradient, and then calls record.
type pipeline struct {
	plan     Plan
	progress Progress
	rule     *aggregate.Aggregator
	centring *aggregate.Aggregator // finds the robust centre where rule does not; otherwise nil
	auto     *aggregate.Auto       // that of centring, or else of rule; nil if the model has no centre
	history  *history.History
	ledger   *ledger.Ledger
	seen     observation
	admitted []Gradient // a copy of the round, so that the caller can use its slice again
	gauge    gauge
	alerts   []alert.Alert

	measuring *background
	inHand    []Gradient // what that reads
	reading   reading    // of the last step that was applied

	params       []float32
	packedParams []float64 // the same memory, as a state holds it
	gap          float64   // from params to the optimizer's point, if compression has left one
	applied      []float64
	centre       []float64 // nil unless the ledger reads it, and it is not the applied gradient
	norms        []float64 // of the round's gradients as they were sent
	rows         [][]float32
	clipped      [][]float32 // room for clipped copies, made when first needed
	losses       []float64
}

// startPipeline returns a pipeline at round 0.
func startPipeline(plan Plan, seed uint64) (*pipeline, error) {
	past := history.New(plan.historySettings(seed))
	return newPipeline(plan, Progress{Seed: seed, Loss: math.NaN(), GradientNorm: math.NaN()}, past, ledger.New(plan.ledgerModel(seed), past))
}

func newPipeline(plan Plan, progress Progress, past *history.History, book *ledger.Ledger) (p *pipeline, err error) {
	size, clients := plan.Round.Size, plan.Round.Clients
	p = &pipeline{
		plan: plan, progress: progress, history: past, ledger: book, seen: newObservation(plan), gauge: newGauge(size, clients),
		packedParams: make([]float64, (size+1)/2),
		applied:      make([]float64, size),
		rows:         make([][]float32, 0, clients),
		norms:        make([]float64, 0, clients+1),
		losses:       make([]float64, 0, clients),
	}
	p.params = unpack(p.packedParams, size)
	p.measuring = newBackground(func() { p.measureEveryOther(1) })
	if p.rule, err = aggregate.New(plan.Aggregate); err != nil {
		return nil, err
	}
	p.auto = p.rule.Auto()
	if rule, needed := plan.centreRule(); needed {
		if p.centring, err = aggregate.New(rule); err != nil {
			return nil, err
		}
		if p.auto = p.centring.Auto(); plan.Budget.Q != 2 {
			p.centre = make([]float64, size)
		}
	}
	return p, nil
}

// Plan returns the resolved settings.
func (p *pipeline) Plan() Plan { return p.plan }

// Round is the number of the open round. The first is 0.
func (p *pipeline) Round() uint64 { return p.progress.Round }

// Params is the point at which to take this round's gradients. It is valid until the next step.
func (p *pipeline) Params() []float32 { return p.params }

// Verdicts returns the clients that have a charge, or are suspect or quarantined.
func (p *pipeline) Verdicts() map[string]Verdict { return p.ledger.Verdicts() }

// Quarantined lists by name the clients whose gradients are to be refused.
func (p *pipeline) Quarantined() []string { return p.ledger.Quarantined() }

func (p *pipeline) gate(finished bool) round.Gate {
	return round.Gate{Paused: p.Paused(), Finished: finished, Quarantined: p.Quarantined(), Oldest: p.progress.Oldest}
}

// TakeAlerts returns the alerts raised since the last call.
func (p *pipeline) TakeAlerts() []alert.Alert {
	p.raise()
	alerts := p.alerts
	p.alerts = nil
	return alerts
}

// raise queues the ledger's alerts and then the given ones, as of the open round.
func (p *pipeline) raise(alerts ...alert.Alert) {
	for _, a := range append(p.ledger.TakeAlerts(), alerts...) {
		a.Round = p.progress.Round
		p.alerts = append(p.alerts, a)
	}
}

// aggregate sets the applied gradient by the rule.
func (p *pipeline) aggregate(b batch) error {
	if p.auto != nil {
		if p.findCentre(b); p.centring == nil {
			p.reading.applied = p.auto.Blend(p.applied)
			return nil
		}
	}
	return p.applyRule(b.rows, b.weights, b.reference.Values)
}

// applyRule is aggregate for a rule that has no memory of the clients.
func (p *pipeline) applyRule(rows [][]float32, weights []float64, reference []float32) error {
	p.rule.Weigh(weights)
	err := p.rule.Aggregate(p.applied, rows, reference, p.progress.Round)
	if !p.rule.Converged() {
		p.progress.Unconverged++
	}
	p.reading.applied = math.Sqrt(floats.Dot(p.applied, p.applied))
	return err
}

// record charges a round to the ledger and the exposure. failure is why its applied gradient was not used, or nil.
func (p *pipeline) record(b batch, failure error) {
	p.noteStep(failure)
	p.progress.Loss = p.medianLoss(b.gradients)
	seen := p.describe(b, failure)
	p.ledger.Record(seen)
	if failure == nil {
		p.reading = p.read(b, seen.Distances)
		p.progress.GradientNorm = p.reading.applied
		p.progress.Exposure.add(p.reading, p.plan.Budget.P)
	}
	p.noteShares(b, seen.Applied, failure)
	p.history.Remember(p.memoryClips(b))
	p.raise()
}

// noteStep counts a step that was taken, or reports why it was not.
func (p *pipeline) noteStep(failure error) {
	progress := &p.progress
	if failure != nil {
		if progress.Recovering == 0 {
			p.raise(alert.Alert{
				Event: alert.StepRejected, Message: "a step was discarded: " + failure.Error(), Reason: failure.Error(),
				Action: p.rejectionAction(failure), Remedies: []alert.Remedy{alert.Inspect},
			})
		}
		progress.Recovering = stepsToRecover
		return
	}
	progress.Steps++
	if progress.Recovering > 0 {
		if progress.Recovering--; progress.Recovering == 0 {
			p.raise(alert.Alert{Event: alert.StepAccepted, Message: fmt.Sprintf("the last %d steps were all applied", stepsToRecover), Action: "Nothing to do."})
		}
	}
}

func (p *pipeline) rejectionAction(failure error) string {
	if errors.Is(failure, errOverflow) {
		return "The model is as it was. Look for a client with absurd gradients; if there is none, lower optimizer.step. " +
			"A robust aggregator or max_gradient prevents this."
	}
	return fmt.Sprintf("The model is as it was. Check that the reference %s is answering, and check its data.", p.plan.Round.Reference)
}

// medianLoss is the middle of the losses that clients reported, or NaN if none did.
func (p *pipeline) medianLoss(gradients []Gradient) float64 {
	p.losses = p.losses[:0]
	for _, g := range gradients {
		if hasLoss(g) {
			p.losses = append(p.losses, float64(g.Loss))
		}
	}
	if len(p.losses) == 0 {
		return math.NaN()
	}
	return rank.Median(p.losses)
}
