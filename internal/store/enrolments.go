package store

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/robustgd/robustgd/transport"
)

const (
	// journalFile has one [Change] a line. A line counts once its newline is there, so a change is all or nothing.
	journalFile = "clients.jsonl"
	// format1Clients is the folder in which format 1 kept a file for each user. It counts until there is a journal.
	format1Clients = "clients"
)

// Grant is one password of one user.
type Grant struct {
	transport.Enrolment
	ID string `json:"id"`
}

// GrantID names a [Grant].
type GrantID struct {
	Name string `json:"name"`
	ID   string `json:"id"`
}

// Key returns the name by which a change ends the grant.
func (g Grant) Key() GrantID { return GrantID{g.Name, g.ID} }

// Change is one operator's action on the enrolments.
type Change struct {
	Event   string    `json:"event,omitzero"` // none for the users that format 1 had
	Time    time.Time `json:"ts,omitzero"`
	By      string    `json:"by,omitzero"`
	Granted []Grant   `json:"granted,omitempty"`
	Ended   []GrantID `json:"ended,omitempty"`
}

// Enrolments is the journal of every change to the users. A grant that has ended never counts again, so the order of the
// changes does not matter, and two journals can be merged with no clock.
type Enrolments []Change

// Live returns the grants that have not ended.
func (j Enrolments) Live() (live []Grant) {
	passed := j.ended()
	for _, c := range j {
		for _, g := range c.Granted {
			if !passed[g.Key()] {
				live, passed[g.Key()] = append(live, g), true
			}
		}
	}
	return live
}

func (j Enrolments) ended() map[GrantID]bool {
	all := map[GrantID]bool{}
	for _, c := range j {
		for _, id := range c.Ended {
			all[id] = true
		}
	}
	return all
}

func (j Enrolments) encode() (lines []byte) {
	for _, c := range j {
		lines = append(lines, encodeJSON(c)...)
	}
	return lines
}

// Enrolments returns the changes to the enrolments. Beside an error it returns those that could be read.
func (f Folder) Enrolments() (j Enrolments, err error) {
	data, err := os.ReadFile(f.path(journalFile))
	if errors.Is(err, fs.ErrNotExist) {
		return f.format1Enrolments()
	}
	for line := range bytes.Lines(wholeLines(data)) {
		var c versioned[Change]
		if json.Unmarshal(line, &c) != nil || c.Format == 0 {
			err = fmt.Errorf("%s is %w: restore a backup", f.path(journalFile), errDamaged)
		} else if newer := CheckFormat(c.Format); newer != nil {
			return nil, fmt.Errorf("%s: %w", f.path(journalFile), newer)
		} else {
			j = append(j, c.Value)
		}
	}
	return j, err
}

func wholeLines(data []byte) []byte { return data[:bytes.LastIndexByte(data, '\n')+1] }

func (f Folder) format1Enrolments() (Enrolments, error) {
	if !f.has(format1Clients) {
		return nil, nil
	}
	entries, err := readDir(f.path(format1Clients))
	var users Change
	for _, entry := range entries {
		name, isJSON := strings.CutSuffix(entry.Name(), ".json")
		if !isJSON || !transport.ValidName(name) { // such as the draft of a write that a crash cut short
			continue
		}
		e, failure := readJSON[transport.Enrolment](f.path(format1Clients, entry.Name()))
		if e.Name, err = name, errors.Join(err, failure); failure == nil {
			users.Granted = append(users.Granted, Grant{e, e.Hash})
		}
	}
	return Enrolments{users}, err
}

// Record adds a change to the journal, and syncs it. The caller holds the folder's lock.
func (f Folder) Record(c Change) error {
	if !f.has(journalFile) {
		j, err := f.format1Enrolments()
		if err == nil {
			err = replaceFile(f.path(journalFile), j.encode())
		}
		if err != nil {
			return err
		}
		_ = os.RemoveAll(f.path(format1Clients)) // what stays is never read again
	}
	file, err := os.OpenFile(f.path(journalFile), os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	end, err := dropTornLine(file)
	if err != nil {
		return err
	}
	if _, err = file.WriteAt(encodeJSON(c), end); err == nil {
		err = file.Sync()
	}
	if err != nil {
		return errors.Join(err, file.Truncate(end))
	}
	return nil
}

// dropTornLine removes what a crash left of a last line, and returns the file's length.
func dropTornLine(file *os.File) (int64, error) {
	size, err := lengthOf(file)
	if err != nil || size == 0 {
		return 0, err
	}
	var last [1]byte
	if _, err := file.ReadAt(last[:], size-1); err != nil || last[0] == '\n' {
		return size, err
	}
	data, err := os.ReadFile(file.Name())
	if err != nil {
		return 0, err
	}
	size = int64(len(wholeLines(data)))
	return size, file.Truncate(size)
}
