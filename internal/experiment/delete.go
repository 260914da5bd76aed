package experiment

import (
	"errors"
	"fmt"
	"slices"

	"github.com/robustgd/robustgd/internal/store"
	"github.com/robustgd/robustgd/robustgd/alert"
)

// Delete removes experiments that a model has set aside, and returns the alert that records it.
// It leaves the current one alone, so that may be running.
func Delete(m store.Model, model string, current int, ids []int) (alert.Alert, error) {
	earlier, err := setAside(m, current)
	if err == nil && len(ids) == 0 {
		err = errors.New("no experiment is named")
	}
	for _, id := range ids {
		if err == nil {
			err = checkSetAside(model, id, current, earlier)
		}
	}
	if err == nil {
		err = detach(m, func(id int) bool { return slices.Contains(ids, id) })
	}
	return alert.Alert{Event: alert.ExperimentsDeleted, Message: "an operator has deleted these experiments: " + list(ids), Action: "Nothing to do."}, err
}

// DeleteStopped is [Delete] for a model that no daemon runs. It stores the alert for the next start to deliver.
func DeleteStopped(m store.Model, model string, ids []int, stamp Stamp) error {
	s, _, err := m.Load()
	if err != nil {
		return err
	} else if s == nil {
		return fmt.Errorf("%s has no earlier experiment", model)
	}
	if err := m.Secure(); err != nil {
		return err
	}
	record, err := Delete(m, model, s.Experiment.ID(), ids)
	if err != nil {
		return err
	}
	record.Round = s.Round
	if err := carryAlerts(m, s, s, record, stamp); err != nil {
		return err
	}
	return store.Overwrite(m, s)
}
