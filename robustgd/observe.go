package robustgd

import (
	"math"
	"slices"

	"github.com/robustgd/robustgd/internal/simd"
	"github.com/robustgd/robustgd/robustgd/internal/history"
	"github.com/robustgd/robustgd/robustgd/internal/ledger"
)

// observation is room for what the ledger and the history are told of a round.
type observation struct {
	ages             []uint64
	distances, clips []float64
	narrow           []float32
	centre, applied  history.Floats
}

func newObservation(plan Plan) observation {
	n, width := plan.Round.Clients, plan.historySettings(0).Width()
	return observation{
		ages: make([]uint64, n), distances: make([]float64, n), clips: make([]float64, n),
		narrow: make([]float32, plan.Round.Size), centre: make(history.Floats, width), applied: make(history.Floats, width),
	}
}

// describe returns the round as the ledger takes it. centre is nil if it has none, and failure is why its step was discarded.
func (p *pipeline) describe(b batch, centre []float64, failure error) ledger.Round {
	o, n := &p.seen, len(b.gradients)
	r := ledger.Round{
		Number: p.progress.Round, Steps: p.progress.Steps,
		Gradients: b.gradients, Reference: b.reference.Values, Params: p.params, WholeCentre: centre,
	}
	r.Samples, r.Ages = b.samples, o.ages[:n]
	for i, g := range b.gradients {
		r.Ages[i] = r.Number - min(g.Round, r.Number)
	}
	if centre != nil {
		r.Distances, r.Centre = o.distances[:n], o.centre
		simd.Narrow(o.narrow, centre)
		p.history.Sketch(r.Centre, o.narrow)
		for i, g := range b.gradients {
			r.Distances[i] = simd.Distance(g.Values, o.narrow)
		}
	}
	if failure == nil {
		if r.Applied = r.Centre; centre == nil || p.centring != nil {
			r.Applied = o.applied
			simd.Narrow(o.narrow, p.applied)
			p.history.Sketch(r.Applied, o.narrow)
		}
	}
	return r
}

// clips returns the factors that keep gross gradients from swamping their clients' running means. A tighter clip would make
// an honest client with long gradients seem to follow the others' lengths, and not the parameters.
func (p *pipeline) clips(b batch) []float64 {
	const gross = 20 // times the longest gradient that is sure to be honest
	n := len(b.gradients)
	clips := p.seen.clips[:copy(p.seen.clips, p.norms[:n])]
	slices.Sort(clips)
	level := gross * clips[max(0, n-1-p.plan.Round.Tolerate)]
	for i, norm := range p.norms[:n] {
		clips[i] = min(1, level/max(norm, math.SmallestNonzeroFloat64))
	}
	return clips
}
