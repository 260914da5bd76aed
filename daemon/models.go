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
	"github.com/robustgd/robustgd/daemon/internal/access"
	"github.com/robustgd/robustgd/daemon/internal/runner"
	"github.com/robustgd/robustgd/internal/logs"
	"github.com/robustgd/robustgd/internal/store"
	"github.com/robustgd/robustgd/refusal"
)

// models holds a job for each model of the config, and the runners of those that this daemon leads.
type models struct {
	jobs map[string]job // only Run's goroutine touches these

	runners    sync.Map   // by name
	refreshing sync.Mutex // so that an older config never overtakes a newer one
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

func (m *models) find(name string) (*runner.Runner, bool) {
	found, _ := m.runners.Load(name)
	r, ok := found.(*runner.Runner)
	return r, ok
}

// running lists the runners by name.
func (m *models) running() (all []*runner.Runner) {
	for _, r := range m.runners.Range {
		all = append(all, r.(*runner.Runner))
	}
	slices.SortFunc(all, func(a, b *runner.Runner) int { return strings.Compare(a.Name(), b.Name()) })
	return all
}

// betweenSaves implements [store.BetweenSaves].
func (m *models) betweenSaves(name string, read func()) {
	if r, ok := m.find(name); ok {
		r.BetweenSaves(read)
	} else {
		read()
	}
}

// Find implements [runner.Directory].
func (d *daemon) Find(model string) (*runner.Runner, bool) { return d.models.find(model) }

// Absent implements [runner.Directory].
func (d *daemon) Absent(model string) (why *refusal.Error, ours bool) {
	if !d.begun.Load() { // the HTTP listener answers before the models run
		return refusal.New(refusal.Busy, "the daemon is starting; try again"), false
	}
	switch known, vacant := d.leadership.elsewhere(model); {
	case vacant:
		return refusal.New(refusal.Busy, "%s is between two leaders; try again", model), true
	case known:
		return refusal.New(refusal.Busy, "another daemon leads %s; ask that one", model), false
	}
	if _, configured := d.cfg.Load().Model(model); configured {
		return refusal.New(refusal.Busy, "%s is starting or stopping; try again", model), true
	}
	return refusal.New(refusal.UnknownModel, "there is no model %.64q; the daemon has %.200s", model, strings.Join(d.cfg.Load().ModelNames(), ", ")), true
}

// HasTrained implements [natsbus.Models].
func (d *daemon) HasTrained(client string) bool {
	return slices.ContainsFunc(d.models.running(), func(r *runner.Runner) bool { return r.LastSeen([]string{client})[0].Trained })
}

// load prepares models without changing anything, so that a config is taken whole or not at all.
func load(cfg *config.Config, models []config.Model, from store.Store, log *zap.Logger) (loaded []*runner.Runner, err error) {
	for _, model := range models {
		r, err := runner.Load(cfg, model, from.Model(model.Name), log)
		if err != nil {
			return nil, err
		}
		loaded = append(loaded, r)
	}
	return loaded, nil
}

// enlist opens a model's round, and has its messages brought to it. Call train next.
func (d *daemon) enlist(r *runner.Runner, lease runner.Lease) error {
	err := r.Start(d.link, lease, d.server)
	if err == nil {
		d.models.runners.Store(r.Name(), r)
		d.noteRenaming(r)
	}
	return err
}

func (d *daemon) train(ctx context.Context, r *runner.Runner) (err error) {
	defer d.models.runners.Delete(r.Name())
	for ; r != nil; r = r.Successor() {
		err = r.Run(ctx)
	}
	return err
}

// refresh brings a runner up to date with the config in force, and with the certificate.
func (d *daemon) refresh(r *runner.Runner) {
	d.models.refreshing.Lock()
	defer d.models.refreshing.Unlock()
	cfg := d.cfg.Load()
	if model, ok := cfg.Model(r.Name()); ok {
		if err := r.Reconfigure(cfg, model); err != nil && !errors.Is(err, runner.ErrStopped) {
			d.log.Error(err.Error(), logs.Event("reload_failed"))
		}
	}
	if standing, known := access.JudgeCertificate(d.server, cfg.NATS); known {
		r.NoteCertificate(standing)
	}
}

func (d *daemon) refreshAll() {
	for _, r := range d.models.running() {
		d.refresh(r)
	}
}
