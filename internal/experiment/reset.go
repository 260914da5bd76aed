package experiment

import (
	"errors"
	"fmt"
	"slices"

	"github.com/robustgd/robustgd/config"
	"github.com/robustgd/robustgd/internal/store"
	"github.com/robustgd/robustgd/robustgd/alert"
)

// maxSetAside bounds the experiments that are set aside, since each may hold a whole checkpoint_space.
const maxSetAside = 10

// Source says what a reset goes on with. The zero value is the config's starting model.
type Source struct {
	Experiment int    `json:"experiment,omitzero"` // one that was set aside
	Model      string `json:"model,omitzero"`      // a copy of another model's, as after a renaming
}

// Switch is what a reset did.
type Switch struct {
	Model      string `json:"model"`
	Experiment int    `json:"experiment"`
	Round      uint64 `json:"round"`
	SetAside   int    `json:"set_aside,omitzero"` // 0 if the model had never run
}

// Alert returns the record of it.
func (s Switch) Alert() alert.Alert {
	a := alert.Alert{Event: alert.ModelReset, Round: s.Round, Action: "Nothing to do."}
	a.Message = fmt.Sprintf("an operator has begun experiment %d, at round %d", s.Experiment, s.Round)
	if s.SetAside > 0 {
		a.Message = fmt.Sprintf("an operator has set experiment %d aside with its alerts, and experiment %d is at round %d", s.SetAside, s.Experiment, s.Round)
	}
	return a
}

// Stamp gives an alert its number, and the form in which it is delivered.
type Stamp func(a alert.Alert, id uint64) store.Alert

// Reset sets a model's experiment aside and puts another in its place.
// One save makes the switch, so a crash leaves the one or the other. [UnpackCheckpoints] must follow. m is the model within all.
func Reset(all store.Store, m store.Model, cfg config.Model, from Source, stamp Stamp) (done Switch, err error) {
	old, _, err := m.Load()
	if err != nil {
		return done, err
	}
	var current int
	var earlier []int
	if old != nil {
		current = old.Experiment.ID()
		if earlier, err = setAside(m, current); err != nil {
			return done, err
		}
	}
	if err := from.check(cfg.Name, current, earlier); err != nil {
		return done, err
	}
	next, err := from.load(all, m, cfg, slices.Max(append(earlier, current))+1)
	if err != nil {
		return done, err
	}
	done = Switch{Model: cfg.Name, Experiment: next.Experiment.ID(), Round: next.Round, SetAside: current}
	if err := carryAlerts(m, old, next, done.Alert(), stamp); err != nil {
		return done, err
	}

	if old == nil {
		err = m.Create(next)
	} else {
		err = retire(m, old, earlier)
	}
	if err == nil && from.Model != "" {
		err = copyParts(all.Model(from.Model), m, done.Experiment)
	}
	if err == nil {
		err = store.Overwrite(m, next)
	}
	if err == nil {
		_ = clearCounts(m) // the daemon reports a roster that it cannot read or write
	}
	return done, err
}

// carryAlerts gives next the model's alerts, which belong to no one experiment, and one more. old is nil for a new model.
func carryAlerts(m store.Model, old, next *store.Snapshot, a alert.Alert, stamp Stamp) error {
	if old == nil {
		old = &store.Snapshot{}
	}
	history, err := m.Alerts()
	id := max(old.LastAlert, store.LastID(history)) + 1
	next.LastAlert, next.Unsent, next.Unnotified, next.Certificate = id, append(slices.Clone(old.Unsent), stamp(a, id)), old.Unnotified+1, old.Certificate
	return err
}

// clearCounts zeroes the roster's counts of accepted gradients, which belong to an experiment: a state that is set
// aside has its own. When each client was last seen stays.
func clearCounts(m store.Model) error {
	roster, err := m.Roster()
	if len(roster) == 0 {
		return err
	}
	for i := range roster {
		roster[i].Accepted = 0
	}
	return m.SaveRoster(roster)
}

