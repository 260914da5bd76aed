package experiment

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/robustgd/robustgd/config"
	"github.com/robustgd/robustgd/internal/store"
)

// keptExperiments bounds those that are set aside. The oldest goes first.
const keptExperiments = 10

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

// Reset sets a model's experiment aside, without its checkpoints, and puts another in its place.
// One save makes the switch, so a crash leaves the one or the other. m is the model within all.
func Reset(all store.Store, m store.Model, cfg config.Model, from Source) (Switch, error) {
	old, _, err := m.Load()
	if err != nil {
		return Switch{}, err
	}
	done, unused := Switch{Model: cfg.Name}, 1
	var earlier []int
	if old != nil {
		done.SetAside = old.Experiment.ID()
		if done.SetAside == from.Experiment {
			return done, fmt.Errorf("experiment %d is the one that %s runs now; to begin a new one, leave out --to", from.Experiment, cfg.Name)
		}
		if earlier, err = setAside(m, done.SetAside); err != nil {
			return done, err
		}
		unused = slices.Max(append(earlier, done.SetAside)) + 1
	}
	next, parts, err := from.load(all, m, cfg, earlier, unused)
	if err != nil {
		return done, err
	}
	done.Experiment, done.Round = next.Experiment.ID(), next.Round

	next.LastAlert, next.Unsent, next.Unnotified, next.Certificate = 0, nil, 0, ""
	if old == nil {
		err = m.Create(next)
	} else { // alerts belong to the model
		next.LastAlert, next.Unsent, next.Unnotified, next.Certificate = old.LastAlert, old.Unsent, old.Unnotified, old.Certificate
		err = retire(m, old, earlier)
	}
	for p, content := range parts {
		if err == nil {
			err = m.Attach(p.of(done.Experiment), content)
		}
	}
	if err == nil {
		err = store.Overwrite(m, next)
	}
	if err == nil {
		earlier = slices.DeleteFunc(earlier, func(id int) bool { return id == done.Experiment })
		kept := slices.Concat(earlier[max(0, len(earlier)-keptExperiments+1):], []int{done.SetAside})
		_ = prune(m, done.Experiment, kept) // what is left over goes at the next reset
		_ = clearCounts(m)                  // the daemon reports a roster that it cannot read or write
	}
	return done, err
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

// load returns the state to go on with, and the attachments that must be copied with it.
func (from Source) load(all store.Store, m store.Model, cfg config.Model, earlier []int, unused int) (s *store.Snapshot, parts map[part]*store.Snapshot, err error) {
	switch {
	case from.Model != "":
		if s, parts, err = copyOf(all, from.Model); err == nil {
			s.Experiment.Number = unused
		}
	case from.Experiment == 0:
		if s, err = start(cfg); err == nil {
			s.Experiment.Number = unused
		}
	case len(earlier) == 0:
		err = fmt.Errorf("%s has no earlier experiment", cfg.Name)
	case !slices.Contains(earlier, from.Experiment):
		err = fmt.Errorf("%s has set no experiment %d aside; choose from %s", cfg.Name, from.Experiment, list(earlier))
	default:
		s, err = m.Attachment(statePart.of(from.Experiment))
	}
	if err != nil {
		return nil, nil, err
	}
	if _, err := Fit(cfg, s); err != nil {
		return nil, nil, fmt.Errorf("that experiment does not fit the config, so change the config back first: %w", err)
	}
	return s, parts, nil
}

func copyOf(all store.Store, name string) (s *store.Snapshot, parts map[part]*store.Snapshot, err error) {
	if stored, err := all.Models(); err != nil {
		return nil, nil, err
	} else if !slices.Contains(stored, name) {
		return nil, nil, fmt.Errorf("there is no state of a model %.64q", name)
	}
	m := all.Model(name)
	if s, _, err = m.Load(); s == nil {
		return nil, nil, errors.Join(fmt.Errorf("the state of %s cannot be read", name), err)
	}
	parts = map[part]*store.Snapshot{}
	for _, p := range []part{bestPart, historyPart} {
		if content, err := p.read(m, s.Experiment.ID()); err != nil {
			return nil, nil, err
		} else if content != nil {
			parts[p] = content
		}
	}
	return s, parts, nil
}

// retire keeps a state as an attachment, and drops its checkpoints, which no rollback of the next may reach.
func retire(m store.Model, old *store.Snapshot, earlier []int) error {
	id := old.Experiment.ID()
	checkpoints, err := m.Checkpoints()
	if err := errors.Join(err, m.Secure(), prune(m, id, earlier), m.Attach(statePart.of(id), old)); err != nil {
		return err
	}
	for _, k := range checkpoints {
		if err := m.Drop(k.Round); err != nil {
			return err
		}
	}
	return nil
}

func parseName(attachment string) (p part, id int) {
	kind, number, _ := strings.Cut(attachment, "-")
	id, _ = strconv.Atoi(number)
	return part(kind), id
}

// setAside lists the experiments that can be gone back to, in order.
func setAside(m store.Model, current int) (ids []int, err error) {
	names, err := m.Attachments()
	for _, name := range names {
		if p, id := parseName(name); p == statePart && id != current {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return ids, err
}

// prune removes the attachments that belong neither to the current experiment nor to the earlier ones.
func prune(m store.Model, current int, earlier []int) error {
	names, err := m.Attachments()
	for _, name := range names {
		if _, id := parseName(name); id != current && !slices.Contains(earlier, id) {
			err = errors.Join(err, m.Detach(name))
		}
	}
	return err
}
