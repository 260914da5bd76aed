package robustgd

import (
	"cmp"
	"fmt"
	"math"

	"github.com/robustgd/robustgd/internal/setting"
	"github.com/robustgd/robustgd/internal/simd"
	"github.com/robustgd/robustgd/robustgd/aggregate"
	"github.com/robustgd/robustgd/robustgd/alert"
	"github.com/robustgd/robustgd/robustgd/internal/guard"
	"github.com/robustgd/robustgd/robustgd/internal/ledger"
)

// The values of [Settings.OnDiverging].
const (
	recoverPolicy = "recover"
	pausePolicy   = "pause"
	alertPolicy   = "alert"
)

const (
	maxTries        = 3
	roundsToClear   = 20   // calm ones, after which the alert is cleared
	roundsToForgive = 1000 // calm ones, after which the tries start again
)

func (s Settings) resolveOnDiverging() (string, error) {
	switch policy := cmp.Or(s.OnDiverging, recoverPolicy); {
	case s.Gateway && s.OnDiverging != "":
		return "", setting.Errorf("on_diverging", "has no effect on a gateway, since the upstream takes the steps: remove it")
	case policy == recoverPolicy, policy == pausePolicy, policy == alertPolicy:
		return policy, nil
	}
	return "", setting.Errorf("on_diverging", "must be %q, %q or %q, not %q", recoverPolicy, pausePolicy, alertPolicy, s.OnDiverging)
}

func (p Plan) guardSettings() guard.Settings {
	// Under unequal weights, the many light clients can fare worse as the model rightly turns to the heavy ones.
	patient := p.Optimizer.TunesItself() || p.Optimizer.NeedsLoss() || !p.weighting.equal()
	return guard.Settings{
		Size: p.Round.Size, Clients: p.Round.Clients, Tolerate: p.Round.Tolerate,
		Patient: patient, Normalised: p.Optimizer.Normalises(), Blockwise: p.Compression == "4bit",
	}
}

// divergence is what an engine remembers of diverging, beside its guard.
type divergence struct {
	Alarm  bool      `cbor:"alarm"` // the alert holds
	Tries  int       `cbor:"tries"` // cuts of the step
	Calm   int       `cbor:"calm"`  // rounds running
	Before *accounts `cbor:"before,omitempty"`
}

// accounts are the charges and the exposure before the first round that the guard doubted.
type accounts struct {
	Ledger   ledger.State `cbor:"ledger"`
	Exposure Exposure     `cbor:"exposure"`
}

// Diverging reports whether the alert of that name held.
func (s State) Diverging() bool { return s.Divergence.Alarm || s.Ledger.Format1Growth.Alarm > 0 }

// NoteInvalid notes that client has sent the given number of invalid gradients since the last call, the last one for
// cause. Repeated ones make it a suspect, but not while training may be diverging, which makes honest gradients overflow.
func (e *Engine) NoteInvalid(client string, times int, cause string) {
	if e.guard.Calm() && !e.divergence.Alarm {
		e.pipeline.NoteInvalid(client, times, cause)
	}
}

// Active counts what each of the lasting alerts holds for now. It follows from the state, so it is right after [Restore] too.
func (e *Engine) Active() alert.Active {
	a := e.pipeline.Active()
	a.Set(alert.Diverging, e.divergence.Alarm)
	return a
}

// NoteOverflow notes that so many clients, each of which had a gradient in the last round, have answered the open one
// with values that are not finite. More than [Settings.Tolerate] of them are a sign of divergence. The engine then opens
// another round, to check or to undo it, and returns true.
func (e *Engine) NoteOverflow(clients int) (reopened bool) {
	if clients <= e.plan.Round.Tolerate || e.Paused() || e.Finished() || e.onlyAlerts() {
		return false
	}
	verdict, cut := e.guard.JudgeOverflow(e.progress.Steps)
	return verdict != guard.Step && !e.obey(verdict, cut)
}

// passesGuard shows the guard a round, and reports whether its step may be taken. If not, the next round is open.
func (e *Engine) passesGuard(b batch) bool {
	return e.obey(e.guard.Judge(guard.Round{
		Number: e.progress.Round, Steps: e.progress.Steps, Gradients: b.gradients, Norms: e.norms[:len(b.gradients)],
		Params: e.params, Query: e.optimizer.Query(), Last: e.progress.Steps+1 == e.plan.Rounds,
		NoTrial: e.onlyAlerts(),
	}))
}

