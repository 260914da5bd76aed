package trainer

import (
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/robustgd/robustgd/internal/admin"
	"github.com/robustgd/robustgd/internal/jsonx"
	"github.com/robustgd/robustgd/internal/logs"
	"github.com/robustgd/robustgd/internal/store"
	"github.com/robustgd/robustgd/robustgd/alert"
	"github.com/robustgd/robustgd/robustgd/round"
	"github.com/robustgd/robustgd/transport"
)

const (
	// maxUnsent bounds the alerts kept for a broker or a disk that is away. The log has had all of them.
	maxUnsent    = 1000
	redeliveryIn = 2 * time.Second
)

// outbox takes an alert from being raised, through being saved, to the log, the history and NATS.
// It stays in every snapshot until all three have it, so a crash can repeat an alert but not lose it.
type outbox struct {
	model string
	log   *zap.Logger

	raised      []alert.Alert // not saved yet
	lastID      uint64
	writeFailed bool        // state_write_failed has not been cleared
	certificate alert.Event // the same for an alert about the certificate

	// The highest id that each destination has.
	logged, stored, sent uint64
	retryAt              time.Duration

	mu      sync.Mutex    // for readers of pending other than the loop
	pending []store.Alert // saved, but not yet everywhere
}

func (o *outbox) restore(snapshot *store.Snapshot, stored store.Model) error {
	history, err := stored.Alerts()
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
	return err
}

func (o *outbox) raise(alerts []alert.Alert) { o.raised = append(o.raised, alerts...) }

// number gives alerts the next ids, which stay free until accept.
func (o *outbox) number(alerts []alert.Alert) (numbered []store.Alert) {
	for i, a := range alerts {
		id := o.lastID + 1 + uint64(i)
		numbered = append(numbered, store.Alert{ID: id, Event: a.Event, JSON: jsonx.Marshal(admin.Alert{
			Time: time.Now().UTC().Format(logs.TimeLayout), Level: a.Event.Level(), Alert: a, ID: id, Model: o.model,
		})})
	}
	return numbered
}

func (o *outbox) accept(numbered []store.Alert) {
	if len(numbered) == 0 {
		return
	}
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
func (t *Trainer) deliver() {
	o := &t.outbox
	if t.now() < o.due() {
		return
	}
	last := o.pending[len(o.pending)-1].ID
	for _, a := range after(o.pending, o.logged) {
		logs.Object(o.log, a.JSON)
	}
	o.logged = last
	if fresh := after(o.pending, o.stored); len(fresh) == 0 || t.store.AppendAlerts(fresh) == nil {
		o.stored = max(o.stored, last)
	}
	if t.send(after(o.pending, o.sent)) == nil {
		o.sent = last
	}

	o.mu.Lock()
	defer o.mu.Unlock()
	o.pending = after(o.pending, min(o.stored, o.sent))
	o.pending = o.pending[max(0, len(o.pending)-maxUnsent):]
	o.retryAt = t.now() + redeliveryIn
}

func (t *Trainer) send(alerts []store.Alert) error {
	for _, a := range alerts {
		if err := t.bus.Publish(transport.Alerts.Subject(t.name), a.JSON); err != nil {
			return err
		}
	}
	return t.bus.Flush()
}

// Alerts returns all the alerts that are kept, oldest first.
func (t *Trainer) Alerts() ([]store.Alert, error) {
	// Those that a full disk kept out of the history are the ones an operator most needs to see.
	pending := t.outbox.unsent()
	alerts, err := t.store.Alerts()
	if len(alerts) > 0 {
		pending = after(pending, alerts[len(alerts)-1].ID)
	}
	return append(alerts, pending...), err
}

// History returns the alerts whose ids are above id, as many as fit a message.
func (t *Trainer) History(id uint64) (admin.HistoryPage, error) {
	alerts, err := t.Alerts()
	if len(alerts) > 0 && id > alerts[len(alerts)-1].ID { // a restore has taken the ids back, and a follower would miss the next ones
		id = 0
	}
	var page admin.HistoryPage
	room := t.bus.MaxPayload() / 2
	for _, a := range after(alerts, id) {
		if page.More = room < 0; page.More {
			break
		}
		page.Alerts, room = append(page.Alerts, a.JSON), room-int64(len(a.JSON))
	}
	return page, err
}
