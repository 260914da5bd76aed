package cluster

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"

	"github.com/fxamacker/cbor/v2"

	"github.com/robustgd/robustgd/internal/round"
	"github.com/robustgd/robustgd/internal/store"
)

const (
	// historyBytes bounds the alert history, all of which is written again with each new alert.
	historyBytes = 512 << 10
	// readAttempts is how often a reader starts again because the leader has written over what it was reading.
	readAttempts = 10

	// A term's snapshots take turns in two blobs, so that a round needs no purge.
	firstSlot, secondSlot = "a", "b"
)

// model is a [store.Model] in the stream.
type model struct {
	stream *Stream
	name   string
	ctx    context.Context // the lease's, if there is one
	lease  *Lease          // nil for a reader

	head     head
	revision uint64
	blobs    int // made in this term

	mu     sync.Mutex
	alerts []store.Alert
}

func (m *model) subject(rest string) string { return prefix + m.name + "." + rest }

func (m *model) Location() string {
	return fmt.Sprintf("the subjects %s of the stream %s", m.subject(">"), StreamName)
}

func (m *model) Load() (snapshot *store.Snapshot, _ []string, err error) {
	for attempt := range readAttempts {
		before := m.revision
		var data []byte
		var failed error
		if data, m.revision, failed = m.stream.get(m.ctx, m.subject("head")); failed != nil {
			return nil, nil, failed
		}
		if attempt > 0 && m.revision == before {
			if earlier, failed := m.salvage(); earlier != nil || failed != nil {
				return earlier, []string{fmt.Sprintf("%s: %v", m.Location(), err)}, failed
			}
			return nil, nil, fmt.Errorf("the state in %s cannot be used: %w; restore a backup, or purge them to train from the start", m.Location(), err)
		}
		if snapshot, err = m.read(data); err == nil || errors.Is(err, store.ErrUnreachable) || errors.Is(err, store.ErrNewerFormat) {
			return snapshot, nil, err
		}
	}
	return nil, nil, fmt.Errorf("%w: the model changes faster than it can be read", store.ErrUnreachable)
}

func (m *model) read(data []byte) (*store.Snapshot, error) {
	if m.head = (head{}); m.revision == 0 {
		return nil, m.checkNeverRan()
	}
	if err := errors.Join(cbor.Unmarshal(data, &m.head), store.CheckFormat(m.head.Format)); err != nil {
		return nil, err
	}
	snapshot, err := store.ReadSnapshot(m.openState(), m.head.State.Size)
	if err != nil {
		return nil, err
	}
	lines, err := io.ReadAll(m.download(m.head.Alerts))
	if err == nil {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.alerts, err = store.DecodeAlerts(lines)
	}
	return snapshot, err
}

// checkNeverRan keeps a model whose head was lost from starting afresh. A first save that was cut short leaves only its slot.
func (m *model) checkNeverRan() error {
	names, err := m.stream.tokens(m.ctx, m.partSubject("*", "*"))
	if slices.ContainsFunc(names, func(name string) bool { return !strings.HasSuffix(name, firstSlot) }) {
		return errors.New("its head is missing")
	}
	return err
}

func (m *model) openState() *bufio.Reader {
	if m.head.State.Name == "" {
		return bufio.NewReader(bytes.NewReader(m.head.Inline))
	}
	return bufio.NewReader(m.download(m.head.State))
}

func (m *model) mayWrite() error {
	switch {
	case m.lease == nil:
		return store.ErrDeposed
	case !m.lease.Held():
		return fmt.Errorf("%w: %w", store.ErrDeposed, context.Cause(m.ctx))
	}
	return nil
}

// wrote ends the term after any failure, since the write may have been committed all the same.
func (m *model) wrote(err error) error {
	if err == nil {
		return nil
	}
	m.lease.end(err)
	return m.mayWrite()
}

// commit makes h the model's state, unless anybody has written since this term last read or wrote.
func (m *model) commit(h head) error {
	if err := m.mayWrite(); err != nil {
		return err
	}
	h.Format, h.Term = store.Format, m.lease.term
	data, err := cbor.Marshal(h)
	if err != nil {
		return err
	}
	revision, err := m.stream.swap(m.ctx, m.subject("head"), m.revision, data)
	if err == nil {
		m.head, m.revision = h, revision
	}
	return m.wrote(err)
}

func (m *model) Create(snapshot *store.Snapshot) error { return m.Save(snapshot, nil) }

// Secure shuts out the leaders of earlier terms.
func (m *model) Secure() error {
	err := m.commit(m.head)
	if err == nil {
		m.sweep()
	}
	return err
}

// Save leaves syncing to the servers.
func (m *model) Save(snapshot *store.Snapshot, _ func(int64) bool) error {
	h, err := m.withState(m.head, snapshot)
	if err != nil {
		return err
	}
	left := m.head.State.Name
	if err = m.commit(h); err == nil && termOf(left) != m.lease.term {
		m.purge(left)
	}
	return err
}

// withState returns h with a snapshot that is uploaded, but not yet committed.
func (m *model) withState(h head, snapshot *store.Snapshot) (head, error) {
	unit, err := snapshot.Encode(1)
	if err := errors.Join(err, m.mayWrite()); err != nil {
		return h, err
	}
	if h.Round, h.Inline = snapshot.Round, nil; unit.Size() <= m.partSize() {
		inline := bytes.NewBuffer(make([]byte, 0, unit.Size()))
		_, err = unit.WriteTo(inline)
		h.Inline, h.State = inline.Bytes(), blob{Size: unit.Size()}
		return h, err
	}
	slot := blobName(m.lease.term, firstSlot)
	if m.head.State.Name == slot {
		slot = blobName(m.lease.term, secondSlot)
	}
	h.State, err = m.upload(slot, unit)
	return h, err
}

// supersede commits h, and then removes a blob that it no longer names.
func (m *model) supersede(h head, old blob) error {
	err := m.commit(h)
	if err == nil {
		m.purge(old.Name)
	}
	return err
}

func (m *model) Alerts() ([]store.Alert, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.alerts), nil
}

func (m *model) AppendAlerts(fresh []store.Alert) (err error) {
	h, alerts := m.head, latest(slices.Concat(m.alerts, fresh))
	if h.Alerts, err = m.uploadNew("", bytes.NewReader(store.EncodeAlerts(alerts))); err == nil {
		err = m.supersede(h, m.head.Alerts)
	}
	if err == nil {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.alerts = alerts
	}
	return err
}

func latest(alerts []store.Alert) []store.Alert {
	size := 0
	for i, a := range slices.Backward(alerts) {
		if size += len(a.JSON); size > historyBytes {
			return alerts[i+1:]
		}
	}
	return alerts
}

func (m *model) Roster() ([]round.ClientState, error) {
	unit, err := io.ReadAll(m.download(m.head.Roster))
	if err != nil || len(unit) == 0 {
		return nil, err
	}
	return store.DecodeRoster(unit)
}

func (m *model) SaveRoster(roster []round.ClientState) error {
	unit, err := store.EncodeRoster(roster)
	if err != nil {
		return err
	}
	h := m.head
	if h.Roster, err = m.uploadNew("", bytes.NewReader(unit)); err != nil {
		return err
	}
	return m.supersede(h, m.head.Roster)
}

func (m *model) Newest() store.Checkpoint {
	return store.Checkpoint{Round: m.head.Round, Bytes: m.head.State.Size}
}
