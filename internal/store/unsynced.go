package store

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
)

// MaxInMemory is the size of the largest snapshot that is kept in a memory file system.
const MaxInMemory = 4 << 20

// unsynced keeps a model's unsynced snapshots in a memory file system. They need only outlive the process, and
// from the state folder the kernel would write them to the disk all the same.
type unsynced struct {
	on    bool
	slots *Slots // nil while the newest snapshot is on the disk
}

// SpareFlash says whether unsynced saves stay off the disk. Load finds such saves either way.
func (f files) SpareFlash(on bool) { f.unsynced.on = on }

// latest returns the slots that hold the newest snapshot.
func (f files) latest() *Slots {
	if f.unsynced.slots != nil {
		return f.unsynced.slots
	}
	return f.Slots
}

// memorySlots returns the place of the saves that follow the disk's newest snapshot, or nil if the machine has none.
// It is named after that very write, so that a restored or copied state is never continued with another's rounds.
func (f files) memorySlots(create bool) *Slots {
	info, err := os.Stat(f.path(f.newest))
	if err != nil {
		return nil
	}
	slot := info.Sys().(*syscall.Stat_t)
	// The first is the systemd unit's. Its slash follows systemd's link, while a link in /dev/shm could be anybody's.
	for i, root := range []string{"/run/robustgd/", fmt.Sprint("/dev/shm/robustgd-", slot.Uid)} {
		if i > 0 && create && int(slot.Uid) == os.Geteuid() {
			_ = os.Mkdir(root, 0o700) // it is checked next
		}
		if dir, err := os.Lstat(root); err == nil && dir.IsDir() && dir.Mode().Perm() == 0o700 && dir.Sys().(*syscall.Stat_t).Uid == slot.Uid {
			name := fmt.Sprintf("%d-%d-%d", slot.Ino, info.ModTime().UnixNano(), f.sequences[f.newest])
			return &Slots{dir: filepath.Join(root, name), open: openFile, buffer: bufio.NewWriter(nil)}
		}
	}
	return nil
}

func (f files) Load() (snapshot *Snapshot, damage []string, err error) {
	f.unsynced.slots = nil
	if snapshot, damage, err = f.Slots.Load(); snapshot == nil {
		return nil, damage, err
	}
	if memory := f.memorySlots(false); memory != nil {
		// Only a kill in the middle of a write damages these, and that round was never published.
		newer, _, err := memory.Load()
		if errors.Is(err, ErrNewerFormat) {
			return nil, nil, err
		} else if newer != nil {
			snapshot, f.unsynced.slots = newer, memory
		}
	}
	return snapshot, damage, nil
}

// Secure also brings to the disk what a killed daemon left in memory.
func (f files) Secure() error {
	if err := f.Slots.Secure(); err != nil || f.unsynced.slots == nil {
		return err
	}
	snapshot, err := readUnit(f.latest().path(f.latest().newest))
	if err != nil {
		return err
	}
	return f.saveToDisk(snapshot, func(int64) bool { return true })
}

// Save goes by the size of the snapshot before, where it must choose a place before it has encoded this one.
func (f files) Save(snapshot *Snapshot, shouldSync func(size int64) bool) error {
	size := f.Newest().Bytes
	if !f.unsynced.on || size > MaxInMemory {
		return f.saveToDisk(snapshot, shouldSync)
	}
	sync := shouldSync(size)
	if !sync && f.saveToMemory(snapshot) {
		return nil
	}
	return f.saveToDisk(snapshot, func(int64) bool { return sync })
}

// saveToMemory reports whether it could.
func (f files) saveToMemory(snapshot *Snapshot) bool {
	memory := f.unsynced.slots
	if memory == nil {
		if memory = f.memorySlots(true); memory == nil || os.MkdirAll(memory.dir, 0o700) != nil {
			return false
		}
	}
	if memory.Save(snapshot, func(int64) bool { return false }) != nil {
		if f.unsynced.slots == nil {
			_ = os.RemoveAll(memory.dir) // it holds nothing whole
		}
		return false
	}
	f.unsynced.slots = memory
	return true
}

func (f files) saveToDisk(snapshot *Snapshot, shouldSync func(size int64) bool) error {
	err := f.Slots.Save(snapshot, shouldSync)
	if memory := f.unsynced.slots; err == nil && memory != nil {
		f.unsynced.slots = nil
		_ = os.RemoveAll(memory.dir) // what stays follows an older snapshot, and is never read again
	}
	return err
}
