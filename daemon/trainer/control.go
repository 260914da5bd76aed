package trainer

import (
	"fmt"

	"go.uber.org/zap"

	"github.com/robustgd/robustgd/internal/admin"
	"github.com/robustgd/robustgd/internal/logs"
	"github.com/robustgd/robustgd/internal/store"
	"github.com/robustgd/robustgd/refusal"
	"github.com/robustgd/robustgd/robustgd"
)

// Control carries out an operator's action, and returns once it is synced.
func (t *Trainer) Control(r admin.ControlRequest) (admin.ControlResult, error) {
	result := admin.ControlResult{Model: t.name}
	err := t.onLoop(func() error {
		switch r.Action {
		case admin.Pause:
			result.Changed = t.pause()
		case admin.Resume:
			result.Changed = t.engine.Resume()
		case admin.Release:
			result.Changed = t.release(r.Client)
		case admin.ResetBudget:
			t.engine.ResetBudget()
			result.Changed = true
		case admin.Rollback:
			to, err := t.rollback(r.To)
			if err != nil {
				return err
			}
			result.Changed, result.ToRound, result.Round = true, &to, t.engine.Round()
		default:
			return refusal.New(refusal.Malformed, "there is no action %.32q", r.Action)
		}
		if !result.Changed {
			return nil
		}
		fields := []zap.Field{logs.Event("operator_action"), zap.String("action", string(r.Action))}
		if r.Action == admin.Release {
			fields = append(fields, zap.String("client", r.Client))
		}
		t.log.Info("an operator asked for "+string(r.Action), fields...)

		t.saver.mustSync, t.saver.retryAt = true, 0
		if t.advance(); t.saver.mustSync {
			return fmt.Errorf("this takes effect once the state can be written, and is lost if the daemon stops before: %w", t.failure)
		}
		return nil
	})
	return result, err
}

func (t *Trainer) release(client string) bool {
	t.mu.Lock()
	wasLeftOut := t.collector.Release(client)
	t.mu.Unlock()
	return t.engine.Release(client) || wasLeftOut
}

// pause shuts the round before it stops the engine, so that a round which has just closed still gets its step.
func (t *Trainer) pause() bool {
	gate := t.engine.Gate()
	gate.Paused = true
	t.mu.Lock()
	t.collector.Restrict(t.now(), gate)
	closed := t.collector.Closed()
	t.mu.Unlock()
	if closed {
		t.step()
	}
	return t.engine.Pause()
}

// Export returns the model as a unit of the store's format.
func (t *Trainer) Export() (unit []byte, err error) {
	err = t.onLoop(func() error {
		state, _ := t.engine.State()
		if state.Upstream.IsGateway && !state.Upstream.HasParams {
			return robustgd.ErrNoParams
		}
		snapshot := store.Snapshot{
			Round: t.engine.Round(), Layout: t.layout, Vectors: map[string][]float64{store.ModelVector: t.engine.Model()},
		}
		snapshot.Engine.Upstream = state.Upstream
		unit, err = snapshot.Bytes()
		return err
	})
	return unit, err
}
