package daemon

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"go.uber.org/zap"

	"github.com/robustgd/robustgd/config"
	"github.com/robustgd/robustgd/daemon/trainer"
	"github.com/robustgd/robustgd/internal/logs"
)

// models holds a job for each model of the config, and the trainers that are running.
type models struct {
	jobs map[string]job // only Run's goroutine touches these

	trainers   sync.Map   // of running, by name
	refreshing sync.Mutex // so that an older config never overtakes a newer one
}

// running is a trainer with the bus that speaks for its model.
type running struct {
	*trainer.Trainer
	bus trainer.Bus
}

// job is a goroutine that looks after one model.
type job struct {
	cancel func()
	result <-chan error
}

func (m *models) launch(name string, work func(context.Context) error) {
	if m.jobs == nil {
		m.jobs = map[string]job{}
	}
	ctx, cancel := context.WithCancel(context.Background())
	result := make(chan error, 1)
	m.jobs[name] = job{cancel, result}
	go func() { result <- work(ctx) }()
}

// stop returns once the models are saved.
func (m *models) stop(names []string) (err error) {
	for _, name := range names {
		m.jobs[name].cancel()
	}
	for _, name := range names {
		if failure := <-m.jobs[name].result; failure != nil {
			err = errors.Join(err, fmt.Errorf("model %s: the last save failed: %w", name, failure))
		}
		delete(m.jobs, name)
	}
	return err
}

func (m *models) stopAll() error { return m.stop(slices.Sorted(maps.Keys(m.jobs))) }

func (m *models) find(name string) (running, bool) {
	found, _ := m.trainers.Load(name)
	r, ok := found.(running)
	return r, ok
}

// running lists the trainers by name.
func (m *models) running() (all []running) {
	for _, r := range m.trainers.Range {
		all = append(all, r.(running))
	}
	slices.SortFunc(all, func(a, b running) int { return strings.Compare(a.Name(), b.Name()) })
	return all
}

// still implements [store.Still].
func (m *models) still(name string, read func()) {
	if t, ok := m.find(name); ok {
		t.Still(read)
	} else {
		read()
	}
}

// load prepares models without changing anything, so that a config is taken whole or not at all.
func (d *daemon) load(cfg *config.Config, models []config.Model) (loaded []*trainer.Trainer, err error) {
	log := d.log
	if d.member != nil { // each term loads its model again
		log = zap.NewNop()
	}
	for _, model := range models {
		t, err := trainer.Load(cfg, model, d.store.Model(model.Name), log)
		if err != nil {
			return nil, err
		}
		loaded = append(loaded, t)
	}
	return loaded, nil
}

// start gives each loaded model its job.
func (d *daemon) start(loaded []*trainer.Trainer) error {
	if d.member != nil {
		d.standBy(loaded)
		return nil
	}
	for _, t := range loaded {
		if err := d.enlist(t, d.link); err != nil {
			return err
		}
		d.models.launch(t.Name(), func(ctx context.Context) error { return d.train(ctx, t) })
	}
	return nil
}

// enlist opens a model's round, and has its messages brought to it. Call train next.
func (d *daemon) enlist(t *trainer.Trainer, bus trainer.Bus) error {
	if d.site != nil {
		t.Measure()
	}
	if err := t.Start(bus); err != nil {
		return err
	}
	d.models.trainers.Store(t.Name(), running{t, bus})
	return nil
}

func (d *daemon) train(ctx context.Context, t *trainer.Trainer) error {
	defer d.models.trainers.Delete(t.Name())
	return t.Run(ctx)
}

// refresh brings a trainer up to date with the config in force, and with the certificate.
func (d *daemon) refresh(t *trainer.Trainer) {
	d.models.refreshing.Lock()
	defer d.models.refreshing.Unlock()
	cfg := d.cfg.Load()
	if model, ok := cfg.Model(t.Name()); ok {
		if err := t.Reconfigure(cfg, model); err != nil && !errors.Is(err, trainer.ErrStopped) {
			d.log.Error(err.Error(), logs.Event("reload_failed"))
		}
	}
	if standing, known := d.judgeCertificate(); known {
		t.NoteCertificate(standing)
	}
}

func (d *daemon) refreshAll() {
	for _, t := range d.models.running() {
		d.refresh(t.Trainer)
	}
}
