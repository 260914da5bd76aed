package robustgd

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/robustgd/robustgd/internal/optim"
	"github.com/robustgd/robustgd/internal/simd"
	"github.com/robustgd/robustgd/robustgd/internal/history"
)

// batch is a round that has been admitted.
type batch struct {
	gradients []Gradient       // sorted by client, without the reference
	reference Gradient         // zero if there is none
	rows      [][]float32      // the values of gradients, clipped to max_gradient
	samples   []history.Sample // of gradients, as the ledger has screened them
}

// admit checks a round and prepares it for the rule. After an error nothing has changed.
func (p *pipeline) admit(all []Gradient) (b batch, err error) {
	rules := &p.plan.Round
	if p.Paused() {
		return b, ErrPaused
	}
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
	if n := len(gradients); n < rules.MinClients || n > rules.Clients {
		return b, fmt.Errorf("a round takes from %d to %d gradients, not %d", rules.MinClients, rules.Clients, n)
	}
	if err := cmp.Or(p.checkLosses(gradients), p.measure(all)); err != nil {
		return b, err
	}
	b.gradients, b.rows = gradients, p.clip(gradients)
	b.samples = p.history.Observe(p.progress.Round, gradients, p.norms, p.params)
	p.ledger.Screen(b.samples)
	return b, nil
}

// measure notes each gradient's norm, which also shows whether it is finite.
func (p *pipeline) measure(gradients []Gradient) error {
	p.inHand, p.norms = gradients, slices.Grow(p.norms[:0], len(gradients))[:len(gradients)]
	p.measuring.start(gradients)
	p.measureEveryOther(0)
	p.measuring.wait()
	for i, g := range gradients {
		if !(p.norms[i] <= math.MaxFloat64) {
			return fmt.Errorf("value %d in the gradient of client %q is not finite", simd.FirstNonFinite(g.Values), g.Client)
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

// clip returns the gradients' values, none longer than max_gradient. The ledger needs the originals, so it clips copies.
func (p *pipeline) clip(gradients []Gradient) [][]float32 {
	p.rows = p.rows[:0]
	copies := 0
	for i, g := range gradients {
		row := g.Values
		if limit := p.plan.MaxGradient; limit > 0 && p.norms[i] > limit {
			if copies == len(p.clipped) {
				p.clipped = append(p.clipped, make([]float32, len(row)))
			}
			row = p.clipped[copies]
			copies++
			simd.Scale(row, g.Values, optim.ClipFactor(p.norms[i], limit))
		}
		p.rows = append(p.rows, row)
	}
	return p.rows
}
