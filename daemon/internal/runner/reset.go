package runner

import (
	"go.uber.org/zap"

	"github.com/robustgd/robustgd/config"
	"github.com/robustgd/robustgd/internal/admin"
	"github.com/robustgd/robustgd/internal/experiment"
	"github.com/robustgd/robustgd/internal/logs"
	"github.com/robustgd/robustgd/internal/store"
)

// Reset switches the model to another experiment. That may have another size, so a new runner takes over the store
// and the lease. It goes to replace before this one's loop ends, and is then its [Runner.Successor].
func (r *Runner) Reset(cfg *config.Config, m config.Model, all store.Store, request admin.ControlRequest, replace func(*Runner)) (done experiment.Switch, err error) {
	err = r.onLoop(func() error {
		if err := r.finalSave(); err != nil {
			return err
		}
		r.update(r.model.Saved)
		var next *Runner
		if done, err = experiment.Reset(all, r.saver.store, m, request.From, request.Stamps(r.name)); err == nil {
			next, err = Load(cfg, m, r.saver.store, r.outbox.log)
		}
		if err == nil {
			err = next.Start(r.bus, r.lease, r.enrolments)
		}
		if err != nil { // the next save puts this experiment back, if it has gone
			r.saver.mustSync = true
			r.checkpoints.find(r.model.Learner(), r.model.Experiment().ID())
			return err
		}
		r.log.Info(done.Alert().Message, logs.Event("operator_action"), zap.String("action", string(admin.Reset)), zap.String("by", request.Who()))
		r.successor = next
		replace(next)
		return nil
	})
	return done, err
}

// Successor returns the runner to run once [Runner.Run] has returned, or nil.
func (r *Runner) Successor() *Runner { return r.successor }
