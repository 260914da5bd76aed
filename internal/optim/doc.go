// Package optim holds the update rules, each a [Method].
//
// Resolve [Settings] into a [Plan], make an [Optimizer] from it, and then repeat: take a gradient at
// [Optimizer.Query] and pass it to [Optimizer.Step]. The result is [Optimizer.Model], which differs
// from the query point under momentum or averaging.
//
// To add an optimizer, implement [Method] in a new file and add a line to the table in method.go.
//
// Throughout, L is the smoothness of the objective (no second derivative is larger), μ is its strong
// convexity (none is smaller) and κ is L/μ. Adv-GD needs only the Polyak-Łojasiewicz inequality
// ‖∇f‖² ≥ 2μ(f − f*), which some objectives meet without being convex.
package optim
