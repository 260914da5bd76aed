package store

import "time"

const (
	// SyncInterval is the longest that a write stays unsynced.
	SyncInterval = time.Minute

	// burst lets a few writes in quick succession be synced all the same.
	burst = 256 << 10
)

// Wear decides which writes are synced under sync = "auto": all of them while their rate spares the
// disk, and one in each [SyncInterval] above that rate.
type Wear struct {
	perSecond float64
	backlog   float64 // bytes written beyond the rate; unsynced ones count, or a fast run would sync at that rate
	lastWrite time.Duration
	lastSync  time.Duration
	unsynced  bool
}

// Allow sets the bytes a day. Call it first.
func (w *Wear) Allow(daily int64) { w.perSecond = float64(daily) / (24 * time.Hour).Seconds() }

// CheckpointInterval spaces checkpoints of a size so that they add a tenth to the daily bytes at most.
func (w *Wear) CheckpointInterval(size int64) time.Duration {
	return max(SyncInterval, time.Duration(10*float64(size)/w.perSecond)*time.Second)
}

// ShouldSync counts a write, and reports whether to sync it. must overrules the rate.
func (w *Wear) ShouldSync(now time.Duration, size int64, must bool) bool {
	w.backlog = max(0, w.backlog-(now-w.lastWrite).Seconds()*w.perSecond)
	sync := must || w.backlog < burst || now-w.lastSync >= SyncInterval
	w.backlog, w.lastWrite = min(w.backlog, burst)+float64(size), now
	if w.unsynced = !sync; sync {
		w.lastSync = now
	}
	return sync
}

// SyncDue returns when the latest write must be followed by a synced one, and false if it was synced itself.
func (w *Wear) SyncDue() (time.Duration, bool) { return w.lastSync + SyncInterval, w.unsynced }
