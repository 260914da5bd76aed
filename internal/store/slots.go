package store

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

const slotCount = 3

// Slots are the three files that a model's snapshots overwrite in turn. A write never touches the newest
// copy, which a crash needs, nor the last synced one, which a power cut needs.
type Slots struct {
	dir       string
	open      func(path string, flag int) (file, error)
	sequences [slotCount]uint64 // 0 for a slot that holds nothing whole
	newest    int
	synced    int
	held      Checkpoint // what the newest holds
	encoder   encoder
	buffer    *bufio.Writer
}

// file is what Slots needs of an [os.File]. Tests put a disk that loses power behind it.
type file interface {
	io.ReadWriteSeeker
	io.Closer
	Truncate(size int64) error
	Sync() error
}

// openFile passes O_NONBLOCK, which means nothing to a file, since Go would spend four system calls on setting and clearing it.
func openFile(path string, flag int) (file, error) {
	return os.OpenFile(path, flag|syscall.O_NONBLOCK, 0o600)
}

// Slots returns the snapshot files of a model. Call Load before anything else.
func (f Folder) Slots(model string) *Slots {
	return &Slots{dir: f.path("models", model), open: openFile, buffer: bufio.NewWriterSize(nil, 64<<10)}
}

// Location says where the snapshots are, for messages.
func (s *Slots) Location() string { return s.dir }

func (s *Slots) path(slot int) string { return filepath.Join(s.dir, fmt.Sprint("slot-", slot)) }

// Load returns the newest whole snapshot, or nil for a model that has never run. It changes no file.
// damage describes each file that was passed over and may have been newer.
func (s *Slots) Load() (snapshot *Snapshot, damage []string, err error) {
	if _, err := os.Stat(s.dir); errors.Is(err, fs.ErrNotExist) {
		return nil, nil, nil
	}
	// try runs read on a slot, and tells damage from the errors that must stop the daemon.
	try := func(slot int, read func(io.Reader, int64) error) (fatal error) {
		err := s.read(slot, read)
		if errors.Is(err, ErrNewerFormat) || errors.Is(err, fs.ErrPermission) {
			return fmt.Errorf("%s: %w", s.path(slot), err)
		} else if err != nil {
			s.sequences[slot] = 0
			damage = append(damage, fmt.Sprintf("%s: %v", s.path(slot), err))
		}
		return nil
	}

	order := make([]int, slotCount)
	for slot := range order {
		order[slot] = slot
		if err := try(slot, func(r io.Reader, size int64) error {
			h, err := readHeader(r, size)
			s.sequences[slot] = h.sequence
			return err
		}); err != nil {
			return nil, nil, err
		}
	}
	slices.SortFunc(order, func(a, b int) int { return cmp.Compare(s.sequences[b], s.sequences[a]) })
	for _, slot := range order {
		if s.sequences[slot] == 0 {
			break
		}
		if err := try(slot, func(r io.Reader, size int64) (err error) {
			if snapshot, err = ReadSnapshot(r, size); err == nil {
				s.held = Checkpoint{Round: snapshot.Round, Bytes: size}
			}
			return err
		}); err != nil || snapshot != nil {
			s.newest, s.synced = slot, slot
			return snapshot, damage, err
		}
	}
	return nil, nil, fmt.Errorf("every copy of the state is damaged (%s); restore a backup, or move %s away to train from the start",
		strings.Join(damage, "; "), s.dir)
}

func (s *Slots) read(slot int, read func(io.Reader, int64) error) error {
	f, err := s.open(s.path(slot), os.O_RDONLY)
	if err != nil {
		return err
	}
	defer f.Close()
	size, err := lengthOf(f)
	if err != nil {
		return err
	}
	return read(f, size)
}

// lengthOf leaves the file at its start.
func lengthOf(f file) (int64, error) {
	size, err := f.Seek(0, io.SeekEnd)
	if err == nil {
		_, err = f.Seek(0, io.SeekStart)
	}
	return size, err
}

// Secure syncs the snapshot that Load returned. After a crash it may be in the page cache alone, and
// the writes that follow would then destroy the only copies on the disk.
func (s *Slots) Secure() error {
	f, err := s.open(s.path(s.newest), os.O_RDONLY)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}

// Create gives a new model its folder, all at once: a folder that exists has had a whole snapshot.
// It fills every slot, which also claims the disk space that later writes need.
func (s *Slots) Create(snapshot *Snapshot) error {
	parent := filepath.Dir(s.dir)
	draft := *s
	draft.dir = filepath.Join(parent, "."+filepath.Base(s.dir)+".new")
	if err := errors.Join(os.RemoveAll(draft.dir), makeDir(draft.dir)); err != nil {
		return err
	}
	defer os.RemoveAll(draft.dir)
	for range slotCount {
		if err := draft.Save(snapshot, func(int64) bool { return true }); err != nil {
			return err
		}
	}
	if err := os.Rename(draft.dir, s.dir); err != nil {
		return err
	}
	s.sequences, s.newest, s.synced, s.held = draft.sequences, draft.newest, draft.synced, draft.held
	return syncDir(parent)
}

// Save writes a snapshot, and syncs it if shouldSync says so for its size. After an error the
// copies that count are untouched, and Save can be tried again.
func (s *Slots) Save(snapshot *Snapshot, shouldSync func(size int64) bool) error {
	slot := -1
	for i, sequence := range s.sequences {
		if i != s.newest && i != s.synced && (slot < 0 || sequence < s.sequences[slot]) {
			slot = i
		}
	}
	sequence := s.sequences[s.newest] + 1
	unit, err := s.encoder.encode(snapshot, sequence)
	if err != nil {
		return err
	}
	sync := shouldSync(unit.Size())
	s.sequences[slot] = 0
	if err := s.write(slot, unit, sync); err != nil {
		return err
	}
	s.sequences[slot], s.newest, s.held = sequence, slot, Checkpoint{Round: snapshot.Round, Bytes: unit.Size()}
	if sync {
		s.synced = slot
	}
	return nil
}

// write opens the file anew each time, so that it notices a folder that was removed or made read-only.
func (s *Slots) write(slot int, unit Unit, sync bool) (err error) {
	f, err := s.open(s.path(slot), os.O_WRONLY|os.O_CREATE)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, f.Close()) }()
	before, err := lengthOf(f)
	if err != nil {
		return err
	}
	if before == 0 {
		if err := syncDir(s.dir); err != nil {
			return err
		}
	}
	s.buffer.Reset(f)
	if _, err := unit.WriteTo(s.buffer); err != nil {
		return err
	}
	if err := s.buffer.Flush(); err != nil {
		return err
	}
	if before > unit.Size() {
		if err := f.Truncate(unit.Size()); err != nil {
			return err
		}
	}
	if sync {
		return f.Sync()
	}
	return nil
}
