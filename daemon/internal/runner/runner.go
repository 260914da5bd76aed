// Package runner gives a model's state machine what it lacks: a goroutine, locks, a clock, a store and a log.
//
// Two kinds of goroutine meet here. Those of the adapters call [Runner.Handle], which copies and returns.
// The loop in [Runner.Run] steps, saves and publishes, and never holds a lock across a step or a write.
package runner

import (
	"context"
	"errors"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/robustgd/robustgd/daemon/internal/model"
	"github.com/robustgd/robustgd/daemon/internal/params"
	"github.com/robustgd/robustgd/internal/experiment"
	"github.com/robustgd/robustgd/internal/logs"
	"github.com/robustgd/robustgd/internal/round"
	"github.com/robustgd/robustgd/internal/store"
	"github.com/robustgd/robustgd/refusal"
)

// Bus carries what goes to all of a model's subscribers.
type Bus interface {
	// Announce may lose the round while the link is down, since a reconnect announces again.
	Announce(model string, r *params.Round)
	// Alert returns once the server has the alerts.
	Alert(model string, alerts []store.Alert) error
}

// Lease is a daemon's right to speak for a model.
type Lease interface{ Held() bool }

// Runner runs one model.
type Runner struct {
	name       string
	size       int
	log        *zap.Logger
	started    time.Time
	bus        Bus
	lease      Lease
	enrolments Enrolments

	wake    chan struct{}
	calls   chan func()
	stopped chan struct{}

	// Only the loop touches these.
	tier        tier
	saver       saver
	roster      rosterSaver
	outbox      *outbox
	checkpoints checkpoints
	meter       meter
	history     *experiment.History
	successor   *Runner // after a reset

	// sending keeps what clients receive in the order in which the model gave it. Replies share it, and go out side
	// by side; the loop takes it alone. So the parameters of a round never follow those of the next.
	sending sync.RWMutex

	mu      sync.Mutex // taken after sending
	model   *model.Model
	wakesAt time.Duration // when the loop's timer fires
}

// tier is what differs between running a [model.Trainer] and a [model.Gateway].
type tier interface {
	// run works beside the loop until ctx ends.
	run(ctx context.Context)
	// advance follows each chance to save.
	advance()
	// rollback opens a new round on a checkpoint, by default the latest episode's, and returns that checkpoint's round.
	rollback(to *uint64) (uint64, error)
}

// Name returns the model's name.
func (r *Runner) Name() string { return r.name }

// Size returns the number of the model's values.
func (r *Runner) Size() int { return r.size }

// Params returns the published parameters.
func (r *Runner) Params() *params.Store { return r.model.Params() }

// Stopped is closed once the loop has ended. Messages that were waiting for it get no reply.
func (r *Runner) Stopped() <-chan struct{} { return r.stopped }

// Leads reports whether this daemon may still answer for the model.
func (r *Runner) Leads() bool { return r.lease.Held() }

// now is monotonic, so a wall clock that jumps moves no timeout.
func (r *Runner) now() time.Duration { return time.Since(r.started) }

// Throttle is [model.Model.Throttle].
func (r *Runner) Throttle(client string) (why *refusal.Error, handle bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.model.Throttle(r.now(), client)
}

// Handle takes a message, and never waits for a step or the disk. The reply, if any, goes to the message's sender.
func (r *Runner) Handle(msg model.Message) {
	r.sending.RLock()
	defer r.sending.RUnlock()
	r.mu.Lock()
	msg.At, r.roster.heard = time.Now(), true
	reply := r.model.Handle(msg.At.Sub(r.started), msg)
	r.wakeIfSooner()
	r.mu.Unlock()
	r.send(reply)
}

func (r *Runner) wakeIfSooner() {
	if deadline := r.model.Deadline(); deadline < r.wakesAt {
		r.wakesAt = deadline
		r.wakeLoop()
	}
}

func (r *Runner) wakeLoop() {
	select {
	case r.wake <- struct{}{}:
	default:
	}
}

func (r *Runner) send(reply model.Reply) {
	switch {
	case reply.To != nil && r.Leads():
		reply.To.Send(reply)
	case reply.Params != nil:
		reply.Params.Release()
	}
}

// Round returns the round that clients see. It waits for no step.
func (r *Runner) Round() uint64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.model.Round()
}

// Tolerate returns how many clients may lie.
func (r *Runner) Tolerate() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.model.Tolerate()
}

// CanSave reports whether the latest save succeeded. It waits for no step.
func (r *Runner) CanSave() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.model.Failure() == nil
}

// Announce broadcasts the open round again, as is due at each start and reconnect.
func (r *Runner) Announce() { r.update(func(time.Duration) { r.model.Announce() }) }

