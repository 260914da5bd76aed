package daemon

import (
	"fmt"
	"slices"

	"github.com/robustgd/robustgd/config"
	"github.com/robustgd/robustgd/daemon/internal/natsbus"
	"github.com/robustgd/robustgd/daemon/internal/runner"
	"github.com/robustgd/robustgd/internal/admin"
	"github.com/robustgd/robustgd/internal/experiment"
	"github.com/robustgd/robustgd/internal/logs"
)

// reset switches a model to another experiment, under its table as the config file has it now. The rest of that file waits for a reload.
func (d *daemon) reset(r *runner.Runner, request admin.ControlRequest) (done experiment.Switch, err error) {
	d.configuring.Lock()
	defer d.configuring.Unlock()
	cfg := new(*d.cfg.Load())
	written, err := config.Check(cfg.Path)
	if err != nil {
		return done, err
	}
	model, stays := written.Model(r.Name())
	at := slices.IndexFunc(cfg.Models, func(m config.Model) bool { return m.Name == r.Name() })
	if !stays || at < 0 {
		return done, fmt.Errorf("%s no longer has the model %s", cfg.Path, r.Name())
	}
	cfg.Models = slices.Clone(cfg.Models)
	cfg.Models[at] = model
	if err := d.checkMemory(cfg); err != nil {
		return done, err
	}
	applyAccess, err := d.server.Prepare(cfg)
	if err != nil {
		return done, err
	}
	done, err = r.Reset(cfg, model, d.leadership.store(), request, func(next *runner.Runner) {
		d.configure(cfg)
		d.models.runners.Store(r.Name(), next)
		next.Announce()
	})
	if err != nil {
		return done, err
	}
	for scope, models := range map[string][]config.Model{natsbus.WholeDaemon: cfg.Models, model.Name: {model}} {
		_ = d.link.MakeRoom(scope, models...) // it fails only on a subscription that has ended
	}
	return done, applyAccess()
}

// noteRenaming warns if a model that has taken no step may be meant to go on from another's state.
func (d *daemon) noteRenaming(r *runner.Runner) {
	cfg := d.cfg.Load()
	if model, ok := cfg.Model(r.Name()); ok && r.Round() == 0 {
		if note := experiment.Renamed(cfg, d.leadership.store(), model); note != "" {
			d.log.Warn(note, logs.Event("model_renamed"))
		}
	}
}
