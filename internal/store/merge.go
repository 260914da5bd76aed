package store

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"
)

// Restored says what a restore did.
type Restored struct {
	Models []string `json:"models"`
	// Kept are the users that keep a password which the backup lacks, and LeftOut the backup's that stay revoked.
	Kept    []string `json:"kept,omitempty"`
	LeftOut []string `json:"left_out,omitempty"`
	// Uncertain says that the folder was new, another daemon's or damaged, so that it may lack a revocation.
	Uncertain bool `json:"uncertain,omitzero"`
	// Admitted are then the users who get in with the passwords that they had when the backup was made, at AsOf.
	Admitted []string  `json:"admitted,omitempty"`
	AsOf     time.Time `json:"as_of,omitzero"`
}

// keepNewerAccess brings an unpacked backup up to date with what the folder knows of passwords and keys.
func (f Folder) keepNewerAccess(staged Folder, by string) (r Restored, err error) {
	if !staged.has(journalFile) && !staged.has(format1Clients) { // a backup of JetStream has no users
		return r, nil
	}
	own, err := f.Enrolments()
	damaged := errors.Is(err, errDamaged) && !errors.Is(err, ErrNewerFormat)
	if err != nil && !damaged {
		return r, err
	}
	backed, err := staged.Enrolments()
	if err != nil {
		return r, err
	}
	ownAdmin, adminErr := f.Admin()
	backedAdmin, _ := staged.Admin()
	known := own.grants()
	sameDaemon := adminErr == nil && ownAdmin.Password == backedAdmin.Password
	for id := range backed.grants() {
		sameDaemon = sameDaemon || known[id]
	}

	// A daemon changes its password or its CA only when an operator has removed the old one.
	var outdated []string
	if adminErr == nil {
		outdated = append(outdated, "admin.json")
	}
	if _, err := f.Authority(); err == nil && sameDaemon {
		outdated = append(outdated, "authority.json", "ca.pem")
	}
	for _, name := range outdated {
		if err := os.RemoveAll(staged.path(name)); err != nil {
			return r, err
		}
	}
	if own == nil && backed == nil && !damaged {
		return r, nil
	}
	r.Uncertain = damaged || !sameDaemon || own == nil
	merged := merge(own, backed, sameDaemon, by)
	r.Kept, r.LeftOut = compare(merged.Live(), backed.Live())
	if mark, err := os.Stat(staged.path(backupMark)); err == nil && r.Uncertain {
		r.AsOf, r.Admitted = mark.ModTime().UTC(), namesBut(backed.Live(), slices.Concat(r.Kept, r.LeftOut))
	}
	return r, errors.Join(staged.NoteRevoked(append(own.revokedAfter(backed), r.LeftOut...)), replaceFile(staged.path(journalFile), merged.encode()))
}

func namesBut(grants []Grant, excepted []string) (names []string) {
	slices.Sort(excepted)
	for _, g := range grants {
		if _, found := slices.BinarySearch(excepted, g.Name); !found {
			names = append(names, g.Name)
		}
	}
	slices.Sort(names)
	return names
}

// revokedAfter returns the names whose revocations an earlier journal lacks, even if they were enrolled again.
func (j Enrolments) revokedAfter(earlier Enrolments) (names []string) {
	known := earlier.ended()
	for _, c := range j {
		for _, id := range c.Ended {
			if c.Event == "client_revoked" && !known[id] {
				names = append(names, id.Name)
			}
		}
	}
	return names
}

// KeepNewerAlerts gives an unpacked backup the alerts that its models have raised since, in the store that it is
// about to replace. So the history stays whole, the hook gets what it is owed, and no id is used twice.
// Where that store does not know how far the ids got, they go on from the Unix time in milliseconds, which none has reached.
func (f Folder) KeepNewerAlerts(models []string, replaced Store) error {
	for _, name := range models {
		if err := keepNewerAlerts(f.Model(name), replaced.Model(name)); err != nil {
			return fmt.Errorf("model %s: %w", name, err)
		}
	}
	return nil
}

func keepNewerAlerts(staged, replaced Model) error {
	// What cannot be read is passed over, since damage is the usual reason for a restore.
	newer, _, loadErr := replaced.Load()
	history, historyErr := replaced.Alerts()
	if err := errors.Join(loadErr, historyErr); errors.Is(err, ErrUnreachable) {
		return err
	}
	snapshot, _, loadErr := staged.Load()
	backed, historyErr := staged.Alerts()
	if err := errors.Join(loadErr, historyErr); err != nil {
		return err
	}
	if newer == nil && len(history) > 0 {
		newer = &Snapshot{LastAlert: LastID(history)}
	}
	if last := max(snapshot.LastAlert, LastID(backed)); newer == nil || max(newer.LastAlert, LastID(history)) < last {
		snapshot.LastAlert = max(last, uint64(max(0, time.Now().UnixMilli())))
		return Overwrite(staged, snapshot)
	}
	if err := staged.AppendAlerts(slices.DeleteFunc(history, func(a Alert) bool { return a.ID <= LastID(backed) })); err != nil {
		return err
	}
	snapshot.LastAlert, snapshot.Unsent, snapshot.Unnotified = newer.LastAlert, newer.Unsent, newer.Unnotified
	return Overwrite(staged, snapshot)
}

func (j Enrolments) grants() map[GrantID]bool {
	all := map[GrantID]bool{}
	for _, c := range j {
		for _, g := range c.Granted {
			all[g.Key()] = true
		}
	}
	return all
}

// merge returns the changes of both journals. Where each has a live password for a name, own's stays.
func merge(own, backed Enrolments, sameDaemon bool, by string) Enrolments {
	merged, lines := slices.Clone(own), map[string]bool{}
	for _, c := range own {
		lines[string(encodeJSON(c))] = true
	}
	restore := Change{Event: "backup_restored", Time: time.Now(), By: by}
	isFormat1 := func(c Change) bool { return c.Event == "" }
	// Format 1 kept no record of a revocation, so there the user's absence is the record.
	absentIsRevoked, known := sameDaemon && slices.ContainsFunc(own, isFormat1), own.grants()
	for _, c := range backed {
		if lines[string(encodeJSON(c))] {
			continue
		}
		merged = append(merged, c)
		for _, g := range c.Granted {
			if absentIsRevoked && isFormat1(c) && !known[g.Key()] {
				restore.Ended = append(restore.Ended, g.Key())
			}
		}
	}
	taken := map[string]bool{}
	for _, g := range append(merged, restore).Live() {
		name := strings.ToLower(g.Name)
		if taken[name] {
			restore.Ended = append(restore.Ended, g.Key())
		}
		taken[name] = true
	}
	return append(merged, restore)
}

// compare returns the users whose live password the backup lacks, and the backup's users that have none.
func compare(live, backed []Grant) (kept, leftOut []string) {
	ids := map[string]string{}
	for _, g := range backed {
		ids[g.Name] = g.ID
	}
	for _, g := range live {
		if ids[g.Name] != g.ID {
			kept = append(kept, g.Name)
		}
		delete(ids, g.Name)
	}
	for name := range ids {
		leftOut = append(leftOut, name)
	}
	slices.Sort(kept)
	slices.Sort(leftOut)
	return kept, leftOut
}
