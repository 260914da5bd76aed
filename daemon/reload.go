package daemon

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"go.uber.org/zap"

	"github.com/robustgd/robustgd/config"
	"github.com/robustgd/robustgd/daemon/internal/natsbus"
	"github.com/robustgd/robustgd/daemon/internal/runner"
	"github.com/robustgd/robustgd/internal/experiment"
	"github.com/robustgd/robustgd/internal/logs"
)

// change is a new config that has passed every check, with what it took to check it.
type change struct {
	cfg         *config.Config
	waiting     []string // keys that keep their old values until a restart
	added       []*runner.Runner
	applyAccess func() error
}

// reload reads the config again. If anything in it is wrong, none of it is applied.
func (d *daemon) reload() {
	d.configuring.Lock()
	defer d.configuring.Unlock()
	notifyReloading()
	defer notifyReloaded()
	c, err := d.prepare()
	if err != nil {
		d.log.Error("the config was not reloaded, and the old one stays in force: "+err.Error(), logs.Event("reload_failed"))
		return
	}
	if len(c.waiting) > 0 {
		d.log.Warn("these keys keep their old values until a restart: "+strings.Join(c.waiting, ", "),
			logs.Event("restart_needed"), zap.Strings("keys", c.waiting))
	}
	if err := d.apply(c); err != nil {
		d.log.Error("the config was reloaded only in part; fix this and reload again: "+err.Error(), logs.Event("reload_failed"))
		return
	}
	d.log.Info("reloaded "+c.cfg.Path, logs.Event("reloaded"), zap.Strings("models", c.cfg.ModelNames()))
}

func (d *daemon) prepare() (c change, err error) {
	old := d.cfg.Load()
	written, err := config.Check(old.Path)
	if err != nil {
		return c, err
	}
	c.cfg, c.waiting = old.Reloaded(written)
	if err := errors.Join(HideSecrets(written, d.log), d.checkMemory(c.cfg)); err != nil {
		return c, err
	}

	var added []config.Model
	for _, model := range c.cfg.Models {
		was, known := old.Model(model.Name)
		r, isRunning := d.models.find(model.Name)
		switch {
		case !known:
			added = append(added, model)
		case was.Size != model.Size:
			err = experiment.Unfit(model.Name, fmt.Errorf("it has %d values, but the config's has %d", was.Size, model.Size))
		case was.Upstream != model.Upstream:
			err = errors.New("its upstream table has changed, which takes a restart")
		case isRunning:
			err = r.Check(model)
		case model.Init != "": // a standby would otherwise learn of other tensors only at a takeover
			if _, err := d.leadership.load(c.cfg, []config.Model{model}); err != nil {
				return c, err
			}
		}
		if err != nil {
			return c, fmt.Errorf("model %s: %w", model.Name, err)
		}
	}
	if c.added, err = d.leadership.load(c.cfg, added); err == nil {
		c.applyAccess, err = d.server.Prepare(c.cfg)
	}
	return c, err
}

func (d *daemon) apply(c change) error {
	d.configure(c.cfg)
	accessErr := c.applyAccess()
	err := errors.Join(d.link.MakeRoom(natsbus.WholeDaemon, c.cfg.Models...), d.leadership.start(c.added))
	if err != nil { // a model that could not start is new again at the next reload
		partial := *c.cfg
		partial.Models = slices.DeleteFunc(slices.Clone(partial.Models), func(m config.Model) bool {
			_, started := d.models.jobs[m.Name]
			return !started
		})
		d.cfg.Store(&partial)
	}
	removed := slices.DeleteFunc(slices.Sorted(maps.Keys(d.models.jobs)), func(name string) bool {
		_, stays := c.cfg.Model(name)
		return stays
	})
	err = errors.Join(err, d.models.stop(removed), accessErr)
	d.refreshAll()
	for _, added := range c.added {
		if r, ok := d.models.find(added.Name()); ok {
			r.Announce()
		}
	}
	return err
}
