package store

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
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

func (f files) Newest() Checkpoint { return f.held }

// Keep copies a slot as it is, so it needs no memory, and a checkpoint can stand in for a slot.
// The draft has a fixed name, so that crashes leave one at most.
func (f files) Keep() error {
	slot, err := os.Open(f.path(f.newest))
	if err != nil {
		return err
	}
	defer slot.Close()
	draft := filepath.Join(f.checkpointDir(), ".draft")
	defer os.Remove(draft)
	if err := writeFile(draft, io.LimitReader(slot, f.held.Bytes)); err != nil {
		return err
	}
	if err := os.Rename(draft, f.checkpointPath(f.held.Round)); err != nil {
		return err
	}
	return syncDir(f.checkpointDir())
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

func (f files) Recall(round uint64) (*Snapshot, error) {
	file, err := os.Open(f.checkpointPath(round))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	size, err := lengthOf(file)
	if err != nil {
		return nil, err
	}
	snapshot, err := ReadSnapshot(file, size)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file.Name(), err)
	}
	return snapshot, nil
}

func (f files) Drop(round uint64) error {
	if err := os.Remove(f.checkpointPath(round)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
