package trainer

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/robustgd/robustgd/internal/store"
	"github.com/robustgd/robustgd/robustgd"
)

// rollback opens a new round on a checkpoint, by default the latest episode's, and returns that checkpoint's round.
func (t *Trainer) rollback(to *uint64) (uint64, error) {
	round, charged := t.engine.Episode()
	engine, takesSteps := t.engine.(*robustgd.Engine)
	var problem string
	switch {
	case !takesSteps:
		return 0, errors.New("a gateway has no model of its own to roll back: roll back its upstream, and it follows")
	case to != nil:
		round, problem = *to, fmt.Sprintf("there is no checkpoint of round %d", *to)
	case charged:
		problem = fmt.Sprintf("the charges began in round %d, of which there is no checkpoint", round)
	default:
		return 0, t.chooseAnother("no step has been charged, so there is no episode to undo")
	}
	if !slices.ContainsFunc(t.checkpoints.kept, func(c store.Checkpoint) bool { return c.Round == round }) {
		return 0, t.chooseAnother(problem)
	}
	snapshot, err := t.store.Recall(round)
	if err != nil {
		return 0, t.chooseAnother(fmt.Sprintf("the checkpoint of round %d cannot be read (%v)", round, err))
	}
	if to == nil && snapshot.Engine.Ledger.Diverging() {
		return 0, t.chooseAnother(fmt.Sprintf("the model was diverging already when the charges began in round %d, so go further back", round))
	}
	if err := engine.Rollback(snapshot.Engine, snapshot.Vectors); err != nil {
		return 0, err
	}
	t.stepped = true
	if t.checkpoints.after <= t.store.Newest().Round {
		t.checkpoint() // so that the rollback itself can be undone
	}
	return round, nil
}

func (t *Trainer) chooseAnother(problem string) error {
	var rounds []string
	for _, c := range t.checkpoints.kept {
		rounds = append(rounds, strconv.FormatUint(c.Round, 10))
	}
	if len(rounds) == 0 {
		return fmt.Errorf("%s; %s has no checkpoints, so check checkpoint_space and the log", problem, t.name)
	}
	return fmt.Errorf("%s; choose with --to from %s", problem, strings.Join(rounds, ", "))
}
