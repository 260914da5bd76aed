package cluster

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/robustgd/robustgd/internal/store"
)

// salvage finds the newest whole snapshot among a model's blobs, for when a power cut has taken the head or some of
// the parts that it names. It makes a head for that snapshot, which the next write commits. It returns nil if there is none.
func (m *model) salvage() (newest *store.Snapshot, err error) {
	names, err := m.stream.tokens(m.ctx, m.partSubject("*", "*"))
	if err != nil {
		return nil, err
	}
	old, h := m.head, m.head
	h.Inline, h.Alerts, h.Checkpoints, h.Attachments = nil, blob{}, nil, nil
	if old.Inline != nil {
		newest, _ = store.ReadSnapshot(bytes.NewReader(old.Inline), old.State.Size)
	}
	if newest != nil {
		h.Inline = old.Inline
	}
	var alerts []store.Alert
	for _, name := range names {
		_, attachment, isAttachment := strings.Cut(name, attachmentMark)
		isSlot := name == blobName(termOf(name), firstSlot) || name == blobName(termOf(name), secondSlot)
		if old.Format != 0 && !old.names(name) && (!isSlot || termOf(name) != termOf(old.State.Name)) {
			continue // no head ever committed it, or it belongs to a run that was replaced
		}
		found, history, size, err := m.readBlob(name)
		switch {
		case errors.Is(err, store.ErrUnreachable), errors.Is(err, store.ErrNewerFormat):
			return nil, err
		case store.LastID(history) > store.LastID(alerts):
			alerts, h.Alerts = history, blob{name, size}
		case found != nil && isAttachment:
			h = h.attaching(attachment, blob{name, size})
		case found == nil || !isState(found):
		case old.Format != 0 && found.Round > old.Round:
		default:
			if !isSlot {
				h.Checkpoints, _ = h.without(found.Round)
				h.Checkpoints = append(h.Checkpoints, checkpoint{found.Round, old.timeOf(found.Round), blob{name, size}})
			}
			if newest == nil || h.Inline == nil && found.Round > newest.Round {
				newest, h.Round, h.State = found, found.Round, blob{name, size}
			}
		}
	}
	if newest == nil {
		return nil, nil
	}
	slices.SortFunc(h.Checkpoints, byRound)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.head, m.alerts = h, alerts
	return newest, nil
}

// timeOf returns when a checkpoint was made, or now if the head does not say.
func (h head) timeOf(round uint64) int64 {
	if i := slices.IndexFunc(h.Checkpoints, func(c checkpoint) bool { return c.Round == round }); i >= 0 {
		return h.Checkpoints[i].Unix
	}
	return time.Now().Unix()
}

// readBlob reads a blob of unknown size, as a snapshot or as an alert history.
func (m *model) readBlob(name string) (snapshot *store.Snapshot, history []store.Alert, size int64, err error) {
	r := bufio.NewReader(m.download(blob{name, math.MaxInt64}))
	if size, err = store.PeekUnitSize(r); err != nil || size > 0 {
		if err == nil {
			snapshot, err = store.ReadSnapshot(io.LimitReader(r, size), size)
		}
		return snapshot, nil, size, err
	}
	lines, err := io.ReadAll(r) // it ends at the first part that is missing
	if !errors.Is(err, store.ErrUnreachable) {
		history, err = store.DecodeAlerts(lines)
	}
	return nil, history, int64(len(lines)), err
}

// isState tells a model's snapshot from a roster, which is stored in the same form.
func isState(s *store.Snapshot) bool { return s.Vectors[store.ModelVector] != nil }
