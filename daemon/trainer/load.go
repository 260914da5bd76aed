package trainer

import (
	"crypto/rand"
	"encoding/binary"
	"fmt"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/robustgd/robustgd/config"
	"github.com/robustgd/robustgd/internal/logs"
	"github.com/robustgd/robustgd/internal/store"
	"github.com/robustgd/robustgd/modelfile"
	"github.com/robustgd/robustgd/robustgd"
	"github.com/robustgd/robustgd/robustgd/round"
)

// Load prepares a model from its stored state, or from the config if it has none. It changes no file,
// so a daemon can load every model before it commits to starting.
func Load(cfg *config.Config, model config.Model, stored store.Model, log *zap.Logger) (*Trainer, error) {
	if err := model.CheckSubjects(cfg.NATS); err != nil {
		return nil, fmt.Errorf("model %s: %w", model.Name, err)
	}
	t := &Trainer{
		name: model.Name, size: model.Size, model: model, store: stored,
		log: log.With(zap.String("model", model.Name)), started: time.Now(),
		wake: make(chan struct{}, 1), calls: make(chan func()), stopped: make(chan struct{}),
		allowance:   newAllowance(model.Size),
		saver:       saver{wear: store.NewWear(len(cfg.Models)), always: cfg.SyncAlways},
		outbox:      outbox{model: model.Name, log: log},
		checkpoints: checkpoints{space: cfg.CheckpointSpace},
		collector:   round.NewCollector(model.Plan.Round),
		queue:       newQueue(model.Plan.Round.Tolerate),
	}

	t.gateway = newGateway(t, model)

	snapshot, damage, err := t.store.Load()
	switch {
	case err != nil:
	case snapshot == nil:
		err = t.begin(model)
	default:
		err = t.resume(model, snapshot, damage)
	}
	if err != nil {
		return nil, fmt.Errorf("model %s: %w", model.Name, err)
	}
	return t, nil
}

func (t *Trainer) begin(model config.Model) (err error) {
	var start []float64
	t.layout, t.saver.isNew = modelfile.Flat(model.Size), true
	if model.Init != "" {
		if start, t.layout, err = modelfile.Read(model.Init); err != nil {
			return err
		}
	}
	if err := binary.Read(rand.Reader, binary.LittleEndian, &model.Seed); err != nil {
		return err
	}
	if model.Gateway {
		t.engine, err = robustgd.NewGateway(model.Settings)
	} else {
		t.engine, err = robustgd.New(model.Settings, start)
	}
	return err
}

func restore(s robustgd.Settings, state robustgd.State, vectors map[string][]float64) (robustgd.Learner, []string, error) {
	if s.Gateway {
		return robustgd.RestoreGateway(s, state, vectors)
	}
	return robustgd.Restore(s, state, vectors)
}

func (t *Trainer) resume(model config.Model, snapshot *store.Snapshot, damage []string) (err error) {
	var changes []string
	t.engine, changes, err = restore(model.Settings, snapshot.Engine, snapshot.Vectors)
	if err == nil {
		t.layout, err = layoutFor(model, snapshot.Layout)
	}
	if err != nil {
		return fmt.Errorf("%w; mend the config, or move %s away to train from the start", err, t.store.Location())
	}
	t.collector.Restore(snapshot.Rounds)
	if err := t.outbox.restore(snapshot, t.store); err != nil {
		return err
	}

	for _, cause := range damage {
		t.log.Error(fmt.Sprintf("passed over the damaged state file %s. Going on from round %d, the newest whole copy; "+
			"unless a crash or power cut interrupted that write, check the disk", cause, snapshot.Round), logs.Event("state_damaged"))
	}
	for _, change := range changes {
		t.log.Warn(change, logs.Event("config_changed"))
	}
	t.saver.mustSync = len(changes) > 0 || t.outbox.writeFailed
	return nil
}

// layoutFor returns the layout of a stored model. The init file may name the tensors of a model that had none,
// but not contradict them.
func layoutFor(model config.Model, stored modelfile.Layout) (modelfile.Layout, error) {
	if model.Init == "" {
		return stored, nil
	}
	configured, err := modelfile.Inspect(model.Init)
	same := func(a, b modelfile.Tensor) bool { return a.Name == b.Name && slices.Equal(a.Shape, b.Shape) }
	switch {
	case err != nil || slices.EqualFunc(stored.Tensors, configured.Tensors, same):
		return stored, err
	case slices.EqualFunc(stored.Tensors, modelfile.Flat(model.Size).Tensors, same):
		_, configured, err = modelfile.Read(model.Init)
		return configured, err
	default:
		return stored, fmt.Errorf("the tensors of %s have other names or shapes than those of the stored model", model.Init)
	}
}

// Start makes the loaded state durable, and opens its round. Call it once, before anything but Name.
func (t *Trainer) Start(bus Bus) (err error) {
	t.bus = bus
	round := zap.Uint64("round", t.engine.Round())
	if t.saver.isNew {
		if err = t.store.Create(t.snapshot(0)); err == nil {
			t.log.Info(fmt.Sprintf("%s has no stored state, so it starts anew in %s", t.name, t.store.Location()), logs.Event("model_created"), round)
		}
	} else if err = t.store.Secure(); err == nil {
		t.log.Info(fmt.Sprintf("%s goes on from round %d", t.name, t.engine.Round()), logs.Event("model_loaded"), round)
	}
	if err == nil && t.engine.Round() != t.store.Newest().Round { // a new optimizer has opened it
		err = t.save(recentClients)
	}
	if err != nil {
		return fmt.Errorf("model %s: %w", t.name, err)
	}
	t.findCheckpoints()
	t.checkpointIfDue()
	t.collector.Open(t.now(), t.engine.Round(), t.engine.Gate())
	t.published.set(t.engine.Round(), t.engine.Params(), t.engine.Gate())
	t.gateway.start()
	return nil
}
