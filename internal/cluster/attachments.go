package cluster

import (
	"io/fs"
	"maps"
	"slices"

	"github.com/robustgd/robustgd/internal/store"
)

// attachmentMark stands between a blob's own name and its attachment's, which can so be found without a head.
const attachmentMark = "_"

func (m *model) Attach(name string, snapshot *store.Snapshot) error {
	b, err := m.uploadSnapshot(attachmentMark+name, snapshot)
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
