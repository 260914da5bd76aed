package cluster

import (
	"io/fs"
	"maps"
	"slices"

	"github.com/robustgd/robustgd/internal/store"
)

// attaching returns h with a blob under a name, or with none there for the zero blob.
func (h head) attaching(name string, b blob) head {
	attachments := map[string]blob{}
	maps.Copy(attachments, h.Attachments)
	if attachments[name] = b; b.Name == "" {
		delete(attachments, name)
	}
	h.Attachments = attachments
	return h
}

func (m *model) Attach(name string, snapshot *store.Snapshot) error {
	b, err := m.uploadSnapshot(snapshot, nil)
	if err != nil {
		return err
	}
	return m.supersede(m.head.attaching(name, b), m.head.Attachments[name])
}

func (m *model) Attachment(name string) (*store.Snapshot, error) {
	b, ok := m.head.Attachments[name]
	if !ok {
		return nil, fs.ErrNotExist
	}
	return store.ReadSnapshot(m.download(b), b.Size)
}

func (m *model) Attachments() ([]string, error) {
	return slices.Sorted(maps.Keys(m.head.Attachments)), nil
}

func (m *model) Detach(name string) error {
	return m.supersede(m.head.attaching(name, blob{}), m.head.Attachments[name])
}

// uploadSnapshot takes the results of the call that read a snapshot.
func (m *model) uploadSnapshot(snapshot *store.Snapshot, err error) (blob, error) {
	if err != nil {
		return blob{}, err
	}
	unit, err := snapshot.Encode(1)
	if err != nil {
		return blob{}, err
	}
	return m.uploadNew(unit)
}
