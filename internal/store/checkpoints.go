package store

import (
	"bufio"
	"cmp"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"
)

func (f files) checkpointDir() string { return filepath.Join(f.dir, "checkpoints") }

func (f files) checkpointPath(round uint64) string {
	return filepath.Join(f.checkpointDir(), strconv.FormatUint(round, 10))
}

// Keep copies a slot as it is, so it needs no memory, and a checkpoint can stand in for a slot.
func (f files) Keep() error {
	slot, err := os.Open(f.newest.path)
	if err != nil {
		return err
	}
	defer slot.Close()
	return install(f.checkpointPath(f.held.Round), bufio.NewReader(io.LimitReader(slot, f.held.Bytes)))
}

func (f files) KeepAs(snapshot *Snapshot, made time.Time) error {
	path := f.checkpointPath(snapshot.Round)
	if err := installSnapshot(path, snapshot); err != nil {
		return err
	}
	return os.Chtimes(path, made, made)
}

func (f files) Checkpoints() (all []Checkpoint, err error) {
	entries, err := readDir(f.checkpointDir())
	for _, entry := range entries {
		round, notARound := strconv.ParseUint(entry.Name(), 10, 64)
		if info, gone := entry.Info(); notARound == nil && gone == nil {
			all = append(all, Checkpoint{round, info.ModTime().UTC().Truncate(time.Second), info.Size()})
		}
	}
	slices.SortFunc(all, func(a, b Checkpoint) int { return cmp.Compare(a.Round, b.Round) })
	return all, err
}

func (f files) Recall(round uint64) (*Snapshot, error) { return readUnit(f.checkpointPath(round)) }

func (f files) Drop(round uint64) error { return remove(f.checkpointPath(round)) }
