package store

import "time"

const (
	// SyncInterval is the longest that a write stays unsynced.
	SyncInterval = time.Minute
	// shortestSyncInterval keeps the syncs of a fast run from slowing it.
	shortestSyncInterval = time.Second

	// SavesShare is the part of the daily bytes that is for saves. Checkpoints, the history and the roster have the rest.
	SavesShare       = 0.8
	checkpointsShare = 0.1
	// fastShare is what a run beyond the rate spends on syncs, if that is more than one in each [SyncInterval].
	fastShare = 0.2

	// burst lets a few writes in quick succession be synced all the same.
	burst = 256 << 10
)

// Wear decides which writes are synced under sync = "auto": all of them while their rate spares the disk.
// Above that rate it syncs between once a second and once a minute, as the size allows.
type Wear struct {
	perSecond float64
	backlog   float64 // bytes written beyond the rate; unsynced ones count, or a fast run would sync at that rate
	lastWrite time.Duration
	lastSync  time.Duration
	dueAt     time.Duration
	unsynced  bool
}

// Allow sets the bytes a day. Call it first.
func (w *Wear) Allow(daily int64) { w.perSecond = float64(daily) / (24 * time.Hour).Seconds() }

// interval spaces writes of a size so that they take a share of the daily bytes.
func (w *Wear) interval(size int64, share float64) time.Duration {
	return time.Duration(float64(size)/(share*w.perSecond)*1000) * time.Millisecond
}

// CheckpointInterval returns the time between checkpoints of a size.
func (w *Wear) CheckpointInterval(size int64) time.Duration {
	return max(time.Minute, w.interval(size, checkpointsShare))
}

// ShouldSync counts a write, and reports whether to sync it. must overrules the rate.
func (w *Wear) ShouldSync(now time.Duration, size int64, must bool) bool {
	w.backlog = max(0, w.backlog-(now-w.lastWrite).Seconds()*SavesShare*w.perSecond)
	w.dueAt = w.lastSync + min(max(w.interval(size, fastShare), shortestSyncInterval), SyncInterval)
	sync := must || w.backlog < burst || now >= w.dueAt
	w.backlog, w.lastWrite = min(w.backlog, burst)+float64(size), now
	if w.unsynced = !sync; sync {
		w.lastSync = now
	}
	return sync
}

// SyncDue returns when the latest write must be followed by a synced one, and false if it was synced itself.
func (w *Wear) SyncDue() (time.Duration, bool) { return w.dueAt, w.unsynced }
