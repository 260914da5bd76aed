package cluster

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/robustgd/robustgd/internal/store"
)

// Restore puts a backup's models in place of the stream's, each in one step, and returns their names.
// Any other model stays. Unless it may overwrite, it replaces nothing.
func (s *Stream) Restore(ctx context.Context, backup io.Reader, overwrite bool) ([]string, error) {
	dir, err := os.MkdirTemp("", "robustgd-restore")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	staged := store.Folder(dir)
	models, err := staged.Unpack(backup)
	if err != nil {
		return nil, err
	}
	if _, err := s.Prepare(ctx, true); err != nil {
		return nil, err
	}
	stored, err := s.Models()
	if err != nil {
		return nil, err
	}
	if taken := slices.DeleteFunc(stored, func(name string) bool { return !slices.Contains(models, name) }); len(taken) > 0 && !overwrite {
		return nil, fmt.Errorf("the stream %s holds a state already: %w", StreamName, store.Overwritten(taken))
	}
	if err := staged.KeepNewerAlerts(models, s); err != nil {
		return nil, err
	}
	for i, name := range models {
		if err := s.inTerm(ctx, name, func(m *model) error { return m.replace(staged.Model(name)) }); err != nil {
			return nil, fmt.Errorf("model %s, after %d others were restored: %w", name, i, err)
		}
	}
	return models, nil
}

// Edit changes a model in a term of its own, once the lease of a daemon that was killed has run out.
func (s *Stream) Edit(ctx context.Context, name string, change func(store.Model) error) error {
	if _, err := s.Prepare(ctx, true); err != nil {
		return err
	}
	return s.inTerm(ctx, name, func(m *model) error { return change(m) })
}

func (s *Stream) inTerm(ctx context.Context, name string, change func(*model) error) error {
	ctx, cancel := context.WithTimeout(ctx, 3*leaseTime)
	defer cancel()
	lease, err := NewMember(s, func(error) {}).Await(ctx, name, func() {})
	if err != nil {
		return errors.New("its lease cannot be had: a daemon leads it, or JetStream is away")
	}
	defer lease.Release()
	return change(lease.model)
}

func (m *model) replace(from store.Model) (err error) {
	// The old head may be beyond reading.
	if _, m.revision, err = m.stream.get(m.ctx, m.subject("head")); err != nil {
		return err
	}
	snapshot, _, loadErr := from.Load()
	alerts, alertsErr := from.Alerts()
	attachments, listErr := from.Attachments()
	checkpoints, err := from.Checkpoints()
	if err := errors.Join(loadErr, alertsErr, listErr, err); err != nil {
		return err
	}
	h, err := m.withState(head{}, snapshot)
	if err != nil {
		return err
	}
	if h.Alerts, err = m.uploadNew("", bytes.NewReader(store.EncodeAlerts(latest(alerts)))); err != nil {
		return err
	}
	for _, c := range checkpoints {
		recalled, err := from.Recall(c.Round)
		if err != nil {
			return err
		}
		kept, err := m.uploadSnapshot("", recalled)
		if err != nil {
			return err
		}
		h.Checkpoints = append(h.Checkpoints, checkpoint{c.Round, c.Time.Unix(), kept})
	}
	for _, name := range attachments {
		attached, err := from.Attachment(name)
		if err != nil {
			return err
		}
		kept, err := m.uploadSnapshot(attachmentMark+name, attached)
		if err != nil {
			return err
		}
		h = h.attaching(name, kept)
	}
	m.head = h
	return m.Secure()
}
