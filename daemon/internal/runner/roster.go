package runner

import (
	"slices"
	"time"

	"github.com/robustgd/robustgd/daemon/internal/model"
	"github.com/robustgd/robustgd/internal/logs"
	"github.com/robustgd/robustgd/internal/round"
	"github.com/robustgd/robustgd/internal/store"
)

// Enrolments knows which clients a model should hear from.
type Enrolments interface {
	// Enrolled returns their names, in order.
	Enrolled(model string) []string
}

// rosterSaver decides when the roster is written: seldom, since each save carries the latest clients anyway.
type rosterSaver struct {
	dueAt   time.Duration
	heard   bool   // since the last write; guarded by the model's lock
	changes uint64 // that the stored roster has
}

// saveRoster writes the roster if it is due, or if it holds a change that the coming save reports.
func (r *Runner) saveRoster(stopping bool) {
	s := &r.roster
	r.mu.Lock()
	changes := r.model.RosterChanges()
	if changes == s.changes && (!s.heard || !stopping && r.now() < s.dueAt) {
		r.mu.Unlock()
		return
	}
	roster := r.model.Roster()
	s.heard, s.changes = false, changes
	r.mu.Unlock()

	s.dueAt = r.now() + store.RosterInterval(len(roster))
	if err := r.saver.store.SaveRoster(roster); err != nil {
		r.log.Warn("when each client was last seen could not be stored: "+err.Error(), logs.Event("roster_failed"))
	}
}

// loadRoster goes on without a damaged roster, since clients rebuild it as they are heard.
func (r *Runner) loadRoster() []round.ClientState {
	roster, err := r.saver.store.Roster()
	if err != nil {
		r.log.Warn("when each client was last seen could not be read: "+err.Error(), logs.Event("roster_failed"))
	}
	return roster
}

// LastSeen returns each client's last sighting. It waits for no step.
func (r *Runner) LastSeen(clients []string) []model.Sighting {
	seen := make([]model.Sighting, 0, len(clients))
	for part := range slices.Chunk(clients, model.ClientsAtOnce) {
		r.briefly(func() {
			for _, client := range part {
				seen = append(seen, r.model.LastSeen(client))
			}
		})
	}
	return seen
}

func (r *Runner) neverHeard() (names []string) {
	enrolled := r.enrolments.Enrolled(r.name)
	for i, seen := range r.LastSeen(enrolled) {
		if !seen.Heard {
			names = append(names, enrolled[i])
		}
	}
	return names
}
