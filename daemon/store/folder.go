// Package store keeps the daemon's state in a folder:
//
//	lock                    held by the one daemon that uses the folder
//	admin.json              the credential with which commands reach that daemon
//	authority.json, ca.pem  its certificate authority, once it has used TLS
//	clients/NAME.json       one enrolment each
//	models/NAME/slot-0..2   the model's three latest snapshots
//	models/NAME/alerts*     its alert history
//	models/NAME/checkpoints earlier snapshots, named by their rounds
package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
	"github.com/google/renameio/v2"
)

// Format is the version of the files that this package writes.
const Format = 1

// Folder is the path of a state folder.
type Folder string

func (f Folder) path(parts ...string) string {
	return filepath.Join(append([]string{string(f)}, parts...)...)
}

// Lock creates the folder if need be, and keeps other daemons out of it until unlock is called.
func (f Folder) Lock() (unlock func() error, err error) {
	if err := makeDir(string(f)); err != nil {
		return nil, err
	}
	// A daemon that was just killed, or a command that is asking InUse, lets go within moments.
	ctx, cancel := context.WithTimeout(context.Background(), 500*time.Millisecond)
	defer cancel()
	lock := flock.New(f.path("lock"))
	if _, err := lock.TryLockContext(ctx, 10*time.Millisecond); errors.Is(err, context.DeadlineExceeded) {
		return nil, fmt.Errorf("the state folder %s is in use by another robustgd: stop that one, or set another state_dir", f)
	} else if err != nil {
		return nil, fmt.Errorf("locking the state folder: %w", err)
	}
	return lock.Unlock, nil
}

// InUse reports whether a daemon is running on the folder.
func (f Folder) InUse() (bool, error) {
	lock := flock.New(f.path("lock"), flock.SetFlag(os.O_RDONLY))
	free, err := lock.TryRLock()
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return false, nil
	case errors.Is(err, fs.ErrPermission):
		return false, fmt.Errorf("%w; run as the daemon's user or with sudo, or pass --creds", err)
	case err != nil:
		return false, err
	}
	return !free, lock.Unlock()
}

// makeDir creates a private folder whose name survives a power cut.
func makeDir(path string) error {
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	parent := filepath.Dir(path)
	if err := makeDir(parent); err != nil {
		return err
	}
	if err := os.Mkdir(path, 0o700); err != nil {
		return err
	}
	return syncDir(parent)
}

// replaceFile writes a private file so that a power cut leaves the whole old one or the whole new one.
func replaceFile(path string, data []byte) error {
	dir := filepath.Dir(path)
	if err := renameio.WriteFile(path, data, 0o600, renameio.WithTempDir(dir)); err != nil {
		return err
	}
	return syncDir(dir)
}

func syncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// ErrNewerFormat is never a reason to fall back to an older copy, which would silently undo a later version's work.
var ErrNewerFormat = errors.New("it was written by a newer robustgd; upgrade this one")

// CheckFormat refuses what a later version wrote.
func CheckFormat(version uint32) error {
	if version > Format {
		return fmt.Errorf("its format is %d and this version reads up to %d, so %w", version, Format, ErrNewerFormat)
	}
	return nil
}
