package daemon

import (
	"context"
	"errors"
	"fmt"

	"github.com/robustgd/robustgd/config"
	"github.com/robustgd/robustgd/daemon/internal/natsbus"
	"github.com/robustgd/robustgd/daemon/internal/runner"
	"github.com/robustgd/robustgd/internal/admin"
	"github.com/robustgd/robustgd/internal/logs"
	"github.com/robustgd/robustgd/internal/store"
)

// leadership is where the models' state lives, and so which of them this daemon runs: all, as the [sole] owner
// of a folder, or those for which it is [elected] among daemons that share JetStream.
type leadership interface {
	// begin gives each model of the config its job, once the link is there. Only then may the others be called.
	begin(context.Context) error
	// load prepares models without changing anything, and start gives each its job.
	load(*config.Config, []config.Model) ([]*runner.Runner, error)
	start([]*runner.Runner) error
	store() store.Store

	// id names this daemon among several, and is "" for the only one.
	id() string
	// elsewhere reports whether a model that is not running here is one that some daemon leads or will lead.
	elsewhere(model string) (known, vacant bool)
	// health reports whether the store answers, and how often a model could not be led.
	health() (connected bool, failures uint64)
	close() error
}

func (d *daemon) pickLeadership(cfg *config.Config) (leadership, error) {
	if cfg.JetStream {
		return &elected{d: d}, nil
	}
	s := &sole{d: d, folder: store.Folder(cfg.StateDir)}
	var err error
	if s.unlock, err = s.folder.Lock(); err != nil {
		return nil, err
	}
	// Loading comes before any listener, so that a state that cannot be used stops the daemon at once.
	if err = s.folder.CheckWhole(); err == nil {
		s.loaded, err = s.load(cfg, cfg.Models)
	}
	if err != nil {
		return nil, errors.Join(err, s.unlock())
	}
	return s, nil
}

// sole is the leadership of a daemon that holds the lock of its state folder.
type sole struct {
	d      *daemon
	folder store.Folder
	unlock func() error
	loaded []*runner.Runner // until begin
}

func (s *sole) begin(context.Context) error {
	if s.d.cfg.Load().NATS.URL != "" {
		if err := s.d.link.CheckAlone(); err != nil {
			return err
		}
	}
	loaded := s.loaded
	s.loaded = nil
	if err := s.start(loaded); err != nil {
		return err
	}
	return s.d.takeMessages(natsbus.WholeDaemon)
}

func (s *sole) load(cfg *config.Config, models []config.Model) ([]*runner.Runner, error) {
	return load(cfg, models, s.folder, s.d.log)
}

func (s *sole) start(loaded []*runner.Runner) error {
	for _, r := range loaded {
		if err := s.d.enlist(r, s); err != nil {
			return err
		}
		s.d.models.launch(r.Name(), func(ctx context.Context) error { return s.d.train(ctx, r) })
		if err := s.forgetRevoked(r); err != nil {
			s.d.log.Error(fmt.Sprintf("%s may still hold their past against revoked names: %v", r.Name(), err), logs.Event("state_damaged"))
		}
	}
	return nil
}

// forgetRevoked tells a model of the revocations that its stored state has missed.
func (s *sole) forgetRevoked(r *runner.Runner) error {
	names, err := s.folder.Revoked(r.Name())
	if len(names) == 0 {
		return err
	}
	request := admin.ControlRequest{Action: admin.Revoke, Clients: names}
	request.AskedBy(admin.User)
	if _, err := r.Control(request); err != nil {
		return err
	}
	return s.folder.ClearRevoked(r.Name())
}

// Held implements [runner.Lease].
func (*sole) Held() bool { return true }

func (s *sole) store() store.Store          { return s.folder }
func (*sole) id() string                    { return "" }
func (*sole) elsewhere(string) (bool, bool) { return false, false }
func (*sole) health() (bool, uint64)        { return true, 0 }
func (s *sole) close() error                { return s.unlock() }
