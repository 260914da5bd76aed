package robustgd

import (
	"errors"

	"github.com/robustgd/robustgd/internal/round"
	"github.com/robustgd/robustgd/robustgd/alert"
	"github.com/robustgd/robustgd/robustgd/internal/ledger"
)

// Gradient is one client's answer to a round.
type Gradient = round.Gradient

// Verdict is what the ledger holds against a client.
type Verdict = ledger.Verdict

// Errors of [Learner.Step].
var (
	ErrPaused   = errors.New("training is paused")
	ErrFinished = errors.New("training has finished")
)

// Learner is what an [Engine] and a [Gateway] have in common, so that one loop can run either.
type Learner interface {
	Plan() Plan
	Round() uint64
	Params() []float32
	Model() []float64
	Gate() round.Gate
	Paused() bool
	Finished() bool

	Step([]Gradient) error
	NoteInvalid(client string, times int, cause string)
	State() (State, map[string][]float64)
	TakeAlerts() []alert.Alert

	Pause() bool
	Resume() bool
	Release(client string) bool
	Forget(client string) bool
	ResetBudget()

	Status() Status
	Vitals() Vitals
	Active() alert.Active
	Verdicts() map[string]Verdict
	Shares() map[string]Share
	Episode() (round uint64, ok bool)
}
