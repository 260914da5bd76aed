package model

import (
	"math"
	"slices"
)

// A model that makes its clients overflow gets no gradients, so its round would never close.

// checkOverflow lets the engine open another round, which clients see once it is saved.
func (t *Trainer) checkOverflow() {
	if !t.learner.Finished() && t.engine.NoteOverflow(t.collector.Overflowed()) {
		t.phase = Saving
	}
}

// checkOverflow makes the gateway overflow like its devices, once in a round, since only the upstream can go back.
func (g *Gateway) checkOverflow() {
	if g.collector.Overflowed() > g.Tolerate() && g.overflow == noOverflow {
		g.overflow = overflowDue
	}
}

// overflowState says whether the upstream knows that the open round has overflowed.
type overflowState int

const (
	noOverflow overflowState = iota
	overflowDue
	overflowTold
)

// tellOverflow returns the answer that says so.
func (g *Gateway) tellOverflow() []float32 {
	g.overflow = overflowTold
	return slices.Repeat([]float32{float32(math.NaN())}, g.config.Size)
}