// update changes the model under the lock, and then carries out its output.
func (r *Runner) update(change func(now time.Duration)) {
	r.sending.Lock()
	defer r.sending.Unlock()
	r.mu.Lock()
	change(r.now())
	out := r.model.TakeOutput()
	r.mu.Unlock()

	if out.Announce != nil {
		if r.Leads() {
			r.bus.Announce(r.name, out.Announce)
		}
		out.Announce.Release()
	}
	for _, reply := range out.Replies {
		r.send(reply)
	}
	r.logNotes(out.Log)
}

func (r *Runner) logNotes(notes []model.Note) {
	for _, n := range notes {
		r.log.Log(n.Level, n.Message, append([]zap.Field{logs.Event(n.Event)}, n.Fields...)...)
	}
}

// settled is update for a change that a closed round must not see: any such round gets its step first.
func (r *Runner) settled(change func(now time.Duration)) {
	for done := false; !done; {
		r.update(func(now time.Duration) {
			if done = r.model.Phase() != model.Stepping; done {
				change(now)
			}
		})
		if !done {
			r.step()
		}
	}
}

// Run trains until ctx ends, and then saves, or until [Runner.Reset]. Stop passing messages in before ending ctx.
func (r *Runner) Run(ctx context.Context) error {
	var beside sync.WaitGroup
	defer beside.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer close(r.stopped)
	beside.Go(func() { r.tier.run(ctx) })
	beside.Go(func() { r.outbox.hook.Run(ctx, r.Leads, r.log) })

	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		select {
		case <-ctx.Done():
			return r.stop()
		case <-r.wake:
		case <-timer.C:
		case call := <-r.calls:
			r.advance() // so that whoever sent a round's last gradient sees its step
			call()
			if r.successor != nil {
				return nil
			}
		}
		r.advance()
		timer.Reset(r.arm() - r.now())
	}
}

// advance does whatever is due: the step of a closed round, a save, the next round, alerts, a checkpoint.
func (r *Runner) advance() {
	var closed bool
	r.update(func(now time.Duration) {
		r.model.Tick(now)
		closed = r.model.Phase() == model.Stepping
	})
	if closed {
		r.step()
	}
	r.mu.Lock()
	due := r.saver.due(r.model.Unsaved())
	r.mu.Unlock()
	if r.now() >= due {
		r.save()
	}
	r.tier.advance()
	r.outbox.deliver(r.now(), r.publishAlerts)
	if !r.saver.failing() {
		r.checkpoints.keepIfDue(r.now(), r.model.Learner(), &r.saver.wear)
	}
}

func (r *Runner) step() {
	learner := r.model.Learner()
	began, before := r.now(), learner.Vitals()
	gradients, err := r.model.Step()
	if err == nil {
		r.meter.noteStep(began, r.now(), gradients, before, learner.Vitals())
		r.history.Put(rowOf(learner.Vitals()))
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.model.Stepped(err)
}

func (r *Runner) publishAlerts(alerts []store.Alert) error {
	if !r.Leads() {
		return store.ErrDeposed
	}
	return r.bus.Alert(r.name, alerts)
}

// arm returns when the loop must next run, and has [Runner.Handle] wake it if a message brings that forward.
func (r *Runner) arm() time.Duration {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.wakesAt = min(r.model.Deadline(), r.saver.due(r.model.Unsaved()), r.outbox.due())
	return r.wakesAt
}

// stop takes the steps of the rounds that have closed, for a few seconds at most, and leaves the state synced.
func (r *Runner) stop() error {
	const grace = 5 * time.Second
	for deadline, more := r.now()+grace, true; more && r.now() < deadline; {
		r.advance()
		r.update(func(time.Duration) { more = r.model.Phase() == model.Stepping })
	}
	r.update(r.model.SummariseRefusals)
	return r.finalSave()
}

// finalSave syncs all that is known.
func (r *Runner) finalSave() error {
	r.saver.mustSync = true
	r.saveRoster(true)
	return r.store(round.MaxKnownClients)
}

// ErrStopped answers a request that arrives after the loop has ended.
var ErrStopped = errors.New("the daemon has just stopped running this model")

// onLoop runs f between steps and saves.
func (r *Runner) onLoop(f func() error) error {
	result := make(chan error, 1)
	select {
	case r.calls <- func() { result <- f() }:
		return <-result
	case <-r.stopped:
		return ErrStopped
	}
}

// Ping returns once the loop has come round, which shows that it is not stuck.
func (r *Runner) Ping() error { return r.onLoop(func() error { return nil }) }

// BetweenSaves runs read while the store is not being written.
func (r *Runner) BetweenSaves(read func()) {
	if r.onLoop(func() error { read(); return nil }) != nil {
		read()
	}
}
