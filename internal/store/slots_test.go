package store

import (
	"encoding/binary"
	"hash/crc32"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/robustgd/robustgd/internal/round"
)

// snapshotAt returns a snapshot whose length and contents both depend on the round.
func snapshotAt(round uint64) *Snapshot {
	model := slices.Repeat([]float64{float64(round)}, 1000+600*int(round%3))
	return &Snapshot{Round: round, Vectors: map[string][]float64{ModelVector: model}}
}

func never(int64) bool { return false }

// folderAtRound returns a state folder whose model "m" has been saved at each round up to this one.
func folderAtRound(t testing.TB, round uint64) (Folder, *Slots) {
	folder := Folder(t.TempDir())
	slots := folder.Slots("m")
	check(t, slots.Create(snapshotAt(0)))
	for r := range round {
		check(t, slots.Save(snapshotAt(r+1), always))
	}
	return folder, slots
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func rewrite(t *testing.T, path string, change func([]byte) []byte) {
	data, err := os.ReadFile(path)
	check(t, err)
	check(t, os.WriteFile(path, change(data), 0o600))
}

// Each save reuses the memory of the last. A large fleet's index is compressed, and a large model is summed by a thread.
func TestStatesOfEverySizeFollowEachOther(t *testing.T) {
	folder, slots := folderAtRound(t, 0)
	for i, size := range []struct{ clients, values int }{{3000, 10}, {2, 200_000}, {2000, 200_000}, {2, 10}} {
		s := &Snapshot{Round: uint64(i), Vectors: map[string][]float64{ModelVector: slices.Repeat([]float64{float64(i)}, size.values)}}
		s.Rounds.Clients = slices.Repeat([]round.ClientState{{Name: strings.Repeat("a", 20+i)}}, size.clients)
		check(t, slots.Save(s, always))
		loaded, damage, err := folder.Slots("m").Load()
		check(t, err)
		if len(damage) > 0 || !reflect.DeepEqual(loaded.Vectors, s.Vectors) || !reflect.DeepEqual(loaded.Rounds, s.Rounds) {
			t.Errorf("%+v came back as another state: %v", size, damage)
		}
		if index := slots.held.Bytes - 8*int64(size.values); index > 3*pageSize {
			t.Errorf("%+v takes %d bytes beside the model", size, index)
		}
	}
}

func TestAnyDamageToTheNewestCopyFallsBackLoudly(t *testing.T) {
	folder, slots := folderAtRound(t, 7)
	path := slots.newest.path
	whole, err := os.ReadFile(path)
	check(t, err)
	damaged := [][]byte{nil, whole[:10], whole[:len(whole)-1]}
	for at := 0; at < len(whole); at += max(1, min(at/16, len(whole)-1-at)) {
		data := slices.Clone(whole)
		data[at] ^= 1 << (at % 8)
		damaged = append(damaged, data)
	}
	for i, data := range damaged {
		check(t, os.WriteFile(path, data, 0o600))
		got, damage, err := folder.Slots("m").Load()
		if err != nil || got.Round != 6 || len(damage) != 1 || !strings.Contains(damage[0], path) {
			t.Fatalf("case %d: %+v, damage %q, %v", i, got, damage, err)
		}
	}
}

func TestANewHeaderOnAnOldBodyIsDamage(t *testing.T) {
	folder, slots := folderAtRound(t, 7)
	next, err := snapshotAt(5).Encode(99) // as long as the oldest copy
	check(t, err)
	rewrite(t, slices.MinFunc(slots.synced[:], bySequence).path, func(data []byte) []byte { return slices.Concat(next.parts[0], data[headerSize:]) })
	if got, damage, err := folder.Slots("m").Load(); err != nil || got.Round != 7 || len(damage) != 1 {
		t.Fatalf("%+v, damage %q, %v", got, damage, err)
	}
}

func TestAModelWithNoWholeCopyIsNotStartedAfresh(t *testing.T) {
	for name, destroy := range map[string]func(string) error{"removed": os.Remove, "emptied": func(p string) error { return os.Truncate(p, 0) }} {
		folder, slots := folderAtRound(t, 2)
		for slot := range slotCount {
			check(t, destroy(slots.path(slot)))
		}
		if got, _, err := folder.Slots("m").Load(); got != nil || err == nil || !strings.Contains(err.Error(), "every copy") {
			t.Errorf("%s: %+v, %v", name, got, err)
		}
	}
}

func TestANewerFormatIsNotFallenBackFrom(t *testing.T) {
	folder, slots := folderAtRound(t, 2)
	rewrite(t, slots.newest.path, func(data []byte) []byte {
		binary.LittleEndian.PutUint32(data[4:], Format+1)
		binary.LittleEndian.PutUint32(data[32:], crc32.ChecksumIEEE(data[:32]))
		return data
	})
	if _, _, err := folder.Slots("m").Load(); err == nil || !strings.Contains(err.Error(), "newer robustgd") {
		t.Fatalf("got %v", err)
	}
}

func TestAFirstSaveThatWasCutShortLeavesNoModel(t *testing.T) {
	for writes := 0; ; writes++ {
		folder, disk := Folder(t.TempDir()), &failingDisk{left: writes}
		slots := folder.Slots("m")
		slots.open = disk.open
		created := slots.Create(snapshotAt(0)) == nil
		got, damage, err := folder.Slots("m").Load()
		if err != nil || len(damage) > 0 || (got != nil) != created {
			t.Fatalf("after %d writes: %+v, %q, %v", writes, got, damage, err)
		}
		if created {
			return
		}
	}
}

// failingDisk lets some writes through to real files, and cuts the next one short.
type failingDisk struct{ left int }

func (d *failingDisk) open(path string, flag int) (file, error) {
	f, err := openFile(path, flag)
	return failingFile{f, d}, err
}

type failingFile struct {
	file
	disk *failingDisk
}

func (f failingFile) Write(p []byte) (int, error) {
	if f.disk.left--; f.disk.left < 0 {
		n, _ := f.file.Write(p[:len(p)/2])
		return n, os.ErrClosed
	}
	return f.file.Write(p)
}

func TestASecondDaemonIsRefused(t *testing.T) {
	folder := Folder(t.TempDir())
	unlock, err := folder.Lock()
	check(t, err)
	if _, err := folder.Lock(); err == nil || !strings.Contains(err.Error(), "another robustgd") {
		t.Fatalf("got %v", err)
	}
	during, _ := folder.InUse()
	check(t, unlock())
	if after, _ := folder.InUse(); !during || after {
		t.Fatalf("in use: %v while locked, %v after", during, after)
	}
}
