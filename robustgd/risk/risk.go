// Package risk measures the spread of the gap f(x) − f* under Gaussian gradient noise. Its main measure is the
// entropic value at risk (EV@R): a level that the gap exceeds with probability at most a given tail.
package risk

import "github.com/robustgd/robustgd/internal/risk"

// Quadratic gives a method's exact long-run figures on the quadratic whose Hessian has the eigenvalues in Spectrum.
type Quadratic = risk.Quadratic

// Noise gives long-run bounds that hold on every smooth, strongly convex function.
type Noise = risk.Noise