// check refuses a source that is not there, and one that would set too many experiments aside.
func (from Source) check(model string, current int, earlier []int) error {
	if from.Experiment > 0 {
		return checkSetAside(model, from.Experiment, current, earlier)
	}
	if len(earlier) >= maxSetAside {
		return fmt.Errorf("%s has set %d experiments aside, which is the most: %s. Make room with `robustgd reset %[1]s --delete %[4]d`",
			model, len(earlier), list(earlier), earlier[0])
	}
	return nil
}

// checkSetAside says why an experiment is not among the earlier ones, if it is not.
func checkSetAside(model string, id, current int, earlier []int) error {
	switch {
	case id == current && current > 0:
		return fmt.Errorf("experiment %d is the one that %s runs now; to begin a new one, run `robustgd reset %[2]s`", id, model)
	case len(earlier) == 0:
		return fmt.Errorf("%s has no earlier experiment", model)
	case !slices.Contains(earlier, id):
		return fmt.Errorf("%s has set no experiment %d aside; choose from %s", model, id, list(earlier))
	}
	return nil
}

// load returns the state to go on with. A new experiment gets the unused number.
func (from Source) load(all store.Store, m store.Model, cfg config.Model, unused int) (s *store.Snapshot, err error) {
	switch {
	case from.Experiment > 0:
		s, err = m.Attachment(statePart.of(from.Experiment))
	case from.Model != "":
		if s, err = stateOf(all, from.Model); err == nil {
			s.Experiment.Number = unused
		}
	default:
		if s, err = start(cfg); err == nil {
			s.Experiment.Number = unused
		}
	}
	if err != nil {
		return nil, err
	}
	if _, err := Fit(cfg, s); err != nil {
		return nil, fmt.Errorf("experiment %d does not fit the config, so change the config back first: %w", s.Experiment.ID(), err)
	}
	return s, nil
}

func stateOf(all store.Store, name string) (*store.Snapshot, error) {
	if stored, err := all.Models(); err != nil {
		return nil, err
	} else if !slices.Contains(stored, name) {
		return nil, fmt.Errorf("there is no state of a model %.64q", name)
	}
	s, _, err := all.Model(name).Load()
	if s == nil {
		return nil, errors.Join(fmt.Errorf("the state of %s cannot be read", name), err)
	}
	return s, nil
}

// copyParts gives an experiment the best model, history and checkpoints of another model's.
func copyParts(from, to store.Model, id int) error {
	s, _, err := from.Load()
	if err != nil {
		return err
	}
	for _, p := range []part{bestPart, historyPart} {
		content, err := p.read(from, s.Experiment.ID())
		if content != nil {
			err = to.Attach(p.of(id), content)
		}
		if err != nil {
			return err
		}
	}
	return packCheckpoints(from, to, id, func(uint64) error { return nil })
}

// retire keeps a state and its checkpoints as attachments, where no rollback of the next experiment reaches them.
// It first removes what a reset that was cut short has left.
func retire(m store.Model, old *store.Snapshot, earlier []int) error {
	current := old.Experiment.ID()
	orphaned := func(id int) bool { return id != current && !slices.Contains(earlier, id) }
	if err := errors.Join(m.Secure(), detach(m, orphaned), m.Attach(statePart.of(current), old)); err != nil {
		return err
	}
	return packCheckpoints(m, m, current, m.Drop)
}

// setAside lists the experiments that can be gone back to, in order.
func setAside(m store.Model, current int) (ids []int, err error) {
	names, err := m.Attachments()
	for _, name := range names {
		if a := parseName(name); a.part == statePart && a.id != current {
			ids = append(ids, a.id)
		}
	}
	slices.Sort(ids)
	return ids, err
}

// detach removes the attachments of some experiments.
func detach(m store.Model, unwanted func(id int) bool) error {
	names, err := m.Attachments()
	for _, name := range names {
		if err == nil && unwanted(parseName(name).id) {
			err = m.Detach(name)
		}
	}
	return err
}
