package store

import (
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/robustgd/robustgd/internal/round"
)

// Store is where the models live: a [Folder], or JetStream.
type Store interface {
	// Models lists those that have a state, whether or not the config still has them.
	Models() ([]string, error)
	Model(name string) Model
}

// Model is all that is stored of one model. One goroutine uses it; only Alerts may be called by others.
// Call Load first, and then Create or Secure before any other change.
type Model interface {
	// Location says where the state is, for messages.
	Location() string
	// Load returns the newest whole snapshot, or nil for a model that has never run. It changes nothing.
	// damage describes each copy that was passed over and may have been newer.
	Load() (snapshot *Snapshot, damage []string, err error)
	// Create stores the first snapshot of a model.
	Create(*Snapshot) error
	// Secure makes what Load returned the state that the next saves are sure to follow.
	Secure() error
	// Save replaces the snapshot, as one unit. A store that has the choice syncs if shouldSync says so for its size.
	Save(snapshot *Snapshot, shouldSync func(size int64) bool) error

	// Alerts returns the latest alerts, in rising order.
	Alerts() ([]Alert, error)
	AppendAlerts([]Alert) error

	// Roster returns every client that was known at the last SaveRoster, or nil.
	Roster() ([]round.ClientState, error)
	SaveRoster([]round.ClientState) error

	// Newest describes the snapshot that was loaded or saved last.
	Newest() Checkpoint
	// Keep makes a durable checkpoint of that snapshot, in place of any of the same round.
	Keep() error
	// KeepAs does so for any snapshot, and dates it.
	KeepAs(snapshot *Snapshot, made time.Time) error
	// Checkpoints lists them by rising round.
	Checkpoints() ([]Checkpoint, error)
	Recall(round uint64) (*Snapshot, error)
	Drop(round uint64) error

	// Attach makes a snapshot durable under a name, in place of any other. Such attachments change far less often than the state.
	Attach(name string, snapshot *Snapshot) error
	// Attachment fails with [fs.ErrNotExist] if there is none.
	Attachment(name string) (*Snapshot, error)
	Attachments() ([]string, error)
	Detach(name string) error
}

// Overwrite syncs a snapshot into every copy of the state, so that none from before can be fallen back on.
func Overwrite(m Model, snapshot *Snapshot) error {
	for range slotCount {
		if err := m.Save(snapshot, always); err != nil {
			return err
		}
	}
	return nil
}

var (
	// ErrDeposed says that the model may now be another daemon's, so that no write can be tried again.
	ErrDeposed = errors.New("this daemon no longer leads the model")
	// ErrUnreachable says nothing about the state itself.
	ErrUnreachable = errors.New("the store is not answering")
)

// IsDamage reports whether an error in reading a checkpoint or an attachment means that it is beyond use, or gone.
func IsDamage(err error) bool {
	return err != nil && !errors.Is(err, ErrUnreachable) && !errors.Is(err, fs.ErrPermission)
}

// Checkpoint is a snapshot that is kept for a rollback.
type Checkpoint struct {
	Round uint64    `json:"round"`
	Time  time.Time `json:"ts"`
	Bytes int64     `json:"bytes"`
}

// Format is the version of what is stored, in files or in JetStream.
const Format = 2

// ErrNewerFormat is never a reason to fall back to an older copy, which would silently undo a later version's work.
var ErrNewerFormat = errors.New("it was written by a newer robustgd; upgrade this one")

// CheckFormat refuses what a later version wrote.
func CheckFormat(version uint32) error {
	if version > Format {
		return fmt.Errorf("its format is %d and this version reads up to %d, so %w", version, Format, ErrNewerFormat)
	}
	return nil
}
