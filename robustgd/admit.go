package robustgd

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"gonum.org/v1/gonum/floats"

	"github.com/robustgd/robustgd/internal/optim"
	"github.com/robustgd/robustgd/internal/simd"
	"github.com/robustgd/robustgd/robustgd/internal/history"
)

// batch is a round that has been admitted.
type batch struct {
	gradients []Gradient       // sorted by client, without the reference
	reference Gradient         // zero if there is none
	rows      [][]float32      // the values of gradients, clipped to max_gradient
	clips     []float64        // the factors that did that
	clipped   bool             // one of them is below 1
	weights   []float64        // of gradients, with a sum of one
	examples  uint32           // that the gradients claim together, where claims count
	samples   []history.Sample // of gradients, as the ledger has screened them
}

// admit checks a round and prepares it for the rule. It changes nothing that is remembered.
func (p *pipeline) admit(given []Gradient) (b batch, err error) {
	rules := &p.plan.Round
	if p.Paused() {
		return b, ErrPaused
	}
	all := p.admitted[:0]
	for _, g := range given {
		all = append(all, rules.Explicit(g, p.progress.Round))
	}
	p.admitted = all
	slices.SortFunc(all, func(a, b Gradient) int { return strings.Compare(a.Client, b.Client) })
	for i, g := range all {
		if i > 0 && g.Client == all[i-1].Client {
			return b, fmt.Errorf("client %q has two gradients in one round", g.Client)
		}
		if len(g.Values) != rules.Size {
			return b, fmt.Errorf("the gradient of client %q has %d values, but the model has %d", g.Client, len(g.Values), rules.Size)
		}
	}
	gradients := all
	if i := slices.IndexFunc(all, func(g Gradient) bool { return g.Client == rules.Reference }); i >= 0 && rules.Reference != "" {
		b.reference = all[i]
		gradients = moveOut(all, i)
	}
	// A client can be quarantined for its invalid gradients after the round has taken a valid one.
	for i := len(gradients) - 1; i >= 0 && len(gradients) > rules.MinClients; i-- {
		if p.ledger.IsQuarantined(gradients[i].Client) {
			gradients = moveOut(gradients, i)
		}
	}
	if n := len(gradients); n < rules.Fewest() || n > rules.Clients {
		return b, fmt.Errorf("a round takes from %d to %d gradients, not %d", rules.Fewest(), rules.Clients, n)
	}
	b.gradients, b.weights = gradients, p.seen.weights[:len(gradients)]
	if err := cmp.Or(p.checkLosses(gradients), p.measure(&b), checkFinite(all[len(gradients):])); err != nil {
		return b, err
	}
	b.examples = p.plan.weighting.weigh(b.weights, p.seen.scratch, gradients, rules.Tolerate)
	for i := range b.gradients {
		capCodecError(&b.gradients[i], p.norms[i])
	}
	if b.reference.CodecError != 0 {
		capCodecError(&b.reference, simd.Norm(b.reference.Values))
	}
	return b, nil
}

// screen shows an admitted round to the history and the ledger. The caller must go on to record it.
func (p *pipeline) screen(b *batch) {
	b.samples = p.history.Observe(p.progress.Round, b.gradients, p.norms, p.params)
	p.ledger.Screen(b.samples)
}

// measure notes each gradient's norm, which also shows whether it is finite, and sets the batch's rows.
// Unless they may need clipping first, auto finds the norms in the same pass as its distances.
func (p *pipeline) measure(b *batch) error {
	onePass := p.auto != nil && p.plan.MaxGradient == 0
	p.norms = p.norms[:len(b.gradients)]
	if !onePass {
		p.inHand = b.gradients
		p.measuring.start(b.gradients)
		p.measureEveryOther(0)
		p.measuring.wait()
	}
	if p.clip(b); p.auto != nil {
		if norms := p.auto.Measure(b.rows); onePass {
			copy(p.norms, norms)
		}
	}
	if !(floats.Sum(p.norms) <= math.MaxFloat64) {
		return checkFinite(b.gradients)
	}
	return nil
}

func checkFinite(gradients []Gradient) error {
	for _, g := range gradients {
		if at := simd.FirstNonFinite(g.Values); at >= 0 {
			return fmt.Errorf("value %d in the gradient of client %q is not finite", at, g.Client)
		}
	}
	return nil
}

func (p *pipeline) measureEveryOther(first int) {
	for i := first; i < len(p.inHand); i += 2 {
		p.norms[i] = simd.Norm(p.inHand[i].Values)
	}
}

// moveOut returns gradients without the i-th, which it moves to the end so that the caller's slice loses nothing.
func moveOut(gradients []Gradient, i int) []Gradient {
	g, last := gradients[i], len(gradients)-1
	copy(gradients[i:], gradients[i+1:])
	gradients[last] = g
	return gradients[:last]
}

// clip sets the batch's rows to its values, none longer than max_gradient. The ledger needs the originals, so it clips copies.
func (p *pipeline) clip(b *batch) {
	b.rows, b.clips = p.rows[:len(b.gradients)], p.seen.clips[:len(b.gradients)]
	copies := 0
	for i, g := range b.gradients {
		b.rows[i], b.clips[i] = g.Values, 1
		if limit := p.plan.MaxGradient; limit > 0 && p.norms[i] > limit {
			if copies == len(p.clipped) {
				p.clipped = append(p.clipped, make([]float32, len(g.Values)))
			}
			b.rows[i], b.clips[i], b.clipped = p.clipped[copies], optim.ClipFactor(p.norms[i], limit), true
			copies++
			simd.Scale(b.rows[i], g.Values, b.clips[i])
		}
	}
}
