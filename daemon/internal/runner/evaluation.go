package runner

import (
	"errors"
	"time"

	"github.com/robustgd/robustgd/daemon/internal/model"
	"github.com/robustgd/robustgd/internal/experiment"
	"github.com/robustgd/robustgd/internal/store"
	"github.com/robustgd/robustgd/refusal"
	"github.com/robustgd/robustgd/transport"
)

// Report takes an evaluator's figures between two steps, and acknowledges them once they are stored.
func (r *Runner) Report(msg model.Message) {
	var reply model.Reply
	err := r.onLoop(func() (err error) {
		reply, err = r.record(msg)
		return err
	})
	if err != nil {
		reply = model.Reply{To: msg.From, Answer: transport.Refuse(r.Round(), refusal.New(refusal.Busy, "%v; try again", err))}
	}
	r.send(reply)
}

func (r *Runner) record(msg model.Message) (model.Reply, error) {
	var v model.Verdict
	r.update(func(now time.Duration) { v = r.model.Judge(now, msg) })
	if v.Model != nil {
		defer v.Model.Release()
	}
	if !v.Reply.Answer.OK {
		return v.Reply, nil
	}
	improved := v.Score != nil && v.Model != nil
	if improved {
		if err := experiment.KeepBest(r.saver.store, r.model.Experiment().ID(), *v.Score, r.model.Layout(), v.Model.Values); err != nil {
			return v.Reply, err
		}
	}
	r.settled(func(now time.Duration) { r.model.Record(now, msg.Report, v) })
	r.addFigures(msg.Report, improved)
	r.save()
	return v.Reply, r.model.Failure()
}

// loadExperiment reads what a snapshot's attachments add to it. Training does not depend on them, so it goes on past damage.
func (r *Runner) loadExperiment(s *store.Snapshot) error {
	best, bestErr := experiment.BestScore(r.saver.store, s.Experiment.ID())
	history, err := experiment.LoadHistory(r.saver.store, s)
	r.history = history
	if e := &s.Experiment.Evaluation; best == nil || e.Best == nil || *best != *e.Best { // as after a crash between the two writes
		e.Best, e.Unimproved = best, 0
	}
	err = errors.Join(bestErr, err)
	if errors.Is(err, store.ErrUnreachable) || errors.Is(err, store.ErrNewerFormat) {
		return err
	}
	r.noteHistoryFailure(err)
	return nil
}
