package runner

import "github.com/robustgd/robustgd/refusal"

// Directory leads an adapter from a model's name to its runner.
type Directory interface {
	Find(model string) (r *Runner, running bool)
	// Absent says why no runner here answers for a model. Unless ours is true, another daemon will answer on NATS.
	Absent(model string) (why *refusal.Error, ours bool)
}
