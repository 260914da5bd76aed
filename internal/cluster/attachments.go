package cluster

import (
	"errors"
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
	b, err := m.uploadAttachment(name, snapshot)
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

// attachmentMark stands between a blob's own name and its attachment's, which can so be found without a head.
const attachmentMark = "_"

func (m *model) uploadAttachment(name string, snapshot *store.Snapshot) (blob, error) {
	unit, err := snapshot.Encode(1)
	if err := errors.Join(err, m.mayWrite()); err != nil {
		return blob{}, err
	}
	m.blobs++
	return m.upload(blobName(m.lease.term, m.blobs)+attachmentMark+name, unit)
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
