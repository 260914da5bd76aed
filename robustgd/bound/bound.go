// Package bound gives upper bounds on the gap f(x) − f* of a planned run whose gradients are corrupted.
// docs/bounds.md says what they suppose. A running engine reports its own bounds in its status.
package bound

import (
	"github.com/robustgd/robustgd/internal/bound"
	"github.com/robustgd/robustgd/internal/optim"
)

// Problem is what a bound supposes of the noise and of the budget.
type Problem = bound.Problem

// Follow returns the course of a plan on problem p, or an error that says why no proof covers the plan.
// The course's Ahead method gives a certificate, whose Gap and MaxBudget turn a budget into a bound and back.
func Follow(plan optim.Plan, p Problem) (bound.Course, error) { return bound.Follow(plan, p) }
