package store

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/robustgd/robustgd/transport"
)

func backupOf(t *testing.T, f Folder) []byte {
	var backup bytes.Buffer
	check(t, Backup(&backup, f, func(_ string, read func()) { read() }))
	return backup.Bytes()
}

// contents lists each file below dir but the lock, with its bytes.
func contents(t *testing.T, dir string) (all []string) {
	check(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if data, _ := os.ReadFile(path); entry.Name() != "lock" {
			all = append(all, path+string(data))
		}
		return err
	}))
	return all
}

func TestRestoreReplacesWhatTheBackupHoldsAndNothingElse(t *testing.T) {
	from, _ := folderAtRound(t, 7)
	m := from.Model("m")
	_, _, err := m.Load()
	check(t, errors.Join(err, m.Keep(), m.AppendAlerts(alertWithID(3)), from.Record(enrolling("new")), from.SaveAuthority(Authority{"c", "k"})))
	to, _ := folderAtRound(t, 20)
	check(t, errors.Join(to.Record(enrolling("old")), to.Model("other").Create(snapshotAt(2))))

	before := contents(t, string(to))
	if _, err := to.Restore(bytes.NewReader(backupOf(t, from)), false, ""); err == nil || !strings.Contains(err.Error(), "models/m, clients.jsonl") || !slices.Equal(before, contents(t, string(to))) {
		t.Fatal(err)
	}
	_, err = to.Restore(bytes.NewReader(backupOf(t, from)), true, "")
	check(t, errors.Join(err, to.CheckWhole()))
	m = to.Model("m")
	snapshot, damage, _ := m.Load()
	kept, _ := m.Recall(7)
	alerts, _ := m.Alerts()
	journal, _ := to.Enrolments()
	enrolled := journal.Live()
	ca, _ := to.Authority()
	models, _ := to.Models()
	if snapshot.Round != 7 || damage != nil || kept.Round != 7 || alerts[0].ID != 3 || len(enrolled) != 2 || enrolled[1].Name != "new" || ca.Key != "k" || len(models) != 2 {
		t.Fatal(snapshot.Round, damage, enrolled, ca, models)
	}
}

func archiveOf(t *testing.T, mark string, entry tar.Header) []byte {
	var backup bytes.Buffer
	compressed := gzip.NewWriter(&backup)
	a := archive{tar.NewWriter(compressed)}
	check(t, errors.Join(a.addBytes(backupMark, []byte(mark)), a.WriteHeader(&entry), a.Close(), compressed.Close()))
	return backup.Bytes()
}

func TestABadBackupChangesNothing(t *testing.T) {
	from, _ := folderAtRound(t, 7)
	whole := backupOf(t, from)
	outer := t.TempDir()
	to := Folder(filepath.Join(outer, "state"))
	check(t, to.Model("m").Create(snapshotAt(2)))

	bad := [][]byte{nil, []byte("text"), archiveOf(t, `{"format":99}`, tar.Header{Name: "ca.pem"})}
	for _, entry := range []tar.Header{
		{Name: "../../outside"}, {Name: filepath.Join(outer, "outside")}, {Name: "models/../../../outside/slot-0"}, {Name: "ca.pem\n"},
		{Name: "ca.pem", Typeflag: tar.TypeSymlink, Linkname: outer}, {Name: "models/m/slot-0"}, {Name: "models/m/alerts.jsonl"}, {Name: "clients/a.json"},
	} {
		bad = append(bad, archiveOf(t, string(formatLine()), entry))
	}
	for at := 20; at < len(whole); at += len(whole) / 12 {
		flipped := slices.Clone(whole)
		flipped[at] ^= 0x55
		bad = append(bad, whole[:at], flipped)
	}
	before := contents(t, outer)
	for i, backup := range append(bad, whole[:len(whole)-1]) {
		if _, err := to.Restore(bytes.NewReader(backup), true, ""); err == nil || !slices.Equal(before, contents(t, outer)) {
			t.Fatalf("case %d: %v", i, err)
		}
	}
}

func TestWhatRootRestoresBelongsToTheFoldersOwner(t *testing.T) {
	from, _ := folderAtRound(t, 1)
	to := t.TempDir()
	if os.Chown(to, 61234, 61234) != nil {
		t.Skip("only root can give files away")
	}
	_, err := Folder(to).Restore(bytes.NewReader(backupOf(t, from)), false, "")
	check(t, errors.Join(err, filepath.Walk(to, func(path string, info fs.FileInfo, err error) error {
		if info.Sys().(*syscall.Stat_t).Uid != 61234 || path != to && info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s has mode %v, or another owner", path, info.Mode())
		}
		return err
	})))
}

func TestARestoreThatCannotMoveAModelChangesNothing(t *testing.T) {
	from, _ := folderAtRound(t, 7)
	to := Folder(t.TempDir())
	otherDisk, err := os.MkdirTemp("/dev/shm", "robustgd") //nolint:usetesting // it must be on another file system
	if err != nil {
		t.Skip(err)
	}
	defer os.RemoveAll(otherDisk)
	check(t, errors.Join(os.Symlink(otherDisk, to.path("models")), to.Model("m").Create(snapshotAt(2)), to.Record(enrolling("old"))))
	if err := os.Link(to.path(journalFile), to.path("models", "probe")); !errors.Is(err, syscall.EXDEV) {
		t.Skip("there is no second file system")
	}

	before := append(contents(t, string(to)), contents(t, otherDisk)...)
	_, err = to.Restore(bytes.NewReader(backupOf(t, from)), true, "")
	if after := append(contents(t, string(to)), contents(t, otherDisk)...); !errors.Is(err, syscall.EXDEV) || !slices.Equal(before, after) {
		t.Fatalf("%d of %d files are left after: %v", len(after), len(before), err)
	}
}

func enrolling(name string) Change {
	return Change{Event: "client_enrolled", Granted: []Grant{{transport.Enrolment{Name: name}, "1"}}}
}

func TestAChangeThatACrashCutShortNeverHappened(t *testing.T) {
	f := Folder(t.TempDir())
	first, second := encodeJSON(enrolling("a")), encodeJSON(enrolling("torn-and-longer-than-the-next"))
	for cut := 0; cut < len(second); cut += 7 {
		check(t, os.WriteFile(f.path(journalFile), slices.Concat(first, second[:cut]), 0o600))
		before, err := f.Enrolments()
		check(t, errors.Join(err, f.Record(enrolling("b"))))
		after, err := f.Enrolments()
		if err != nil || len(before) != 1 || len(after) != 2 || after.Live()[1].Name != "b" {
			t.Fatal(cut, before, after, err)
		}
	}
	check(t, os.WriteFile(f.path(journalFile), slices.Concat(second[5:], first), 0o600))
	if _, err := f.Enrolments(); !errors.Is(err, errDamaged) {
		t.Fatalf("a damaged line, which may be a revocation, gave %v", err)
	}
}
