package store

import (
	"errors"
	"io/fs"
)

// revokedFile lists the names that were revoked while a model's state could not be told: the daemon was stopped,
// or the state is from an earlier backup.
const revokedFile = "revoked.json"

type revoked struct {
	Names []string `json:"names"`
}

// Revoked returns the names that a model has yet to forget.
func (f Folder) Revoked(model string) ([]string, error) {
	r, err := readJSON[revoked](f.path("models", model, revokedFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return r.Names, err
}

// NoteRevoked adds names to those of every model.
func (f Folder) NoteRevoked(names []string) error {
	if len(names) == 0 {
		return nil
	}
	models, err := f.Models()
	for _, model := range models {
		earlier, readErr := f.Revoked(model)
		err = errors.Join(err, readErr, writeJSON(f.path("models", model, revokedFile), revoked{append(earlier, names...)}),
			f.handOver("models/"+model+"/"+revokedFile))
	}
	return err
}

// ClearRevoked follows a synced save of a model that has forgotten them.
func (f Folder) ClearRevoked(model string) error {
	return errors.Join(remove(f.path("models", model, revokedFile)), syncDir(f.path("models", model)))
}
