package store

import (
	"bytes"
	"os"
	"strings"
	"testing"
	"time"
)

// inMemory returns a model that has round 3 on the disk, and rounds 4 to 9 in memory.
func inMemory(t *testing.T) (Folder, files) {
	if _, err := os.Stat("/dev/shm"); err != nil {
		t.Skip(err)
	}
	folder, _ := folderAtRound(t, 3)
	m := expectRound(t, folder, 3)
	check(t, m.Secure())
	m.SpareFlash(true)
	for round := uint64(4); round <= 9; round++ {
		check(t, m.Save(snapshotAt(round), never))
	}
	if strings.HasPrefix(m.newest.path, string(folder)) {
		t.Fatal(m.newest.path)
	}
	t.Cleanup(func() { m.dropUnsynced(len(m.unsynced)) })
	return folder, m
}

func expectRound(t *testing.T, folder Folder, round uint64) files {
	t.Helper()
	m := folder.Model("m").(files)
	if got, damage, err := m.Load(); err != nil || damage != nil || got.Round != round || m.Newest().Round != round {
		t.Fatalf("want round %d, got %d, %v, %v", round, m.Newest().Round, damage, err)
	}
	return m
}

func TestUnsyncedSavesOutliveAKillWithoutTouchingTheDisk(t *testing.T) {
	folder, killed := inMemory(t)
	m := expectRound(t, folder, 9)
	check(t, m.Keep())
	if kept, err := m.Recall(9); err != nil || kept.Round != 9 {
		t.Fatal(kept, err)
	}
	check(t, m.Secure())
	if _, err := os.Stat(killed.newest.path); err == nil {
		t.Error("the copies in memory are left behind")
	}
	expectRound(t, folder, 9)
}

func TestATornOrLostSaveInMemoryFallsBack(t *testing.T) {
	folder, m := inMemory(t)
	rewrite(t, m.newest.path, func(data []byte) []byte { return data[:len(data)/2] })
	expectRound(t, folder, 8)
	check(t, os.Remove(m.unsynced[0].path))
	expectRound(t, folder, 3)
	check(t, m.Save(snapshotAt(10), never))
	expectRound(t, folder, 10)
}

func TestARestoredOrCopiedStateTakesNoRoundsFromMemory(t *testing.T) {
	folder, _ := inMemory(t)
	copied := Folder(t.TempDir())
	check(t, os.CopyFS(string(copied), os.DirFS(string(folder))))
	expectRound(t, copied, 3)

	var backup bytes.Buffer
	check(t, Backup(&backup, copied, func(_ string, read func()) { read() }))
	_, err := folder.Restore(&backup, true, "")
	check(t, err)
	expectRound(t, folder, 3)
}

// Linux writes a file back once it has been dirty for half a minute, so no unsynced one may grow that old.
func TestUnsyncedSavesLeaveTheSyncedSlotsAloneAndTheirOwnFilesYoung(t *testing.T) {
	folder, slots := folderAtRound(t, 3)
	synced := slots.synced
	for round := uint64(4); round <= 9; round++ {
		before := slots.newest.path
		if round%2 == 1 {
			slots.unsynced[len(slots.unsynced)-1].created = time.Now().Add(-2 * renewAfter)
		}
		check(t, slots.Save(snapshotAt(round), never))
		if _, err := os.Stat(before); slots.synced != synced || (err != nil) != (round%2 == 1) {
			t.Errorf("round %d: the slots are %v, and the file before: %v", round, slots.synced, err)
		}
	}
	copied := Folder(t.TempDir())
	check(t, os.CopyFS(string(copied), os.DirFS(string(folder))))
	expectRound(t, copied, 9)

	check(t, slots.Save(snapshotAt(10), always))
	if left, _ := os.ReadDir(slots.dir); len(left) != slotCount {
		t.Errorf("a synced save leaves %v", left)
	}
}
