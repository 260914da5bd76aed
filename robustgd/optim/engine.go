package optim

import "github.com/robustgd/robustgd/internal/optim"

// What the engine uses.
type (
	Plan      = optim.Plan
	Optimizer = optim.Optimizer
	State     = optim.State
	Motion    = optim.Motion
	Statistic = optim.Statistic
)

// ModelKey names the model among the vectors beside a [State].
const ModelKey = optim.ModelKey

// What the engine calls.
var (
	Restore    = optim.Restore
	ClipFactor = optim.ClipFactor
	Methods    = optim.Methods
)
