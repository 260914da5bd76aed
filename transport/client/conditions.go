package client

// Condition is something that the client waits out.
type Condition uint8

// The conditions that [Options.Observe] hears of.
const (
	Unreachable Condition = iota // the broker or the daemon does not answer
	Paused
	Quarantined
)

func (l *link) observe(condition Condition, cause error) {
	if l.observer != nil {
		l.observer(condition, cause)
	}
}
