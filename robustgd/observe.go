package robustgd

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/robustgd/robustgd/robustgd/aggregate"
	"github.com/robustgd/robustgd/robustgd/internal/history"
	"github.com/robustgd/robustgd/robustgd/internal/ledger"
)

// observation is room for what is worked out of each gradient of a round.
type observation struct {
	ages         []uint64
	codecErrors  []float64
	standings    []aggregate.Standing
	coefficients []float64 // in the centre, which is auto's result, of the gradients as they were sent

	weights, clips, distances, shares, scratch []float64

	applied history.Floats
}

func newObservation(plan Plan) observation {
	n := plan.Round.Clients
	byClient := func() []float64 { return make([]float64, n) }
	return observation{
		ages: make([]uint64, n), standings: make([]aggregate.Standing, n), coefficients: byClient(), codecErrors: byClient(),
		weights: byClient(), clips: byClient(), distances: byClient(), shares: byClient(), scratch: byClient(),
		applied: make(history.Floats, plan.historySettings(0).Width()),
	}
}

// findCentre has auto choose the round's centre by what the history and the evidence say of each client.
func (p *pipeline) findCentre(b batch) {
	o, n := &p.seen, len(b.gradients)
	for i, s := range b.samples {
		o.standings[i] = aggregate.Standing{
			Weight: b.weights[i], Distrust: 1 - s.Trust, Stature: s.Stature, Benefit: s.Benefit, Suspect: s.Suspect, Excluded: s.Excluded,
		}
	}
	o.coefficients = floats.MulTo(o.coefficients[:n], p.auto.Choose(o.standings[:n]), b.clips)
}

// unequalWeights returns the batch's weights, or nil if the settings make them equal.
func (p *pipeline) unequalWeights(b batch) []float64 {
	if p.plan.weighting.equal() {
		return nil
	}
	return b.weights
}

// describe returns the round as the ledger takes it. failure is why its step was discarded, or nil.
func (p *pipeline) describe(b batch, failure error) ledger.Round {
	o, n := &p.seen, len(b.gradients)
	r := ledger.Round{Number: p.progress.Round, Steps: p.progress.Steps, Gradients: b.gradients, Reference: b.reference.Values, Params: p.params}
	r.Samples, r.Ages, r.Weights = b.samples, o.ages[:n], p.unequalWeights(b)
	r.CodecErrors, r.ReferenceError = o.codecErrors[:n], b.reference.CodecError
	for i, g := range b.gradients {
		r.Ages[i], r.CodecErrors[i] = r.Number-min(g.Round, r.Number), g.CodecError
	}
	if p.auto != nil && n > 2*p.plan.Round.Tolerate { // otherwise they need not have an honest majority
		r.Distances, r.Centre, r.WholeCentre = o.distances[:n], p.history.Blend(o.coefficients), p.applied
		if b.clipped {
			p.gauge.pass(r.Distances, o.coefficients, b.gradients, p.applied)
		} else {
			p.auto.Distances(r.Distances, o.coefficients)
		}
		if p.centre != nil {
			p.auto.Blend(p.centre)
			r.WholeCentre = p.centre
		}
	}
	if failure == nil {
		if r.Applied = r.Centre; r.Centre == nil || p.centring != nil {
			r.Applied = o.applied
			p.history.SketchWide(r.Applied, p.applied)
		}
	}
	return r
}

// memoryClips returns the factors that keep gross gradients from swamping their clients' running means. A tighter clip would make
// an honest client with long gradients seem to follow the others' lengths, and not the parameters.
func (p *pipeline) memoryClips(b batch) []float64 {
	const gross = 20 // times the longest gradient that is sure to be honest
	n := len(b.gradients)
	clips := p.seen.scratch[:copy(p.seen.scratch, p.norms[:n])]
	slices.Sort(clips)
	level := gross * clips[max(0, n-1-p.plan.Round.Tolerate)]
	for i, norm := range p.norms[:n] {
		clips[i] = min(1, level/max(norm, math.SmallestNonzeroFloat64))
	}
	return clips
}
