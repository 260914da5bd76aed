package robustgd

import (
	"github.com/robustgd/robustgd/robustgd/alert"
	"github.com/robustgd/robustgd/robustgd/internal/ledger"
)

// NoteInvalid tells the engine that client has sent the given number of invalid gradients since the last call,
// the last one for cause. Repeated ones make it a suspect.
func (e *Engine) NoteInvalid(client string, times int, cause string) {
	if times > 0 {
		e.ledger.NoteInvalid(client, times, cause)
		e.raise()
	}
}

// Pause stops training until [Engine.Resume]. It returns false if training was paused already.
func (e *Engine) Pause() bool {
	if e.Paused() {
		return false
	}
	e.pause("an operator asked for it", "When you are ready, run ")
	return true
}

func (e *Engine) pause(reason, advice string) {
	e.progress.Paused = true
	e.raise(alert.Alert{Event: alert.TrainingPaused, Message: "training is paused: " + reason, Reason: reason, Action: advice + e.command("resume") + "."})
}

// Resume goes on after a pause, and returns false if there was none. To pause training again,
// new charges must exceed the budget by themselves.
func (e *Engine) Resume() bool {
	if !e.Paused() {
		return false
	}
	e.progress.Paused = false
	e.ledger.Resume()
	e.raise(alert.Alert{Event: alert.TrainingResumed, Message: "training has resumed", Action: "Nothing to do."})
	return true
}

// ResetBudget forgets every charge and the exposure, and starts the error bounds that rested on them again.
// Suspects, quarantines and a pause stay.
func (e *Engine) ResetBudget() {
	e.ledger.Reset()
	e.progress.Exposure = Exposure{}
	e.prover.reset()
	e.raise()
}

// Release lifts a client's quarantine and suspicion, and returns false if it was under neither.
// From here on, only new evidence counts against it.
func (e *Engine) Release(client string) bool {
	released := e.ledger.Release(client)
	e.raise()
	return released
}

// reopen opens a new round without a step, in which every earlier gradient is stale.
func (e *Engine) reopen() {
	e.progress.Round++
	e.progress.Oldest = e.progress.Round
}

func (e *Engine) command(action string) string { return ledger.Command(action, e.plan.Round.Model) }
