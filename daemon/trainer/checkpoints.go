package trainer

import (
	"errors"
	"math"
	"slices"
	"time"

	"github.com/robustgd/robustgd/internal/admin"
	"github.com/robustgd/robustgd/internal/logs"
	"github.com/robustgd/robustgd/internal/store"
)

const maxCheckpoints = 32

// checkpoints is the loop's knowledge of the earlier snapshots that are kept. Each is made from the snapshot that
// was saved last, so between a step and its save, the model from before that step can still be had.
type checkpoints struct {
	space int64
	kept  []store.Checkpoint // by rising round

	after   uint64 // one more than the round of the last attempt; 0 before any
	triedAt time.Duration
	episode uint64 // one more than the round of the last that this process made for an episode
	failing bool
}

// findCheckpoints lets go of those from rounds that a power cut undid, whose numbers will be used again.
func (t *Trainer) findCheckpoints() {
	found, err := t.store.Checkpoints()
	for _, c := range found {
		if c.Round > t.engine.Round() {
			err = errors.Join(err, t.store.Drop(c.Round))
			continue
		}
		t.checkpoints.kept, t.checkpoints.after = append(t.checkpoints.kept, c), c.Round+1
	}
	t.noteCheckpoint(errors.Join(err, t.thin(0, 0)))
}

// checkpointIfDue follows a publication, when the clients are busy and the loop is not. One is due as often as
// the disk can bear, and also whenever the round has doubled, since a fast run may be over in a minute.
func (t *Trainer) checkpointIfDue() {
	c, newest := &t.checkpoints, t.store.Newest()
	if t.stepped || newest.Round < c.after {
		return
	}
	megabytes := uint64(newest.Bytes >> 20)
	if last := c.after - 1; c.after == 0 || newest.Round-last >= max(last, megabytes) ||
		t.now()-c.triedAt >= t.saver.wear.CheckpointInterval(newest.Bytes) {
		t.checkpoint()
	}
}

// checkpointEpisode keeps the model from before a step that began an episode. It comes before that step's save,
// so no crash can leave the step without it.
func (t *Trainer) checkpointEpisode() {
	round, charged := t.engine.Episode()
	if charged && round == t.store.Newest().Round && t.checkpoints.episode != round+1 && t.checkpoint() {
		// The checkpoint of the episode before may be gone now, so a power cut must not bring that episode back.
		t.checkpoints.episode, t.saver.mustSync = round+1, true
	}
}

// checkpoint keeps the snapshot that was saved last, if there is room beside the episode's, and reports whether it did.
// A gateway keeps none, since it cannot roll back.
func (t *Trainer) checkpoint() bool {
	c, newest := &t.checkpoints, t.store.Newest()
	c.after, c.triedAt = newest.Round+1, t.now()
	needed := newest.Bytes
	if i := slices.IndexFunc(c.kept, t.pinned); i >= 0 {
		needed += c.kept[i].Bytes
	}
	if t.gateway != nil || needed > c.space && !t.pinned(newest) {
		return false
	}
	err := t.thin(1, newest.Bytes)
	if err == nil {
		err = t.store.Keep()
	}
	if t.noteCheckpoint(err); err != nil {
		return false
	}
	newest.Time = time.Now().UTC().Truncate(time.Second)
	c.kept = append(slices.DeleteFunc(c.kept, func(k store.Checkpoint) bool { return k.Round == newest.Round }), newest)
	return true
}

// pinned reports whether a checkpoint is the latest episode's, which stays even if it alone is beyond the space.
func (t *Trainer) pinned(c store.Checkpoint) bool {
	round, charged := t.engine.Episode()
	return charged && c.Round == round && t.checkpoints.space > 0
}

// thin makes room for so many more checkpoints and bytes.
func (t *Trainer) thin(count int, bytes int64) error {
	c := &t.checkpoints
	for _, k := range c.kept {
		bytes += k.Bytes
	}
	for len(c.kept)+count > maxCheckpoints || bytes > c.space {
		i := leastMissed(c.kept, t.engine.Round(), t.pinned)
		if i < 0 {
			break
		}
		if err := t.store.Drop(c.kept[i].Round); err != nil {
			return err
		}
		bytes -= c.kept[i].Bytes
		c.kept = slices.Delete(c.kept, i, i+1)
	}
	return nil
}

// leastMissed picks the checkpoint whose loss leaves the smallest gap for its age, so that the recent past stays
// dense and the distant past sparse. The oldest goes last. It returns -1 if all are pinned.
func leastMissed(kept []store.Checkpoint, now uint64, pinned func(store.Checkpoint) bool) int {
	best, least := -1, math.Inf(1)
	for i, c := range kept {
		missed, next := math.MaxFloat64, now
		if i+1 < len(kept) {
			next = kept[i+1].Round
		}
		if i > 0 {
			missed = float64(next-kept[i-1].Round) / float64(now-c.Round+1)
		}
		if missed < least && !pinned(c) {
			best, least = i, missed
		}
	}
	return best
}

// noteCheckpoint logs the first of a run of failures. Training goes on.
func (t *Trainer) noteCheckpoint(err error) {
	if err != nil && !t.checkpoints.failing && !errors.Is(err, store.ErrDeposed) {
		t.log.Warn("checkpoints cannot be kept, so a rollback has fewer to choose from: "+err.Error(), logs.Event("checkpoint_failed"))
	}
	t.checkpoints.failing = err != nil
}

func (t *Trainer) listCheckpoints() (list []admin.Checkpoint) {
	for _, c := range t.checkpoints.kept {
		list = append(list, admin.Checkpoint{Checkpoint: c, BeforeEpisode: t.pinned(c)})
	}
	return list
}
