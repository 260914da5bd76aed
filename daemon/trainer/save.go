package trainer

import (
	"errors"
	"fmt"
	"time"

	"github.com/robustgd/robustgd/internal/store"
	"github.com/robustgd/robustgd/robustgd/alert"
	"github.com/robustgd/robustgd/robustgd/round"
)

const (
	// recentClients bounds the clients whose counts each save carries. A clean stop saves those of all.
	recentClients = 256

	firstRetry   = 250 * time.Millisecond
	longestRetry = 5 * time.Second
)

// saver is the loop's knowledge of the disk.
type saver struct {
	wear     store.Wear
	always   bool
	isNew    bool
	mustSync bool // something rarer than a step has changed, and is not saved yet

	retryIn, retryAt time.Duration // zero unless the latest save failed
}

// saveDue returns when the state must next be written.
func (t *Trainer) saveDue() time.Duration {
	if t.stepped || t.saver.mustSync || t.saver.retryIn > 0 || len(t.outbox.raised) > 0 {
		return t.saver.retryAt
	}
	if at, unsynced := t.saver.wear.SyncDue(); unsynced {
		return at
	}
	return round.Never
}

func (t *Trainer) snapshot(clients int) *store.Snapshot {
	s := &store.Snapshot{Round: t.engine.Round(), Layout: t.layout, Certificate: t.outbox.certificate}
	s.Engine, s.Vectors = t.engine.State()
	t.mu.Lock()
	defer t.mu.Unlock()
	s.Rounds = t.collector.State(s.Round, clients)
	// An alert goes into the same unit as the change that it reports.
	t.outbox.raise(t.collector.TakeAlerts())
	return s
}

// save writes the state together with the alerts raised so far, which only then get their ids for good.
func (t *Trainer) save(clients int) error {
	t.checkpointEpisode()
	snapshot := t.snapshot(clients)
	alerts := t.outbox.raised
	if t.outbox.writeFailed {
		alerts = append([]alert.Alert{{
			Event: alert.StateWriteRecovered, Round: snapshot.Round,
			Message: "the state can be written again, and training goes on", Action: "Nothing to do.",
		}}, alerts...)
	}
	numbered := t.outbox.number(alerts)
	snapshot.LastAlert, snapshot.Unsent = t.outbox.lastID+uint64(len(numbered)), append(t.outbox.unsent(), numbered...)

	must := t.saver.always || t.saver.mustSync || len(numbered) > 0 || t.engine.Finished()
	err := t.store.Save(snapshot, func(size int64) bool { return t.saver.wear.ShouldSync(t.now(), size, must) })
	if err != nil {
		t.saveFailed(err)
		return err
	}

	t.outbox.accept(numbered)
	t.outbox.raised, t.outbox.writeFailed, t.saver.mustSync = nil, false, false
	if t.saver.retryIn > 0 {
		t.saver.retryIn, t.saver.retryAt = 0, 0
		t.mu.Lock()
		t.failure = nil
		t.mu.Unlock()
	}
	return nil
}

func (t *Trainer) saveFailed(err error) {
	t.saver.retryIn = min(max(2*t.saver.retryIn, firstRetry), longestRetry)
	t.saver.retryAt = t.now() + t.saver.retryIn

	t.mu.Lock()
	t.failure = err
	// The step has no end in sight, so those who asked get the round that is still the published one.
	for _, m := range t.queue.takeQuestions() {
		t.processQueued(m)
	}
	published := t.published.round
	t.mu.Unlock()

	if t.outbox.writeFailed || errors.Is(err, store.ErrDeposed) { // the next alert id is then another daemon's to give
		return
	}
	// This is the one alert that cannot wait to be saved.
	t.outbox.writeFailed = true
	t.outbox.accept(t.outbox.number([]alert.Alert{{
		Event: alert.StateWriteFailed, Round: published, Reason: err.Error(),
		Message: fmt.Sprintf("the state cannot be written, so no new round is published: %v", err),
		Action: fmt.Sprintf("Free some space on the disk of %s, or make it writable. "+
			"The saved model is safe, and training goes on by itself.", t.store.Location()),
	}}))
}
