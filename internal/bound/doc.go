// Package bound keeps certificates: upper bounds on the gap f(x) − f* of a run whose gradients are corrupted.
//
// A [Certificate] is a handful of numbers, updated at a constant cost a step. It allows for three kinds
// of gradient error together: errors of known length, passed with each step; corruption of which only
// a budget is known, passed when a bound is read; and zero-mean noise.
//
// The Published form and [ClosedForm] are from Chang et al., "Gradient Descent: Robustness to
// Adversarial Corruption". The other forms are our own derivations, and nobody has refereed them.
// A smaller μ or a larger L than the truth keeps every bound valid; an error the other way voids them all.
package bound
