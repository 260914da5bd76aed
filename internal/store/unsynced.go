package store

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"
)

const (
	// MaxInMemory is the size of the largest snapshot that is kept in a memory file system.
	MaxInMemory = 4 << 20

	// renewAfter is the age at which an unsynced file is removed once it has been superseded. Linux writes a file back
	// when it has been dirty for half a minute, so these never reach the disk while rounds are quicker than that.
	// Younger ones are overwritten, which is quicker than filling a new file.
	renewAfter = time.Second / 2
)

// SpareFlash says whether small unsynced saves go to a memory file system, which also spares the disk's journal.
// Load finds such saves either way.
func (s *Slots) SpareFlash(on bool) { s.inMemory = on }

// saveUnsynced writes a unit that need only outlive the process.
func (s *Slots) saveUnsynced(unit Unit) error {
	if len(s.unsynced) < 2 {
		path := s.unsyncedPaths(unit.Size())
		if len(s.unsynced) == 1 && s.unsynced[0].path == path[0] {
			path[0] = path[1]
		}
		s.unsynced = slices.Insert(s.unsynced, 0, slot{path: path[0], created: time.Now()})
	}
	if err := s.write(s.unsynced[0].path, unit, false); err != nil {
		return err
	}
	s.newest = s.unsynced[0]
	slices.Reverse(s.unsynced)
	if len(s.unsynced) > 1 && time.Since(s.unsynced[0].created) > renewAfter {
		s.dropUnsynced(1)
	}
	return nil
}

// dropUnsynced removes the oldest unsynced files.
func (s *Slots) dropUnsynced(count int) {
	for _, c := range s.unsynced[:count] {
		_ = s.remove(c.path) // one that stays has a lower sequence than its successor
	}
	s.unsynced = slices.Delete(s.unsynced, 0, count)
}

func (s *Slots) unsyncedPaths(size int64) [2]string {
	if s.inMemory && size <= MaxInMemory {
		if stem := memoryStem(slices.MaxFunc(s.synced[:], bySequence).path, true); stem != "" {
			return pair(stem)
		}
	}
	return pair(filepath.Join(s.dir, "unsynced"))
}

func pair(stem string) [2]string { return [2]string{stem + "-0", stem + "-1"} }

// findUnsynced returns the files that a daemon which was killed may have left.
func (s *Slots) findUnsynced() (found []slot) {
	stems := []string{filepath.Join(s.dir, "unsynced")}
	for _, c := range s.synced {
		if stem := memoryStem(c.path, false); stem != "" {
			stems = append(stems, stem)
		}
	}
	for _, stem := range stems {
		for _, path := range pair(stem) {
			found = append(found, slot{path: path})
		}
	}
	return found
}

// memoryStem returns the path prefix, in a memory file system, of the saves that follow a synced slot, or "" if there is no such place.
// It names the slot's inode and modification time, so that a restored or copied state is never continued with another's rounds.
func memoryStem(synced string, create bool) string {
	info, err := os.Stat(synced)
	if err != nil {
		return ""
	}
	stat := info.Sys().(*syscall.Stat_t)
	// The first is the systemd unit's. Its slash follows systemd's link, while a link in /dev/shm could be anybody's.
	for i, root := range []string{"/run/robustgd/", fmt.Sprint("/dev/shm/robustgd-", stat.Uid)} {
		if i > 0 && create && int(stat.Uid) == os.Geteuid() {
			_ = os.Mkdir(root, 0o700) // it is checked next
		}
		if dir, err := os.Lstat(root); err == nil && dir.IsDir() && dir.Mode().Perm() == 0o700 && dir.Sys().(*syscall.Stat_t).Uid == stat.Uid {
			return filepath.Join(root, fmt.Sprintf("%d-%d-%d", stat.Dev, stat.Ino, info.ModTime().UnixNano()))
		}
	}
	return ""
}