// obey acts on the guard's verdict, and reports whether the round goes on to its step.
func (e *Engine) obey(verdict guard.Verdict, cut float64) bool {
	d := &e.divergence
	switch verdict {
	case guard.GoBack:
		e.goBack(cut)
		return false
	case guard.Report:
		e.reportDivergence()
	}
	if !e.guard.Calm() {
		d.Calm = 0
		if d.Before == nil {
			d.Before = &accounts{Ledger: e.ledger.Charges(), Exposure: e.progress.Exposure}
		}
	} else {
		e.noteCalm()
	}
	if verdict == guard.Ask {
		e.reopen()
		e.publish()
	}
	return verdict != guard.Ask
}

func (e *Engine) onlyAlerts() bool { return e.plan.OnDiverging == alertPolicy || e.liarsSteer() }

// liarsSteer reports whether clients are being charged under a rule that does not withstand them.
// They could then make training diverge at will, and so cut the step and pause it.
func (e *Engine) liarsSteer() bool {
	return e.plan.Aggregate.Rule == meanRule && e.plan.Round.Tolerate > 0 && e.ledger.InEpisode()
}

func (e *Engine) noteCalm() {
	d := &e.divergence
	d.Before, d.Calm = nil, min(d.Calm+1, roundsToForgive)
	if d.Alarm && d.Calm >= roundsToClear {
		d.Alarm = false
		e.raise(alert.Alert{
			Event: alert.DivergenceStopped, Message: fmt.Sprintf("training has been steady for %d rounds", d.Calm),
			Action: "Check that the loss is falling again.", Remedies: []alert.Remedy{alert.Inspect},
		})
	}
	if d.Calm == roundsToForgive {
		d.Tries = 0
	}
}

const smallerStep = `Set optimizer.step = "auto", or a far smaller step (and min_step, if it is set), and reload the daemon.`

func (e *Engine) reportDivergence() {
	if e.divergence.Alarm {
		return
	}
	e.divergence.Alarm = true
	action := "The step is probably too large. " + smallerStep
	if e.liarsSteer() {
		action = "Clients are being charged, and the mean does not withstand them. Deal with them, or choose a robust aggregator."
	}
	e.raise(alert.Alert{
		Event: alert.Diverging, Message: "training diverges: the loss or the gradients keep growing",
		Action: action + " Nothing has been undone, so roll back to a checkpoint from before.", Remedies: []alert.Remedy{alert.Pause, alert.Inspect},
	})
}

// goBack opens a new round on the good model. It divides the step by cut, or else pauses.
func (e *Engine) goBack(cut float64) {
	d, p := &e.divergence, &e.progress
	good, values := e.guard.Good()
	pauses := e.plan.OnDiverging == pausePolicy || d.Tries == maxTries
	outcome := fmt.Sprintf("the step is divided by %.3g (try %d of %d)", cut, d.Tries+1, maxTries)
	action := "Training goes on, but restart any client that stopped on non_finite. " +
		"If that step had long worked, check the clients' data, and that no more lie than tolerate allows for."
	reason := "it diverged"
	if d.Tries == maxTries {
		reason = fmt.Sprintf("it diverged again after %d cuts of the step", maxTries)
	}
	d.Tries++
	if pauses {
		cut, d.Tries, outcome = 1, 0, "training pauses"
		action = smallerStep + " If no step helps, check that clients send the gradient, and not its negative."
	}
	d.Alarm, d.Calm = true, 0
	e.raise(alert.Alert{
		Event: alert.Diverging, ToRound: new(good.Round), Action: action, Remedies: []alert.Remedy{alert.Inspect},
		Message: fmt.Sprintf("training diverged, so the model of round %d is back, and %s", good.Round, outcome),
	})

	place := e.optimizer.State(map[string][]float64{})
	place.Steps -= min(place.Steps, p.Steps-good.Steps)
	model := e.optimizer.Model()
	simd.Widen(model, values)
	e.restartFrom(model, place, 1/cut)
	e.rule.Restore(aggregate.State{}, nil)
	p.Steps, p.Loss, p.GradientNorm = good.Steps, math.NaN(), math.NaN()
	e.raise(alert.Alert{
		Event: alert.RolledBack, ToRound: new(good.Round), Action: "See the alert " + string(alert.Diverging) + " before this one.",
		Message: fmt.Sprintf("the daemon went back to the model of round %d, which is now that of round %d", good.Round, p.Round),
	})
	if before := d.Before; before != nil {
		p.Exposure = before.Exposure
		e.ledger.Rewind(before.Ledger.AtStep(good.Steps))
	}
	d.Before = nil
	if pauses {
		e.pause(reason, "The model is the last good one. "+smallerStep)
	}
}
