package robustgd

import (
	"github.com/robustgd/robustgd/robustgd/alert"
	"github.com/robustgd/robustgd/robustgd/internal/ledger"
)

// NoteInvalid notes that client has sent the given number of invalid gradients since the last call,
// the last one for cause. Repeated ones make it a suspect.
func (p *pipeline) NoteInvalid(client string, times int, cause string) {
	if times > 0 {
		p.ledger.NoteInvalid(client, times, cause)
		p.raise()
	}
}

// Paused reports whether an operator or the budget has stopped training.
func (p *pipeline) Paused() bool { return p.progress.Paused }

// Pause stops training until it is resumed. It returns false if training was paused already.
func (p *pipeline) Pause() bool {
	if p.Paused() {
		return false
	}
	p.pause("an operator asked for it", "Resume when you are ready.")
	return true
}

func (p *pipeline) pauseIfOverspent() {
	if p.ledger.MustPause() {
		p.pause("corruption has exceeded the budget", "Deal with the clients that were charged, and then resume.", alert.Inspect)
	}
}

func (p *pipeline) pause(reason, advice string, first ...alert.Remedy) {
	p.progress.Paused = true
	p.raise(alert.Alert{Event: alert.TrainingPaused, Message: "training is paused: " + reason, Reason: reason, Action: advice, Remedies: append(first, alert.Resume)})
}

// Resume goes on after a pause, and returns false if there was none. To pause training again,
// new charges must exceed the budget by themselves.
func (p *pipeline) Resume() bool {
	if !p.Paused() {
		return false
	}
	p.progress.Paused = false
	p.ledger.Resume()
	p.raise(alert.Alert{Event: alert.TrainingResumed, Message: "training has resumed", Action: "Nothing to do."})
	return true
}

// ResetBudget forgets every charge and the exposure. Suspects, quarantines and a pause stay.
func (p *pipeline) ResetBudget() {
	p.ledger.Reset()
	p.progress.Exposure = Exposure{}
	p.raise()
}

// Release lifts a client's quarantine and suspicion, and returns false if it was under neither.
// From here on, only new evidence counts against it.
func (p *pipeline) Release(client string) bool {
	released := p.ledger.Release(client)
	p.raiseReleases()
	return released
}

// Forget drops all that is known of a client that has been removed for good, so that the next to use its name inherits
// no suspicion, weight or charge. It returns false if nothing was known.
func (p *pipeline) Forget(client string) bool {
	known := p.ledger.Forget(client)
	p.raiseReleases()
	return known
}

// raiseReleases queues the alerts of a release, together with those of the releases just before it.
func (p *pipeline) raiseReleases() {
	for _, a := range p.ledger.TakeAlerts() {
		a.Round = p.progress.Round
		p.alerts = ledger.Gather(p.alerts, a)
	}
}

// reopen opens a new round without a step, in which every earlier gradient is stale.
func (p *pipeline) reopen() {
	p.progress.Round++
	p.progress.Oldest = p.progress.Round
}
