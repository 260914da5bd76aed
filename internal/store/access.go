package store

import (
	"errors"
	"fmt"
	"os"

	"github.com/go-json-experiment/json"

	"github.com/robustgd/robustgd/internal/jsonx"
	"github.com/robustgd/robustgd/transport"
)

// versioned is a JSON object with the format beside its own keys.
type versioned[T any] struct {
	Format uint32 `json:"format"`
	Value  T      `json:",embed"` //nolint:staticcheck // it does not know this option of json v2
}

var errDamaged = errors.New("damaged")

func readJSON[T any](path string) (T, error) {
	var file versioned[T]
	data, err := os.ReadFile(path)
	if err != nil {
		return file.Value, err
	}
	if json.Unmarshal(data, &file) != nil || file.Format == 0 { // the decoder's error could quote a secret
		return file.Value, fmt.Errorf("%s is %w: restore it from a backup, or remove it", path, errDamaged)
	}
	if err := CheckFormat(file.Format); err != nil {
		return file.Value, fmt.Errorf("%s: %w", path, err)
	}
	return file.Value, nil
}

func encodeJSON[T any](value T) []byte {
	return append(jsonx.Marshal(versioned[T]{Format, value}), '\n')
}

func writeJSON[T any](path string, value T) error { return replaceFile(path, encodeJSON(value)) }

// Admin returns the credential with which commands reach the daemon.
func (f Folder) Admin() (transport.Credentials, error) {
	return readJSON[transport.Credentials](f.path("admin.json"))
}

// SaveAdmin stores that credential, in a file that only its owner reads.
func (f Folder) SaveAdmin(c transport.Credentials) error { return writeJSON(f.path("admin.json"), c) }

// Authority is the certificate and key of the daemon's own CA, in PEM.
type Authority struct {
	Cert string `json:"cert"`
	Key  string `json:"key"`
}

// Authority returns the stored CA, or an error that is [fs.ErrNotExist].
func (f Folder) Authority() (Authority, error) { return readJSON[Authority](f.path("authority.json")) }

// SaveAuthority stores the CA. It also puts the certificate alone in ca.pem, for clients that want a file.
func (f Folder) SaveAuthority(a Authority) error {
	if err := replaceFile(f.path("ca.pem"), []byte(a.Cert)); err != nil {
		return err
	}
	return writeJSON(f.path("authority.json"), a)
}

// HandOverAccess gives the files that root has made in enrolling to the folder's owner.
func (f Folder) HandOverAccess() (err error) {
	for _, name := range append([]string{"lock", journalFile}, accessFiles...) {
		if f.has(name) {
			err = errors.Join(err, f.handOver(name))
		}
	}
	return err
}
