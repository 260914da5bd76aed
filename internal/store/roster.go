package store

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/robustgd/robustgd/internal/round"
)

// RosterInterval spaces the writes of a roster of so many clients, so that they stay near 50 MB a day at most.
func RosterInterval(clients int) time.Duration {
	const perClient = 100 * time.Millisecond // at about 60 bytes each
	return max(10*time.Minute, time.Duration(clients)*perClient)
}

// EncodeRoster returns a roster as a unit, which gives it a format and a checksum.
func EncodeRoster(roster []round.ClientState) ([]byte, error) {
	return (&Snapshot{Rounds: round.State{Clients: roster}}).Bytes()
}

// DecodeRoster reads what [EncodeRoster] wrote.
func DecodeRoster(unit []byte) ([]round.ClientState, error) {
	s, err := ReadSnapshot(bytes.NewReader(unit), int64(len(unit)))
	if err != nil {
		return nil, err
	}
	return s.Rounds.Clients, nil
}

func (f files) rosterPath() string { return filepath.Join(f.dir, "roster") }

func (f files) Roster() ([]round.ClientState, error) {
	unit, err := os.ReadFile(f.rosterPath())
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return DecodeRoster(unit)
}

func (f files) SaveRoster(roster []round.ClientState) error {
	unit, err := EncodeRoster(roster)
	if err != nil {
		return err
	}
	return replaceFile(f.rosterPath(), unit)
}
