package config

import (
	"maps"
	"slices"
	"strings"

	"github.com/robustgd/robustgd/internal/names"
	"github.com/robustgd/robustgd/internal/setting"
	"github.com/robustgd/robustgd/modelfile"
	"github.com/robustgd/robustgd/robustgd"
	"github.com/robustgd/robustgd/robustgd/optim"
)

// Model is one [model.NAME] table.
type Model struct {
	robustgd.Settings        // with Name and Size filled in
	Init              string // the file of the starting model, or empty to start from zeros
	Upstream          Upstream
	Evaluation        Evaluation
	Plan              robustgd.Plan
}

type modelTable struct {
	robustgd.Settings
	Init       string        `toml:"init"`
	Upstream   upstreamTable `toml:"upstream"`
	Evaluation Evaluation    `toml:"evaluation"`
}

func (s *source) resolveModels(tables map[string]modelTable, home folder) []Model {
	if len(tables) == 0 {
		s.fault([]string{"model"}, `is missing: add a [model.NAME] table; "robustgd init" writes an example`)
	}
	var models []Model
	folded := make(map[string]string)
	for _, name := range slices.Sorted(maps.Keys(tables)) {
		key := []string{"model", name}
		if !names.Valid(name) {
			s.fault(key, "has a name that cannot be part of a subject: use 1 to 64 letters (A to Z), digits, _ or -")
			continue
		}
		if twin, taken := folded[strings.ToLower(name)]; taken {
			s.fault(key, "differs from model.%s only in case, and some disks would give them one state folder: rename one", twin)
			continue
		}
		folded[strings.ToLower(name)] = name

		model, err := tables[name].resolve(name, home, s.root.at("model").at(name))
		s.blame(err, key...)
		models = append(models, model)
	}
	return models
}

func (t modelTable) resolve(name string, home folder, written *place) (m Model, err error) {
	m.Settings = t.Settings
	m.Name = name
	if m.Gateway = written.has("upstream"); m.Gateway {
		if m.Upstream, err = t.Upstream.resolve(name, home, written); err != nil {
			return m, err
		}
	}
	if m.Evaluation, err = t.Evaluation.resolve(written); err != nil {
		return m, err
	}
	if m.Init, err = home.locate("init", t.Init); err != nil {
		return m, err
	}
	if m.Init != "" {
		layout, err := modelfile.Inspect(m.Init)
		if err != nil {
			return m, unusableInit(err)
		}
		if m.Size = layout.Size(); written.has("size") && t.Size != m.Size {
			return m, setting.Errorf("size", "is %d, but %s has %d values to train: remove size, or correct it", t.Size, m.Init, m.Size)
		}
		m.Optimizer.Statistics = statisticsOf(layout)
	} else if !written.has("size") {
		return m, setting.Errorf("size", "is missing: give the number of values, or a starting model as init")
	}
	if !written.has("clients") {
		return m, setting.Errorf("clients", "is missing: give the number of gradients in a full round")
	}
	m.Plan, err = m.Resolve()
	return m, err
}

func statisticsOf(layout modelfile.Layout) []optim.Statistic {
	var statistics []optim.Statistic
	averaged := layout.Statistics()
	for _, t := range layout.Tensors {
		if averaged[t.Name] && t.Size() > 0 {
			_, nonNegative := t.Statistic()
			statistics = append(statistics, optim.Statistic{Offset: t.Offset, Length: t.Size(), NonNegative: nonNegative})
		}
	}
	return statistics
}

func (m Model) checkValues() error {
	if m.Init == "" {
		return nil
	}
	if _, _, err := modelfile.Read(m.Init); err != nil {
		return unusableInit(err)
	}
	return nil
}

func unusableInit(err error) error { return setting.Errorf("init", "cannot be used: %v", err) }
