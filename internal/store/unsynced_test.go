package store

import (
	"bytes"
	"os"
	"testing"
)

// inMemory returns a model that has round 3 on the disk, and rounds 4 to 9 in memory.
func inMemory(t *testing.T) (Folder, files) {
	if _, err := os.Stat("/dev/shm"); err != nil {
		t.Skip(err)
	}
	folder, _ := folderAtRound(t, 3)
	m := expectRound(t, folder, 3)
	m.SpareFlash(true)
	for round := uint64(4); round <= 9; round++ {
		check(t, m.Save(snapshotAt(round), func(int64) bool { return false }))
	}
	if onDisk, _, err := folder.Slots("m").Load(); err != nil || onDisk.Round != 3 {
		t.Fatal(onDisk, err)
	}
	dir := m.latest().dir
	t.Cleanup(func() { check(t, os.RemoveAll(dir)) })
	return folder, m
}

func expectRound(t *testing.T, folder Folder, round uint64) files {
	t.Helper()
	m := folder.Model("m").(files)
	if got, damage, err := m.Load(); err != nil || damage != nil || got.Round != round || m.Newest().Round != round {
		t.Fatalf("want round %d, got %+v, %v, %v", round, got, damage, err)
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
	if _, err := os.Stat(killed.latest().dir); err == nil {
		t.Error("the copies in memory are left behind")
	}
	expectRound(t, folder, 9)
}

func TestATornOrLostSaveInMemoryFallsBack(t *testing.T) {
	folder, m := inMemory(t)
	rewrite(t, m.latest().path(m.latest().newest), func(data []byte) []byte { return data[:len(data)/2] })
	expectRound(t, folder, 8)
	check(t, os.RemoveAll(m.latest().dir))
	expectRound(t, folder, 3)
	check(t, m.Save(snapshotAt(10), func(int64) bool { return false }))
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
