// Package classify holds what the demo and the simulations train: labelled examples, ways to deal them out
// to a fleet, and a softmax classifier.
//
// A share or a batch is a list of indices into one [Dataset], so a fleet holds its examples once.
package classify

import "math/rand/v2"

// Dataset is a list of labelled examples.
type Dataset struct {
	Features, Classes int
	Values            []float32 // Features values an example, one example after the other
	Labels            []int     // from 0 to Classes-1
}

// Len returns the number of examples.
func (d Dataset) Len() int { return len(d.Labels) }

// Example returns the features of example i, without copying them.
func (d Dataset) Example(i int) []float32 { return d.Values[i*d.Features : (i+1)*d.Features] }

// All returns the index of every example.
func (d Dataset) All() []int {
	all := make([]int, d.Len())
	for i := range all {
		all[i] = i
	}
	return all
}

// Sample fills batch with indices drawn from share, with replacement.
func Sample(batch, share []int, rng *rand.Rand) {
	for i := range batch {
		batch[i] = share[rng.IntN(len(share))]
	}
}
