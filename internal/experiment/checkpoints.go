package experiment

import (
	"errors"
	"fmt"
	"time"

	"github.com/robustgd/robustgd/internal/store"
)

// packCheckpoints makes attachments of an experiment out of a model's checkpoints, and calls done after each.
func packCheckpoints(from, to store.Model, id int, done func(round uint64) error) error {
	checkpoints, err := from.Checkpoints()
	for _, k := range checkpoints {
		s, err := from.Recall(k.Round)
		if err == nil {
			err = to.Attach(fmt.Sprint(checkpointPart.of(id), "-", k.Round, "-", k.Time.Unix()), s)
		} else if store.IsDamage(err) {
			err = nil
		}
		if err == nil {
			err = done(k.Round)
		}
		if err != nil {
			return err
		}
	}
	return err
}

// UnpackCheckpoints gives a model those of the experiment that it runs, as is due after a reset, even one that was cut short.
func UnpackCheckpoints(m store.Model, id int) error {
	names, err := m.Attachments()
	for _, name := range names {
		a := parseName(name)
		if a.part != checkpointPart || a.id != id {
			continue
		}
		s, failure := m.Attachment(name)
		if failure == nil {
			failure = m.KeepAs(s, time.Unix(a.unix, 0))
		}
		if failure == nil {
			failure = m.Detach(name)
		}
		err = errors.Join(err, failure)
	}
	return err
}
