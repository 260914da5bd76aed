package daemon

import "github.com/robustgd/robustgd/daemon/internal/access"

// Stopped enrols users in the state folder of a config on which no daemon runs.
type Stopped = access.Stopped
