// Package experiment keeps what outlasts a round of a model: its history, its best model, and its earlier runs.
// It works on a [store.Model], so the daemon and the commands beside a stopped one share it.
package experiment

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strconv"
	"strings"

	"github.com/robustgd/robustgd/internal/simd"
	"github.com/robustgd/robustgd/internal/store"
	"github.com/robustgd/robustgd/modelfile"
)

// part is a kind of attachment. Their names hold the experiment's number, so one save switches them all.
type part string

const (
	bestPart    part = "best"
	undonePart  part = "undone" // the best model until a rollback undid its round
	historyPart part = "history"
	statePart   part = "state" // the last snapshot of an experiment that was set aside
	// checkpointPart is one of its checkpoints. Their names go on with the round and the Unix time.
	checkpointPart part = "checkpoint"
)

func (p part) of(id int) string { return fmt.Sprint(p, "-", id) }

// attachmentName is the name of an attachment, taken apart.
type attachmentName struct {
	part  part
	id    int
	round uint64
	unix  int64
}

func parseName(name string) (a attachmentName) {
	_, _ = fmt.Sscan(strings.ReplaceAll(name, "-", " "), &a.part, &a.id, &a.round, &a.unix) // only a checkpoint has all four
	return a
}

// read returns nil if there is no such attachment.
func (p part) read(m store.Model, id int) (*store.Snapshot, error) {
	s, err := m.Attachment(p.of(id))
	if errors.Is(err, fs.ErrNotExist) {
		if names, _ := m.Attachments(); !slices.Contains(names, p.of(id)) {
			return nil, nil
		}
	}
	return s, err
}

// KeepBest stores a model as an experiment's best.
func KeepBest(m store.Model, id int, score store.Score, layout modelfile.Layout, values []float32) error {
	s := &store.Snapshot{Round: score.Round, Layout: layout, Vectors: map[string][]float64{store.ModelVector: make([]float64, len(values))}}
	s.Experiment.Evaluation.Best = &score
	simd.Widen(s.Vectors[store.ModelVector], values)
	return m.Attach(bestPart.of(id), s)
}

// DemoteBest comes before a rollback that undoes the best model's round, since that model may be a poisoned one.
// [Choose] still finds it by its round.
func DemoteBest(m store.Model, id int) error {
	best, err := bestPart.read(m, id)
	if best != nil {
		err = m.Attach(undonePart.of(id), best)
	} else if store.IsDamage(err) {
		err = nil
	}
	if err != nil {
		return err
	}
	return m.Detach(bestPart.of(id))
}

// BestScore returns that of the stored best model, or nil. A crash may leave it ahead of the state's.
func BestScore(m store.Model, id int) (*store.Score, error) {
	s, err := bestPart.read(m, id)
	if s == nil {
		return nil, err
	}
	return s.Experiment.Evaluation.Best, nil
}

// Choice names one of an experiment's models. The zero value is the newest.
type Choice struct {
	Best  bool    `json:"best,omitzero"`
	Round *uint64 `json:"round,omitzero"`
}

// Choose returns a snapshot with the chosen model, given the newest.
func Choose(m store.Model, newest *store.Snapshot, c Choice) (*store.Snapshot, error) {
	if c.Best {
		best, err := bestPart.read(m, newest.Experiment.ID())
		if best == nil && err == nil {
			err = errors.New("there is no best model yet: that takes a metric in the model's evaluation table, and an evaluator that reports it")
		}
		return best, err
	}
	if c.Round == nil || *c.Round == newest.Round {
		return newest, nil
	}
	checkpoints, err := m.Checkpoints()
	if err != nil {
		return nil, err
	}
	rounds := []uint64{newest.Round}
	for _, k := range checkpoints {
		if k.Round == *c.Round {
			return m.Recall(k.Round)
		}
		rounds = append(rounds, k.Round)
	}
	for _, p := range []part{bestPart, undonePart} {
		if s, err := p.read(m, newest.Experiment.ID()); err != nil || s != nil && s.Round == *c.Round {
			return s, err
		} else if s != nil {
			rounds = append(rounds, s.Round)
		}
	}
	slices.Sort(rounds)
	return nil, fmt.Errorf("the model of round %d is not kept; choose from %s", *c.Round, list(slices.Compact(rounds)))
}

func list[N int | uint64](numbers []N) string {
	words := make([]string, len(numbers))
	for i, n := range numbers {
		words[i] = strconv.FormatUint(uint64(n), 10)
	}
	return strings.Join(words, ", ")
}
