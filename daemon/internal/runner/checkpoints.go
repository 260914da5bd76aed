package runner

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/robustgd/robustgd/config"
	"github.com/robustgd/robustgd/internal/admin"
	"github.com/robustgd/robustgd/internal/experiment"
	"github.com/robustgd/robustgd/internal/logs"
	"github.com/robustgd/robustgd/internal/store"
	"github.com/robustgd/robustgd/robustgd"
)

const maxCheckpoints = 32

// checkpoints decides which earlier snapshots are kept. Each is made from the snapshot that was saved last, so
// between a step and its save, the model from before that step can still be had.
type checkpoints struct {
	store store.Model
	log   *zap.Logger
	space int64
	kept  []store.Checkpoint // by rising round

	after   uint64 // one more than the round of the last attempt; 0 before any
	triedAt time.Duration
	episode uint64 // one more than the round of the last that this process made for an episode
	failing bool
}

// checkpointSpace gives a gateway none, since it cannot roll back.
func checkpointSpace(cfg *config.Config, model config.Model) int64 {
	if model.Gateway {
		return 0
	}
	return cfg.CheckpointSpace
}

// find lists an experiment's. It lets go of those from rounds that a power cut undid, whose numbers will be used again.
func (c *checkpoints) find(l robustgd.Learner, id int) {
	unpackErr := experiment.UnpackCheckpoints(c.store, id)
	found, err := c.store.Checkpoints()
	c.kept = nil
	for _, k := range found {
		if k.Round > l.Round() {
			err = errors.Join(err, c.store.Drop(k.Round))
			continue
		}
		c.kept, c.after = append(c.kept, k), k.Round+1
	}
	c.note(errors.Join(unpackErr, err, c.thin(l, 0, 0)))
}

func (c *checkpoints) resize(l robustgd.Learner, space int64) {
	if c.space != space {
		c.space = space
		c.note(c.thin(l, 0, 0))
	}
}

// keepIfDue follows a publication, when the clients are busy and the loop is not. One is due as often as
// the disk can bear, and also whenever the round has doubled, since a fast run may be over in a minute.
func (c *checkpoints) keepIfDue(now time.Duration, l robustgd.Learner, wear *store.Wear) {
	newest := c.store.Newest()
	if newest.Round < c.after {
		return
	}
	megabytes := uint64(newest.Bytes >> 20)
	if last := c.after - 1; c.after == 0 || newest.Round-last >= max(last, megabytes) || now-c.triedAt >= wear.CheckpointInterval(newest.Bytes) {
		c.keep(now, l)
	}
}

// keepEpisode keeps the model from before a step that began an episode, and reports whether it just did. It comes
// before that step's save, so no crash can leave the step without it.
func (c *checkpoints) keepEpisode(now time.Duration, l robustgd.Learner) bool {
	round, charged := l.Episode()
	kept := charged && round == c.store.Newest().Round && c.episode != round+1 && c.keep(now, l)
	if kept {
		c.episode = round + 1
	}
	return kept
}

// keep makes a checkpoint of the snapshot that was saved last, if there is room beside the episode's, and reports whether it did.
func (c *checkpoints) keep(now time.Duration, l robustgd.Learner) bool {
	newest, pinned := c.store.Newest(), c.pinned(l)
	c.after, c.triedAt = newest.Round+1, now
	needed := newest.Bytes
	if i := slices.IndexFunc(c.kept, pinned); i >= 0 {
		needed += c.kept[i].Bytes
	}
	if needed > c.space && !pinned(newest) {
		return false
	}
	err := c.thin(l, 1, newest.Bytes)
	if err == nil {
		err = c.store.Keep()
	}
	c.note(err)
	if err != nil {
		return false
	}
	newest.Time = time.Now().UTC().Truncate(time.Second)
	c.kept = append(slices.DeleteFunc(c.kept, func(k store.Checkpoint) bool { return k.Round == newest.Round }), newest)
	return true
}

// pinned returns the test for the latest episode's checkpoint, which stays even if it alone is beyond the space.
func (c *checkpoints) pinned(l robustgd.Learner) func(store.Checkpoint) bool {
	round, charged := l.Episode()
	return func(k store.Checkpoint) bool { return charged && k.Round == round && c.space > 0 }
}

// thin makes room for so many more checkpoints and bytes.
func (c *checkpoints) thin(l robustgd.Learner, count int, bytes int64) error {
	for _, k := range c.kept {
		bytes += k.Bytes
	}
	for len(c.kept)+count > maxCheckpoints || bytes > c.space {
		i := leastMissed(c.kept, l.Round(), c.pinned(l))
		if i < 0 {
			break
		}
		if err := c.store.Drop(c.kept[i].Round); err != nil {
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

// note logs the first of a run of failures. Training goes on.
func (c *checkpoints) note(err error) {
	if err != nil && !c.failing && !errors.Is(err, store.ErrDeposed) {
		c.log.Warn("checkpoints cannot be kept, so a rollback has fewer to choose from: "+err.Error(), logs.Event("checkpoint_failed"))
	}
	c.failing = err != nil
}

func (c *checkpoints) list(l robustgd.Learner) (list []admin.Checkpoint) {
	for _, k := range c.kept {
		list = append(list, admin.Checkpoint{Checkpoint: k, BeforeEpisode: c.pinned(l)(k)})
	}
	return list
}

// recall reads the checkpoint of a round, by default the latest episode's.
func (c *checkpoints) recall(l robustgd.Learner, wanted *uint64) (*store.Snapshot, error) {
	round, charged := l.Episode()
	var missing string
	switch {
	case wanted != nil:
		round, missing = *wanted, fmt.Sprintf("there is no checkpoint of round %d", *wanted)
	case charged:
		missing = fmt.Sprintf("the charges began in round %d, of which there is no checkpoint", round)
	default:
		return nil, c.chooseAnother(l, "no step has been charged, so there is no episode to undo")
	}
	if !slices.ContainsFunc(c.kept, func(k store.Checkpoint) bool { return k.Round == round }) {
		return nil, c.chooseAnother(l, missing)
	}
	snapshot, err := c.store.Recall(round)
	if err != nil {
		return nil, c.chooseAnother(l, fmt.Sprintf("the checkpoint of round %d cannot be read (%v)", round, err))
	}
	if wanted == nil && snapshot.Engine.Diverging() {
		return nil, c.chooseAnother(l, fmt.Sprintf("the model was diverging already when the charges began in round %d, so go further back", round))
	}
	return snapshot, nil
}

func (c *checkpoints) chooseAnother(l robustgd.Learner, problem string) error {
	var rounds []string
	for _, k := range c.kept {
		rounds = append(rounds, strconv.FormatUint(k.Round, 10))
	}
	if len(rounds) == 0 {
		return fmt.Errorf("%s; %s has no checkpoints, so check checkpoint_space and the log", problem, l.Plan().Round.Model)
	}
	return fmt.Errorf("%s; choose with --to from %s", problem, strings.Join(rounds, ", "))
}
