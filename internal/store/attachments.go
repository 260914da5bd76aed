package store

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

func (f files) attachmentDir() string { return filepath.Join(f.dir, "attachments") }

func (f files) Attach(name string, snapshot *Snapshot) error {
	return installSnapshot(filepath.Join(f.attachmentDir(), name), snapshot)
}

func (f files) Attachment(name string) (*Snapshot, error) {
	return readUnit(filepath.Join(f.attachmentDir(), name))
}

func (f files) Attachments() (names []string, err error) {
	entries, err := readDir(f.attachmentDir())
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), ".") {
			names = append(names, entry.Name())
		}
	}
	return names, err
}

func (f files) Detach(name string) error { return remove(filepath.Join(f.attachmentDir(), name)) }

func installSnapshot(path string, snapshot *Snapshot) error {
	unit, err := snapshot.Encode(1)
	if err != nil {
		return err
	}
	return install(path, unit)
}

// install writes a file so that a power cut leaves the whole old one or the whole new one.
// The draft has a fixed name, so that crashes leave one at most.
func install(path string, content io.WriterTo) error {
	dir := filepath.Dir(path)
	draft := filepath.Join(dir, ".draft")
	defer os.Remove(draft)
	if err := writeFile(draft, content); err != nil {
		return err
	}
	if err := os.Rename(draft, path); err != nil {
		return err
	}
	return syncDir(dir)
}

func readUnit(path string) (*Snapshot, error) {
	file, err := os.Open(path)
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
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return snapshot, nil
}

func remove(path string) error {
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// Edit changes a model while no daemon runs on the folder.
func (f Folder) Edit(name string, change func(Model) error) (err error) {
	unlock, err := f.Lock()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, f.handOver("."), unlock()) }()
	return change(f.Model(name))
}
