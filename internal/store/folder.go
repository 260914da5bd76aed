// Package store says what is kept of a model, in [Model], and keeps the daemon's state in a [Folder]:
//
//	lock                    held by the one daemon that uses the folder
//	admin.json              the credential with which commands reach that daemon
//	authority.json, ca.pem  its certificate authority, once it has used TLS
//	clients.jsonl           every change to the enrolments
//	models/NAME/slot-0..2   the model's three latest synced snapshots
//	models/NAME/unsynced-*  any that followed them
//	models/NAME/alerts*     its alert history
//	models/NAME/roster      when each of its clients was last seen, and their rhythms
//	models/NAME/revoked*    names that it must forget when it next starts
//	models/NAME/checkpoints earlier snapshots, named by their rounds
//	models/NAME/attachments its history of rounds, best model and earlier experiments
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

	"github.com/robustgd/robustgd/transport"
)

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

// Models implements [Store].
func (f Folder) Models() (names []string, err error) {
	entries, err := readDir(f.path("models"))
	for _, entry := range entries {
		if transport.ValidName(entry.Name()) && !entry.Type().IsRegular() {
			names = append(names, entry.Name())
		}
	}
	return names, err
}

// Model implements [Store].
func (f Folder) Model(name string) Model { return files{f.Slots(name), f.History(name)} }

// files is a [Model] in a [Folder].
type files struct {
	*Slots
	history History
}

func (f files) Alerts() ([]Alert, error) { return f.history.Read() }

func (f files) AppendAlerts(alerts []Alert) error { return f.history.Append(alerts) }
