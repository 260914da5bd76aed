package store

import (
	"bytes"
	"flag"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"testing"
	"time"
)

var powerCuts = flag.Int("powercuts", 2000, "crashes and power cuts to simulate")

// volatileDisk is a page cache over a disk. A crash loses nothing that was written, and a power cut
// leaves each unsynced sector old, new or scrambled.
type volatileDisk struct {
	cache, platter map[string][]byte
	random         *rand.Rand
	stopIn         int // operations until the process dies
}

func (d *volatileDisk) open(path string, _ int) (file, error) {
	return &volatileFile{disk: d, path: path}, nil
}

// remove leaves the platter alone, so a power cut may bring the file back.
func (d *volatileDisk) remove(path string) error {
	if d.dead() {
		return os.ErrClosed
	}
	if d.random.IntN(2) == 0 { // the kernel had written it back
		d.platter[path] = d.cache[path]
	}
	d.cache[path] = nil
	return nil
}

func (d *volatileDisk) dead() bool {
	d.stopIn--
	return d.stopIn < 0
}

func (d *volatileDisk) cutPower() {
	const sector = 512
	for _, path := range slices.Sorted(maps.Keys(d.cache)) {
		written, old := d.cache[path], d.platter[path]
		if bytes.Equal(written, old) {
			continue
		}
		left := slices.Clone([][]byte{old, written, written}[d.random.IntN(3)])
		for tears := d.random.IntN(3); tears > 0 && len(left) > 0; tears-- {
			at := d.random.IntN(len(left)/sector+1) * sector
			source := [][]byte{old, written, bytes.Repeat([]byte{0xff}, len(left))}[d.random.IntN(3)]
			if at < min(len(source), len(left)) {
				copy(left[at:], source[at:min(at+sector, len(source))])
			}
		}
		d.cache[path], d.platter[path] = left, slices.Clone(left)
	}
}

type volatileFile struct {
	disk *volatileDisk
	path string
	at   int
}

func (f *volatileFile) Read(p []byte) (int, error) {
	n := copy(p, f.disk.cache[f.path][f.at:])
	if f.at += n; n == 0 {
		return 0, io.EOF
	}
	return n, nil
}

func (f *volatileFile) Write(p []byte) (n int, err error) {
	if f.disk.dead() {
		p, err = p[:f.disk.random.IntN(len(p)+1)], os.ErrClosed
	}
	data := f.disk.cache[f.path]
	data = append(data, make([]byte, max(0, f.at+len(p)-len(data)))...)
	f.at += copy(data[f.at:], p)
	f.disk.cache[f.path] = data
	return len(p), err
}

func (f *volatileFile) Seek(_ int64, whence int) (int64, error) {
	f.at = map[int]int{io.SeekEnd: len(f.disk.cache[f.path])}[whence]
	return int64(f.at), nil
}

func (f *volatileFile) Truncate(size int64) error {
	if f.disk.dead() {
		return os.ErrClosed
	}
	f.disk.cache[f.path] = f.disk.cache[f.path][:size]
	return nil
}

func (f *volatileFile) Sync() error {
	if f.disk.dead() {
		return os.ErrClosed
	}
	f.disk.platter[f.path] = slices.Clone(f.disk.cache[f.path])
	return nil
}

func (f *volatileFile) Close() error { return nil }

// The process dies at a random write or sync, again and again, and half of the time the power goes with it.
func TestCrashesAndPowerCutsLoseNoMoreThanPromised(t *testing.T) {
	folder, created := folderAtRound(t, 0)
	disk := &volatileDisk{cache: map[string][]byte{}, platter: map[string][]byte{}, random: rand.New(rand.NewPCG(1, 2))}
	for slot := range slotCount {
		data, err := os.ReadFile(created.path(slot))
		check(t, err)
		disk.cache[created.path(slot)], disk.platter[created.path(slot)] = data, slices.Clone(data)
	}

	var promised, synced uint64
	for life := range *powerCuts {
		slots := folder.Slots("m")
		slots.open, slots.remove, disk.stopIn = disk.open, disk.remove, disk.random.IntN(30)
		got, _, err := slots.Load()
		if err != nil || got.Round < promised || !slices.Equal(got.Vectors[ModelVector], snapshotAt(got.Round).Vectors[ModelVector]) {
			t.Fatalf("life %d: wanted round %d or later, whole; got %v", life, promised, err)
		}
		if slots.Secure() == nil {
			promised, synced = got.Round, got.Round
			for round := got.Round + 1; ; round++ {
				sync := disk.random.IntN(5) == 0
				if len(slots.unsynced) > 0 && disk.random.IntN(3) == 0 {
					slots.unsynced[disk.random.IntN(len(slots.unsynced))].created = time.Time{}
				}
				if slots.Save(snapshotAt(round), func(int64) bool { return sync }) != nil {
					break
				}
				if promised = round; sync {
					synced = round
				}
			}
		}
		if disk.random.IntN(2) == 0 {
			disk.cutPower()
			promised = synced
		}
	}
	if synced < uint64(*powerCuts)/2 {
		t.Fatalf("only %d rounds were played", synced)
	}
}
