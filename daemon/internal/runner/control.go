package runner

import (
	"fmt"
	"time"

	"go.uber.org/zap"

	"github.com/robustgd/robustgd/config"
	"github.com/robustgd/robustgd/internal/admin"
	"github.com/robustgd/robustgd/internal/experiment"
	"github.com/robustgd/robustgd/internal/logs"
	"github.com/robustgd/robustgd/refusal"
	"github.com/robustgd/robustgd/robustgd/alert"
)

// Control carries out an operator's action, and returns once it is synced.
func (r *Runner) Control(request admin.ControlRequest) (result admin.ControlResult, err error) {
	err = r.onLoop(func() (err error) {
		if result, err = r.act(request); err != nil || !result.Changed {
			return err
		}
		fields := []zap.Field{logs.Event("operator_action"), zap.String("action", string(request.Action)), zap.String("by", request.Who())}
		if len(result.Released) == 1 {
			fields = append(fields, zap.String("client", result.Released[0]))
		} else if len(result.Released) > 1 {
			fields = append(fields, zap.Strings("clients", result.Released))
		}
		r.log.Info("an operator asked for "+string(request.Action), fields...)

		r.outbox.operator = request.Who()
		r.save()
		r.outbox.operator = ""
		if err := r.model.Failure(); err != nil {
			return fmt.Errorf("this takes effect once the state can be written, and is lost if the daemon stops before: %w", err)
		}
		r.advance() // so that its alerts are out too
		return nil
	})
	return result, err
}

func (r *Runner) act(request admin.ControlRequest) (result admin.ControlResult, err error) {
	result.Model = r.name
	if request.Action == admin.DeleteExperiments {
		record, err := experiment.Delete(r.saver.store, r.name, r.model.Experiment().ID(), request.Experiments)
		if err == nil {
			r.settled(func(time.Duration) { r.model.Raise(record) })
			result.Changed = true
		}
		return result, err
	}
	if request.Action == admin.Rollback {
		to, err := r.tier.rollback(request.To)
		result.Changed, result.ToRound, result.Round = true, &to, r.model.Learner().Round()
		return result, err
	}
	r.settled(func(now time.Duration) {
		switch request.Action {
		case admin.Pause:
			result.Changed = r.model.Pause(now)
		case admin.Resume:
			result.Changed, result.Finished = r.model.Resume(), r.model.Learner().Finished()
		case admin.Release:
			clients := request.Clients
			if request.Client != "" {
				clients = []string{request.Client}
			}
			for _, client := range clients {
				if r.model.Release(client) {
					result.Changed, result.Released = true, append(result.Released, client)
				}
			}
		case admin.Revoke:
			for _, client := range request.Clients {
				result.Changed = r.model.Forget(client) || result.Changed
			}
		case admin.ResetBudget:
			result.Changed = r.model.ResetBudget()
		default:
			err = refusal.New(refusal.Malformed, "there is no action %.32q", request.Action)
		}
	})
	return result, err
}

// Check returns why the model could not take new settings of the same size and upstream, if it could not.
func (r *Runner) Check(m config.Model) error {
	r.mu.Lock()
	layout, startedFrom := r.model.Layout(), r.model.Experiment().Init
	r.mu.Unlock()
	if _, err := experiment.LayoutFor(m, layout); err != nil {
		return experiment.Unfit(r.name, err)
	}
	r.warnOfIgnoredInit(m, startedFrom)
	return nil
}

// Reconfigure takes a config that has passed [Runner.Check].
func (r *Runner) Reconfigure(cfg *config.Config, m config.Model) error {
	return r.onLoop(func() error {
		r.saver.configure(cfg)
		r.history.Allow(dailyWrites(cfg))
		r.outbox.hook.Configure(cfg.Notify)
		r.checkpoints.resize(r.model.Learner(), checkpointSpace(cfg, m))
		if r.model.Runs(m) {
			return nil
		}
		layout, err := experiment.LayoutFor(m, r.model.Layout())
		if err == nil {
			r.settled(func(now time.Duration) { err = r.model.Reconfigure(now, m, layout) })
		}
		if err != nil {
			return fmt.Errorf("model %s keeps its old settings: %w", r.name, err)
		}
		r.advance()
		return nil
	})
}

// NoteCertificate raises an alert about the certificate, unless it is no news. [alert.CertificateRenewed] stands for a sound one.
func (r *Runner) NoteCertificate(a alert.Alert) {
	_ = r.onLoop(func() error { // whoever runs the model next is told again
		lasting := a.Event
		if lasting == alert.CertificateRenewed {
			lasting = ""
		}
		if lasting != r.outbox.certificate {
			r.outbox.certificate = lasting
			r.update(func(time.Duration) { r.model.Raise(a) })
		}
		return nil
	})
}
