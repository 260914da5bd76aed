package runner

import (
	"errors"
	"time"

	"github.com/robustgd/robustgd/config"
	"github.com/robustgd/robustgd/internal/round"
	"github.com/robustgd/robustgd/internal/store"
)

const (
	// recentClients bounds the clients whose counts each save carries. A clean stop saves those of all.
	recentClients = 256

	firstRetry   = 250 * time.Millisecond
	longestRetry = 5 * time.Second
)

// saver decides when the state is written, and when it is synced.
type saver struct {
	store    store.Model
	wear     store.Wear
	always   bool
	isNew    bool
	mustSync bool // for a reason that the model does not know of

	retryIn, retryAt time.Duration // zero unless the latest save failed
}

// dailyWrites returns one model's part of daily_writes.
func dailyWrites(cfg *config.Config) int64 { return cfg.DailyWrites / int64(len(cfg.Models)) }

func (s *saver) configure(cfg *config.Config) {
	s.always = cfg.SyncAlways
	s.wear.Allow(dailyWrites(cfg))
	if files, ok := s.store.(interface{ SpareFlash(bool) }); ok {
		files.SpareFlash(cfg.SparesFlash())
	}
}

// due returns when the state must next be written.
func (s *saver) due(unsaved bool) time.Duration {
	if unsaved || s.mustSync {
		return s.retryAt
	}
	if at, unsynced := s.wear.SyncDue(); unsynced {
		return at
	}
	return round.Never
}

func (s *saver) failing() bool { return s.retryIn > 0 }

func (s *saver) write(now time.Duration, snapshot *store.Snapshot, mustSync bool) error {
	mustSync = mustSync || s.always || s.mustSync
	err := s.store.Save(snapshot, func(size int64) bool { return s.wear.ShouldSync(now, size, mustSync) })
	if err != nil {
		s.retryIn = min(max(2*s.retryIn, firstRetry), longestRetry)
		s.retryAt = now + s.retryIn
		return err
	}
	s.mustSync, s.retryIn, s.retryAt = false, 0, 0
	return nil
}

// save stores the state, and only then lets clients see it. A failure raises an alert, and is tried again.
func (r *Runner) save() {
	r.saveRoster(false)
	err := r.store(recentClients)
	if err == nil {
		r.update(r.model.Saved)
		r.noteHistoryFailure(r.history.WriteIfDue(r.saver.store, r.now()))
		return
	}
	r.update(func(now time.Duration) { r.model.SaveFailed(now, err) })
	if !errors.Is(err, store.ErrDeposed) { // the next alert id is then another daemon's to give
		r.outbox.noteWriteFailed(r.Round(), err)
	}
}

// store writes the state together with the alerts raised so far, which only then get their ids for good.
func (r *Runner) store(clients int) error {
	// The checkpoint of the episode before may be gone now, so a power cut must not bring that episode back.
	if r.checkpoints.keepEpisode(r.now(), r.model.Learner()) {
		r.saver.mustSync = true
	}
	r.mu.Lock()
	save := r.model.Snapshot(clients)
	r.mu.Unlock()
	save.Experiment.Journal = r.history.Journal()
	fresh := r.outbox.enclose(save.Snapshot, save.Alerts)
	err := r.saver.write(r.now(), save.Snapshot, save.MustSync || len(fresh) > 0)
	if err != nil {
		return err
	}
	r.outbox.saved(fresh)
	return nil
}
