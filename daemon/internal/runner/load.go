package runner

import (
	"fmt"
	"time"

	"go.uber.org/zap"

	"github.com/robustgd/robustgd/config"
	"github.com/robustgd/robustgd/daemon/internal/model"
	"github.com/robustgd/robustgd/daemon/internal/uplink"
	"github.com/robustgd/robustgd/internal/experiment"
	"github.com/robustgd/robustgd/internal/logs"
	"github.com/robustgd/robustgd/internal/store"
)

// Load prepares a model from its stored state, or from the config if it has none. It changes no file,
// so a daemon can load every model before it commits to starting.
func Load(cfg *config.Config, m config.Model, stored store.Model, log *zap.Logger) (*Runner, error) {
	named := log.With(zap.String("model", m.Name))
	r := &Runner{
		name: m.Name, size: m.Size, log: named, started: time.Now(),
		wake: make(chan struct{}, 1), calls: make(chan func()), stopped: make(chan struct{}),
		saver:       saver{store: stored},
		roster:      rosterSaver{dueAt: time.Minute},
		outbox:      &outbox{model: m.Name, store: stored, log: log},
		checkpoints: checkpoints{store: stored, log: named, space: checkpointSpace(cfg, m)},
	}
	r.saver.configure(cfg)
	r.outbox.hook.Configure(cfg.Notify)
	err := m.CheckSubjects(cfg.NATS)
	if err == nil {
		err = r.load(m)
	}
	if err != nil {
		return nil, fmt.Errorf("model %s: %w", m.Name, err)
	}
	r.history.Allow(dailyWrites(cfg))
	r.meter.totals.Applied = r.model.Learner().Vitals().Steps
	return r, nil
}

func (r *Runner) load(m config.Model) error {
	snapshot, damage, err := r.saver.store.Load()
	if err != nil {
		return err
	}
	if snapshot == nil {
		return r.begin(m)
	}
	layout, err := experiment.Fit(m, snapshot)
	if err != nil {
		return experiment.Unfit(m.Name, err)
	}
	if snapshot.Experiment.Init == "" { // the first format did not say, so only later changes can be noticed
		if snapshot.Experiment.Init, err = experiment.Fingerprint(m); err != nil {
			return err
		}
	}
	if err := r.loadExperiment(snapshot); err != nil {
		return err
	}
	if err := r.build(m, model.Origin{Layout: layout, Saved: snapshot, Roster: r.loadRoster()}); err != nil {
		return experiment.Unfit(m.Name, err)
	}
	r.warnOfIgnoredInit(m, snapshot.Experiment.Init)
	if err := r.outbox.restore(snapshot); err != nil {
		return err
	}
	for _, cause := range damage {
		r.log.Error(fmt.Sprintf("passed over the damaged state file %s. Going on from round %d, the newest whole copy; "+
			"unless a crash or power cut interrupted that write, check the disk", cause, snapshot.Round), logs.Event("state_damaged"))
	}
	r.logNotes(r.model.TakeOutput().Log)
	r.saver.mustSync = r.outbox.writeFailed
	return nil
}

func (r *Runner) warnOfIgnoredInit(m config.Model, startedFrom string) {
	if note := experiment.IgnoredInit(m, startedFrom); note != "" {
		r.log.Warn(note, logs.Event("init_changed"))
	}
}

func (r *Runner) begin(m config.Model) (err error) {
	var from model.Origin
	if from.Values, from.Layout, err = experiment.Begin(&m); err != nil {
		return err
	}
	if from.Init, err = experiment.Fingerprint(m); err != nil {
		return err
	}
	r.saver.isNew, r.history = true, experiment.NewHistory()
	return r.build(m, from)
}

// build picks the kind of model.
func (r *Runner) build(m config.Model, from model.Origin) error {
	if !m.Gateway {
		t, err := model.NewTrainer(m, from)
		r.model, r.tier = t.Model, trainer{r, t}
		return err
	}
	machine, err := model.NewGateway(m, from)
	g := &gateway{runner: r, model: machine}
	g.uplink = uplink.New(m.Upstream, m.Size, g, r.started, r.wakeLoop)
	r.model, r.tier = machine.Model, g
	return err
}

// Start opens the loaded round, and makes its state durable. Call it once, before anything but Name.
func (r *Runner) Start(bus Bus, lease Lease, enrolments Enrolments) error {
	r.bus, r.lease, r.enrolments = bus, lease, enrolments
	r.model.Open(r.now())
	if err := r.secure(); err != nil {
		return fmt.Errorf("model %s: %w", r.name, err)
	}
	r.checkpoints.find(r.model.Learner(), r.model.Experiment().ID())
	r.checkpoints.keepIfDue(r.now(), r.model.Learner(), &r.saver.wear)
	return nil
}

func (r *Runner) secure() error {
	stored, round := r.saver.store, r.model.Learner().Round()
	if r.saver.isNew {
		err := stored.Create(r.model.Snapshot(0).Snapshot)
		if err == nil {
			r.log.Info(fmt.Sprintf("%s has no stored state, so it starts anew in %s", r.name, stored.Location()), logs.Event("model_created"), zap.Uint64("round", round))
		}
		return err
	}
	if err := stored.Secure(); err != nil {
		return err
	}
	r.log.Info(fmt.Sprintf("%s goes on from round %d", r.name, round), logs.Event("model_loaded"), zap.Uint64("round", round))
	if round == stored.Newest().Round {
		return nil
	}
	err := r.store(recentClients) // a new optimizer has opened this round
	if err == nil {
		r.model.Saved(r.now())
	}
	return err
}
