package trainer

import (
	"fmt"
	"reflect"

	"github.com/robustgd/robustgd/config"
	"github.com/robustgd/robustgd/internal/logs"
	"github.com/robustgd/robustgd/robustgd/alert"
)

// Check returns why the trainer could not take new settings of the same size and upstream, if it could not.
func (t *Trainer) Check(model config.Model) error {
	t.mu.Lock()
	layout := t.layout
	t.mu.Unlock()
	_, err := layoutFor(model, layout)
	return err
}

// Reconfigure takes a config that has passed [Trainer.Check]. The open round keeps the gradients that are still of use.
func (t *Trainer) Reconfigure(cfg *config.Config, model config.Model) error {
	return t.onLoop(func() error {
		t.saver.always = cfg.SyncAlways
		t.saver.wear.Share(len(cfg.Models))
		if t.checkpoints.space != cfg.CheckpointSpace {
			t.checkpoints.space = cfg.CheckpointSpace
			t.noteCheckpoint(t.thin(0, 0))
		}
		if model.Init == t.model.Init && reflect.DeepEqual(model.Settings, t.model.Settings) {
			return nil
		}
		changes, err := t.retune(model)
		if err != nil {
			return fmt.Errorf("model %s keeps its old settings: %w", t.name, err)
		}
		for _, change := range changes {
			t.log.Warn(change, logs.Event("config_changed"))
		}
		t.saver.mustSync = true
		t.advance()
		return nil
	})
}

// retune holds the lock while it changes the engine, so that no round closes under one set of rules to be stepped under the other.
func (t *Trainer) retune(model config.Model) (changes []string, err error) {
	layout, err := layoutFor(model, t.layout)
	if err != nil {
		return nil, err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.collector.Closed() {
		t.mu.Unlock()
		t.step()
		t.mu.Lock()
	}
	t.outbox.raise(t.engine.TakeAlerts())
	state, vectors := t.engine.State()
	engine, changes, err := restore(model.Settings, state, vectors)
	if err != nil {
		return nil, err
	}
	t.engine, t.model, t.layout, t.queue.share = engine, model, layout, queueShare(model.Plan.Round.Tolerate)

	t.stepped = t.stepped || engine.Round() != state.Round
	t.collector.Restrict(t.now(), engine.Gate())
	if t.collector.Reconfigure(t.now(), model.Plan.Round) && !t.stepped {
		t.publish()
	}
	return changes, nil
}

// NoteCertificate raises an alert about the certificate, unless it is no news. [alert.CertificateRenewed] stands for a sound one.
func (t *Trainer) NoteCertificate(a alert.Alert) {
	_ = t.onLoop(func() error { // whoever runs the model next is told again
		lasting := a.Event
		if lasting == alert.CertificateRenewed {
			lasting = ""
		}
		if lasting != t.outbox.certificate {
			t.outbox.certificate, a.Round = lasting, t.engine.Round()
			t.outbox.raise([]alert.Alert{a})
		}
		return nil
	})
}
