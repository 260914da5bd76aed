package runner

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/robustgd/robustgd/daemon/internal/notify"
	"github.com/robustgd/robustgd/internal/admin"
	"github.com/robustgd/robustgd/internal/logs"
	"github.com/robustgd/robustgd/internal/round"
	"github.com/robustgd/robustgd/internal/store"
	"github.com/robustgd/robustgd/robustgd/alert"
)

const (
	// maxUnsent bounds the alerts kept for a broker or a disk that is away. The log has had all of them.
	maxUnsent    = 1000
	redeliveryIn = 2 * time.Second
)

// outbox takes an alert from being saved to the log, the history and the bus.
// It stays in every snapshot until all three have it, so a crash can repeat an alert but not lose it.
// A snapshot only counts those that the hook lacks, since the history has them.
type outbox struct {
	model string
	store store.Model
	log   *zap.Logger

	lastID      uint64
	writeFailed bool        // state_write_failed has not been cleared
	certificate alert.Event // the same for an alert about the certificate

	operator string // whose action is being saved
	hook     notify.Queue

	// The highest id that each destination has.
	logged, stored, sent uint64
	retryAt              time.Duration
	historyErr           error // of the latest attempt to append

	mu      sync.Mutex    // for readers of pending other than the loop
	pending []store.Alert // saved, but not yet everywhere
}

func (o *outbox) restore(snapshot *store.Snapshot) error {
	history, err := o.store.Alerts()
	o.lastID, o.pending, o.certificate = snapshot.LastAlert, snapshot.Unsent, snapshot.Certificate
	for _, a := range history {
		// The history is ahead of a snapshot that could not be written, or that was fallen back on.
		o.lastID, o.stored = max(o.lastID, a.ID), a.ID
		if a.Event == alert.StateWriteFailed || a.Event == alert.StateWriteRecovered {
			o.writeFailed = a.Event == alert.StateWriteFailed
		}
	}
	if slices.ContainsFunc(o.pending, func(a store.Alert) bool { return a.Event == alert.StateWriteRecovered && a.ID > o.stored }) {
		o.writeFailed = false
	}
	kept := slices.Concat(history, after(o.pending, o.stored))
	known := len(kept) - len(after(kept, snapshot.LastAlert)) // by count, since a restore leaves a gap in the ids
	o.hook.Add(kept[max(0, known-snapshot.Unnotified):])
	return err
}

// enclose puts the outbox into a snapshot, with new alerts. It returns those with their ids, which stay free until saved.
func (o *outbox) enclose(s *store.Snapshot, alerts []alert.Alert) []store.Alert {
	if o.writeFailed {
		alerts = append([]alert.Alert{{
			Event: alert.StateWriteRecovered, Round: s.Round,
			Message: "the state can be written again, and training goes on", Action: "Nothing to do.",
		}}, alerts...)
	}
	fresh := o.number(alerts...)
	s.LastAlert, s.Unsent, s.Certificate = o.lastID+uint64(len(fresh)), append(o.unsent(), fresh...), o.certificate
	s.Unnotified = o.hook.Owed(len(fresh))
	return fresh
}

// saved follows the write of a snapshot, with what enclose returned.
func (o *outbox) saved(fresh []store.Alert) {
	o.writeFailed = false
	o.accept(fresh)
}

// noteWriteFailed raises the one alert that cannot wait to be saved.
func (o *outbox) noteWriteFailed(round uint64, err error) {
	if o.writeFailed {
		return
	}
	o.writeFailed = true
	o.accept(o.number(alert.Alert{
		Event: alert.StateWriteFailed, Round: round, Reason: err.Error(),
		Message: fmt.Sprintf("the state cannot be written, so no new round is published: %v", err),
		Action: fmt.Sprintf("Free some space on the disk of %s, or make it writable. "+
			"The saved model is safe, and training goes on by itself.", o.store.Location()),
	}))
}

func (o *outbox) number(alerts ...alert.Alert) (numbered []store.Alert) {
	for i, a := range alerts {
		numbered = append(numbered, admin.Stamp(a, o.lastID+1+uint64(i), o.model, o.by(a.Event)))
	}
	return numbered
}

// by names the operator on the alerts that an action raises. The same save may carry others.
func (o *outbox) by(event alert.Event) string {
	switch event {
	case alert.RolledBack, alert.TrainingPaused, alert.TrainingResumed, alert.ClientReleased, alert.ClientCleared, alert.BudgetRecovered,
		alert.ExperimentsDeleted:
		return o.operator
	default:
		return ""
	}
}

func (o *outbox) accept(numbered []store.Alert) {
	if len(numbered) == 0 {
		return
	}
	o.hook.Add(numbered)
	o.mu.Lock()
	defer o.mu.Unlock()
	o.pending = append(o.pending, numbered...)
	o.lastID += uint64(len(numbered))
	o.retryAt = 0
}

func (o *outbox) unsent() []store.Alert {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.Clone(o.pending)
}

func (o *outbox) due() time.Duration {
	if len(o.pending) == 0 {
		return round.Never
	}
	return o.retryAt
}

// after returns the end of alerts, which are in rising order, whose ids are above id.
func after(alerts []store.Alert, id uint64) []store.Alert {
	first := slices.IndexFunc(alerts, func(a store.Alert) bool { return a.ID > id })
	if first < 0 {
		return nil
	}
	return alerts[first:]
}

// deliver passes the pending alerts to each destination that lacks them.
func (o *outbox) deliver(now time.Duration, send func([]store.Alert) error) {
	if now < o.due() {
		return
	}
	last := o.pending[len(o.pending)-1].ID
	for _, a := range after(o.pending, o.logged) {
		logs.Object(o.log, a.JSON)
	}
	o.logged = last
	if fresh := after(o.pending, o.stored); len(fresh) > 0 {
		o.appendToHistory(fresh)
	}
	if err := send(after(o.pending, o.sent)); err == nil { // the link logs its own trouble
		o.sent = last
	}

	o.mu.Lock()
	defer o.mu.Unlock()
	o.pending = after(o.pending, min(o.stored, o.sent))
	o.pending = o.pending[max(0, len(o.pending)-maxUnsent):]
	o.retryAt = now + redeliveryIn
}

// appendToHistory logs the first of a run of failures.
func (o *outbox) appendToHistory(fresh []store.Alert) {
	err := o.store.AppendAlerts(fresh)
	if err == nil {
		o.stored, o.historyErr = fresh[len(fresh)-1].ID, nil
		return
	}
	err = fmt.Errorf("the alert history cannot be written: %w", err)
	if o.historyErr == nil && !errors.Is(err, store.ErrDeposed) {
		o.log.Error(fmt.Sprintf("%v. Training goes on, and the latest %d alerts are kept until it can", err, maxUnsent),
			logs.Event("history_write_failed"), zap.String("model", o.model))
	}
	o.historyErr = err
}

// all returns the alerts that are kept, oldest first. Any goroutine may call it.
func (o *outbox) all() ([]store.Alert, error) {
	// Those that a full disk kept out of the history are the ones an operator most needs to see.
	pending := o.unsent()
	alerts, err := o.store.Alerts()
	return append(alerts, after(pending, store.LastID(alerts))...), err
}
