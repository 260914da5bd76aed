package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
)

// privateFile is the draft of a file that holds a secret. Nothing is at its path, or the old file stays, until commit.
type privateFile struct {
	*renameio.PendingFile
	folder string
}

func newPrivateFile(path string) (privateFile, error) {
	folder := filepath.Dir(path)
	draft, err := renameio.NewPendingFile(path, renameio.WithTempDir(folder), renameio.WithStaticPermissions(0o600))
	if err != nil {
		err = fmt.Errorf("cannot write %s: %w", path, err)
	}
	return privateFile{draft, folder}, err
}

func (f privateFile) commit() error {
	if err := f.CloseAtomicallyReplace(); err != nil {
		return err
	}
	return syncFolder(f.folder)
}

// discard does nothing after a commit.
func (f privateFile) discard() { _ = f.Cleanup() } // a draft that stays is private too

// syncFolder makes the names of new files outlast a power cut. It passes over a folder that may only be written to.
func syncFolder(path string) error {
	folder, err := os.Open(path)
	if errors.Is(err, os.ErrPermission) {
		return nil
	} else if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}
