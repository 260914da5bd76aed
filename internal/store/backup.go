package store

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strconv"
	"time"

	"github.com/klauspost/compress/gzip"
)

// A backup is a gzipped tar of a state folder with one slot for each model. It starts with a file of this name,
// which gives the format. gzip's own checksum and length cover all of it.
const backupMark = "robustgd-backup.json"

// accessFiles are a folder's files that belong to no model or client.
var accessFiles = []string{"admin.json", "authority.json", "ca.pem"}

// BetweenSaves runs read at a moment when nothing in this process saves the model.
type BetweenSaves func(model string, read func())

// Backup writes all that a store holds. It has one snapshot in memory at a time.
func Backup(w io.Writer, from Store, betweenSaves BetweenSaves) error {
	compressed, _ := gzip.NewWriterLevel(w, gzip.BestSpeed) // the level is valid
	a := archive{tar.NewWriter(compressed)}
	if err := a.addBytes(backupMark, formatLine()); err != nil {
		return err
	}
	if folder, ok := from.(Folder); ok {
		if err := a.addAccess(folder); err != nil {
			return err
		}
	}
	models, err := from.Models()
	if err != nil {
		return err
	}
	if len(models) == 0 {
		return errors.New("there is no state to back up: no model has run yet")
	}
	for _, name := range models {
		if err := a.addModel(name, from.Model(name), betweenSaves); err != nil {
			return fmt.Errorf("model %s: %w", name, err)
		}
	}
	return errors.Join(a.Close(), compressed.Close())
}

type archive struct{ *tar.Writer }

func (a archive) add(name string, modified time.Time, size int64, content io.WriterTo) error {
	if err := a.WriteHeader(&tar.Header{Name: name, Mode: 0o600, ModTime: modified.Truncate(time.Second), Size: size}); err != nil {
		return err
	}
	_, err := content.WriteTo(a)
	return err
}

func (a archive) addBytes(name string, data []byte) error {
	return a.add(name, time.Now(), int64(len(data)), bytes.NewReader(data))
}

func (a archive) addSnapshot(name string, modified time.Time, s *Snapshot) error {
	unit, err := s.Encode(1)
	if err != nil {
		return err
	}
	return a.add(name, modified, unit.Size(), unit)
}

func (a archive) addAccess(f Folder) error {
	journal, err := f.Enrolments()
	if err == nil {
		err = a.addBytes(journalFile, journal.encode())
	}
	if err != nil {
		return err
	}
	if _, err := f.Authority(); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err // or no restore would take the backup
	}
	for _, name := range accessFiles {
		data, err := os.ReadFile(f.path(name))
		if err == nil {
			err = a.addBytes(name, data)
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

func (a archive) addModel(name string, m Model, betweenSaves BetweenSaves) (err error) {
	var snapshot *Snapshot
	var alerts []Alert
	var checkpoints []Checkpoint
	var attachments []string
	betweenSaves(name, func() {
		var errs [4]error
		snapshot, _, errs[0] = m.Load()
		alerts, errs[1] = m.Alerts()
		checkpoints, errs[2] = m.Checkpoints()
		attachments, errs[3] = m.Attachments()
		err = errors.Join(errs[:]...)
	})
	if err != nil || snapshot == nil {
		return err
	}
	dir := path.Join("models", name)
	if err := errors.Join(
		a.addSnapshot(path.Join(dir, "slot-0"), time.Now(), snapshot),
		a.addBytes(path.Join(dir, "alerts.jsonl"), EncodeAlerts(alerts)),
	); err != nil {
		return err
	}
	for _, c := range checkpoints {
		kept, err := m.Recall(c.Round)
		if err := a.addIfWhole(path.Join(dir, "checkpoints", strconv.FormatUint(c.Round, 10)), c.Time, kept, err); err != nil {
			return err
		}
	}
	for _, attachment := range attachments {
		var kept *Snapshot
		betweenSaves(name, func() { kept, err = currentAttachment(m, attachment) })
		if err := a.addIfWhole(path.Join(dir, "attachments", attachment), time.Now(), kept, err); err != nil {
			return err
		}
	}
	return nil
}

// currentAttachment looks again for one that has been replaced since the model was loaded.
func currentAttachment(m Model, name string) (*Snapshot, error) {
	kept, err := m.Attachment(name)
	if errors.Is(err, fs.ErrNotExist) {
		if _, _, err = m.Load(); err == nil {
			return m.Attachment(name)
		}
	}
	return kept, err
}

// addIfWhole takes the error of reading a snapshot. One that has just been thinned out, or is damaged, must not cost
// the operator all the rest.
func (a archive) addIfWhole(name string, modified time.Time, s *Snapshot, err error) error {
	if IsDamage(err) {
		return nil
	} else if err != nil {
		return err
	}
	return a.addSnapshot(name, modified, s)
}
