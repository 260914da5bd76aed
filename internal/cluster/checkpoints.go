package cluster

import (
	"io"
	"io/fs"
	"slices"
	"time"

	"github.com/robustgd/robustgd/internal/store"
)

func (m *model) Keep() error { return m.keep(m.head.Round, time.Now(), m.openState()) }

func (m *model) KeepAs(snapshot *store.Snapshot, made time.Time) error {
	unit, err := snapshot.Encode(1)
	if err != nil {
		return err
	}
	return m.keep(snapshot.Round, made, unit)
}

func (m *model) keep(round uint64, made time.Time, unit io.WriterTo) error {
	kept, err := m.uploadNew("", unit)
	if err != nil {
		return err
	}
	h := m.head
	var old blob
	h.Checkpoints, old = h.without(round)
	h.Checkpoints = append(h.Checkpoints, checkpoint{round, made.Unix(), kept})
	slices.SortFunc(h.Checkpoints, byRound)
	return m.supersede(h, old)
}

func (m *model) Checkpoints() (all []store.Checkpoint, _ error) {
	for _, c := range m.head.Checkpoints {
		all = append(all, store.Checkpoint{Round: c.Round, Time: time.Unix(c.Unix, 0).UTC(), Bytes: c.Blob.Size})
	}
	return all, nil
}

func (m *model) Recall(round uint64) (*store.Snapshot, error) {
	_, kept := m.head.without(round)
	if kept.Name == "" {
		return nil, fs.ErrNotExist
	}
	return store.ReadSnapshot(m.download(kept), kept.Size)
}

func (m *model) Drop(round uint64) error {
	h := m.head
	var old blob
	h.Checkpoints, old = h.without(round)
	return m.supersede(h, old)
}
