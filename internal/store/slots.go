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
	"time"
)

const slotCount = 3

// Slots are the files that a model's snapshots overwrite in turn: three for synced saves, and two for the others.
// A write never touches the newest copy, which a crash needs, nor the last synced one, which a power cut needs.
type Slots struct {
	dir      string
	open     func(path string, flag int) (file, error)
	remove   func(path string) error
	synced   [slotCount]slot
	unsynced []slot // oldest first; between Load and Secure, every path that a killed daemon may have used
	inMemory bool   // see [Slots.SpareFlash]

	newest   slot
	held     Checkpoint // what the newest holds
	sequence uint64     // of the latest write, even if that failed
	encoder  encoder
	buffer   *bufio.Writer
}

// slot is one of those files.
type slot struct {
	path     string
	sequence uint64    // 0 if it holds nothing whole
	created  time.Time // of an unsynced one
}

func bySequence(a, b slot) int { return cmp.Compare(a.sequence, b.sequence) }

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
	return &Slots{dir: f.path("models", model), open: openFile, remove: remove, buffer: bufio.NewWriterSize(nil, 64<<10)}
}

// Location says where the snapshots are, for messages.
func (s *Slots) Location() string { return s.dir }

func (s *Slots) path(i int) string { return filepath.Join(s.dir, fmt.Sprint("slot-", i)) }

// Newest describes the snapshot that was loaded or saved last.
func (s *Slots) Newest() Checkpoint { return s.held }

// Load returns the newest whole snapshot, or nil for a model that has never run. It changes no file.
// damage describes each synced file that was passed over and may have been newer. A power cut is free to tear the others.
func (s *Slots) Load() (snapshot *Snapshot, damage []string, err error) {
	if _, err := os.Stat(s.dir); errors.Is(err, fs.ErrNotExist) {
		return nil, nil, nil
	}
	// try runs read on a slot, and tells damage from the errors that must stop the daemon.
	try := func(path string, read func(io.Reader, int64) error) (whole bool, fatal error) {
		err := s.read(path, read)
		if errors.Is(err, ErrNewerFormat) || errors.Is(err, fs.ErrPermission) {
			return false, fmt.Errorf("%s: %w", path, err)
		} else if damaged := s.syncedAt(path); damaged != nil && err != nil {
			damaged.sequence, damage = 0, append(damage, fmt.Sprintf("%s: %v", path, err))
		}
		return err == nil, nil
	}

	for i := range s.synced {
		s.synced[i].path = s.path(i)
	}
	s.unsynced = s.findUnsynced()
	var found []slot
	for _, c := range slices.Concat(s.synced[:], s.unsynced) {
		if whole, err := try(c.path, func(r io.Reader, size int64) error {
			h, err := readHeader(r, size)
			c.sequence = h.sequence
			return err
		}); err != nil {
			return nil, nil, err
		} else if whole {
			found, s.sequence = append(found, c), max(s.sequence, c.sequence)
			if synced := s.syncedAt(c.path); synced != nil {
				*synced = c
			}
		}
	}
	slices.SortFunc(found, bySequence)
	for _, s.newest = range slices.Backward(found) {
		if whole, err := try(s.newest.path, func(r io.Reader, size int64) (err error) {
			if snapshot, err = ReadSnapshot(r, size); err == nil {
				s.held = Checkpoint{Round: snapshot.Round, Bytes: size}
			}
			return err
		}); whole || err != nil {
			return snapshot, damage, err
		}
	}
	return nil, nil, fmt.Errorf("every copy of the state is damaged (%s); restore a backup, or move %s away to train from the start",
		strings.Join(damage, "; "), s.dir)
}

// syncedAt returns the synced slot that has a path, or nil.
func (s *Slots) syncedAt(path string) *slot {
	if i := slices.IndexFunc(s.synced[:], func(c slot) bool { return c.path == path }); i >= 0 {
		return &s.synced[i]
	}
	return nil
}

func (s *Slots) read(path string, read func(io.Reader, int64) error) error {
	f, err := s.open(path, os.O_RDONLY)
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

// Secure syncs the snapshot that Load returned. After a crash it may be in memory alone, and
// the writes that follow would then destroy the only copies on the disk.
func (s *Slots) Secure() error {
	if s.syncedAt(s.newest.path) == nil {
		return s.read(s.newest.path, func(r io.Reader, size int64) error {
			snapshot, err := ReadSnapshot(r, size)
			if err != nil {
				return err
			}
			return s.Save(snapshot, always)
		})
	}
	f, err := s.open(s.newest.path, os.O_RDONLY)
	if err != nil {
		return err
	}
	if err = errors.Join(f.Sync(), f.Close()); err == nil {
		s.dropUnsynced(len(s.unsynced))
	}
	return err
}

func always(int64) bool { return true }

// Create gives a new model its folder, all at once: a folder that exists has had a whole snapshot.
// It fills every slot, which also claims the disk space that later writes need.
func (s *Slots) Create(snapshot *Snapshot) error {
	parent := filepath.Dir(s.dir)
	draft := filepath.Join(parent, "."+filepath.Base(s.dir)+".new")
	if err := errors.Join(os.RemoveAll(draft), makeDir(draft)); err != nil {
		return err
	}
	defer os.RemoveAll(draft)
	for i := range s.synced {
		s.synced[i] = slot{path: filepath.Join(draft, filepath.Base(s.path(i)))}
	}
	for range s.synced {
		if err := s.Save(snapshot, always); err != nil {
			return err
		}
	}
	if err := os.Rename(draft, s.dir); err != nil {
		return err
	}
	for i := range s.synced {
		s.synced[i].path = s.path(i)
	}
	s.newest = slices.MaxFunc(s.synced[:], bySequence)
	return syncDir(parent)
}

// Save writes a snapshot, and syncs it if shouldSync says so for its size. After an error the
// copies that count are untouched, and Save can be tried again.
func (s *Slots) Save(snapshot *Snapshot, shouldSync func(size int64) bool) error {
	s.sequence++
	unit, err := s.encoder.encode(snapshot, s.sequence)
	if err != nil {
		return err
	}
	// The synced slots have their room already, so they serve where a new file has none.
	if shouldSync(unit.Size()) || s.saveUnsynced(unit) != nil {
		err = s.saveSynced(unit)
	}
	if err == nil {
		s.held = Checkpoint{Round: snapshot.Round, Bytes: unit.Size()}
	}
	return err
}

func (s *Slots) saveSynced(unit Unit) error {
	oldest := s.syncedAt(slices.MinFunc(s.synced[:], bySequence).path)
	oldest.sequence = 0
	if err := s.write(oldest.path, unit, true); err != nil {
		return err
	}
	oldest.sequence = s.sequence
	s.newest = *oldest
	s.dropUnsynced(len(s.unsynced))
	return nil
}

// write opens the file anew each time, so that it notices a folder that was removed or made read-only.
func (s *Slots) write(path string, unit Unit, sync bool) (err error) {
	f, err := s.open(path, os.O_WRONLY|os.O_CREATE)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, f.Close()) }()
	before, err := lengthOf(f)
	if err != nil {
		return err
	}
	if before == 0 && sync {
		if err := syncDir(filepath.Dir(path)); err != nil {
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
