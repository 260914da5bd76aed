package bound

import "github.com/robustgd/robustgd/internal/bound"

// What the engine uses.
type (
	Course      = bound.Course
	Certificate = bound.Certificate
)
