// Package trainer runs one model: it feeds messages to the round logic, steps the engine, saves, and
// only then publishes.
//
// Two kinds of goroutine meet here. NATS handlers call the methods in intake.go, which check, copy and
// return. The loop in [Trainer.Run] owns the engine and the disk. What they share is behind one mutex,
// which is never held across a step or a write.
package trainer

import (
	"context"
	"errors"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/robustgd/robustgd/config"
	"github.com/robustgd/robustgd/internal/logs"
	"github.com/robustgd/robustgd/internal/store"
	"github.com/robustgd/robustgd/modelfile"
	"github.com/robustgd/robustgd/robustgd"
	"github.com/robustgd/robustgd/robustgd/round"
)

// Bus is the trainer's way out to NATS.
type Bus interface {
	Publish(subject string, data []byte) error
	// Flush returns once the server has everything published so far.
	Flush() error
	MaxPayload() int64
	// HasSubscribers may say true when it cannot know.
	HasSubscribers(subject string) bool
}

// Trainer runs one model.
type Trainer struct {
	name    string
	size    int
	log     *zap.Logger
	bus     Bus
	started time.Time
	store   store.Model

	wake      chan struct{}
	calls     chan func()
	stopped   chan struct{}
	allowance *allowance
	meter     *meter
	gateway   *gateway

	// Only the loop touches these.
	engine      robustgd.Learner
	stepped     bool // the engine is a round ahead of what has been published
	saver       saver
	outbox      outbox
	checkpoints checkpoints
	progress    progressLog

	mu        sync.Mutex
	model     config.Model // only the loop changes this and layout, so it reads them without the lock
	layout    modelfile.Layout
	collector *round.Collector
	published published
	queue     queue
	offences  map[string]offence // that the engine has not heard of yet
	refusals  refusalLog
	failure   error         // of the latest save
	wakesAt   time.Duration // when the loop's timer fires
}

// Name returns the model's name.
func (t *Trainer) Name() string { return t.name }

// now is monotonic, so a wall clock that jumps moves no timeout.
func (t *Trainer) now() time.Duration { return time.Since(t.started) }

// Run trains until ctx ends, and then saves. Stop passing messages in before ending ctx.
func (t *Trainer) Run(ctx context.Context) error {
	defer t.gateway.run(ctx)()
	defer close(t.stopped)
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		select {
		case <-ctx.Done():
			return t.stop()
		case <-t.wake:
		case <-timer.C:
		case call := <-t.calls:
			t.advance() // so that whoever sent a round's last gradient sees its step
			call()
		}
		t.advance()
		timer.Reset(t.arm() - t.now())
	}
}

// advance does whatever is due: the step of a closed round, a save, alerts, the next round.
func (t *Trainer) advance() {
	t.mu.Lock()
	short := t.collector.Tick(t.now())
	var refusals refusalLog
	if t.now() >= t.refusals.due() {
		refusals = t.refusals.take(t.now())
	}
	closed, offences := t.collector.Closed(), t.offences
	t.offences = nil
	t.outbox.raise(t.collector.TakeAlerts())
	t.mu.Unlock()

	if short {
		t.remind()
	}
	refusals.write(t.log)
	t.reportOffences(offences)
	if closed {
		t.step()
	}
	t.outbox.raise(t.engine.TakeAlerts())

	if t.now() >= t.saveDue() && t.save(recentClients) == nil {
		stepped := t.stepped
		if t.announce(); stepped {
			t.progress.note(t.log, t.now(), t.engine)
		}
	}
	t.gateway.advance()
	t.deliver()
	t.checkpointIfDue()
}

// step uses a closed round, once. Handlers leave such a round alone, so its gradients need no lock.
func (t *Trainer) step() {
	if t.stepped {
		return
	}
	t.stepped = true
	if err := t.measuredStep(t.collector.Gradients()); err != nil {
		t.log.Error("the round could not be used, and is asked for again: "+err.Error(), logs.Event("round_discarded"))
	}
	t.gateway.rest()
}

// announce lets the fleet see what has just been saved.
func (t *Trainer) announce() {
	t.mu.Lock()
	defer t.mu.Unlock()
	gate := t.engine.Gate()
	if t.stepped {
		t.stepped = false
		if t.gateway == nil || t.gateway.learner().Aggregate() == nil { // a gateway's next round is its upstream's to open
			t.collector.Open(t.now(), t.engine.Round(), gate)
			t.serveRound(gate)
			return
		}
	}
	news := t.published.paused && !gate.Paused || t.published.finished != gate.Finished
	t.published.paused, t.published.finished = gate.Paused, gate.Finished
	t.collector.Restrict(t.now(), gate)
	if news {
		t.publish()
	}
}

// serveRound publishes the engine's round, which the collector has opened.
func (t *Trainer) serveRound(gate round.Gate) {
	t.published.set(t.engine.Round(), t.engine.Params(), gate)
	t.allowance.roundOpened()
	t.publish()
	t.drain()
}

// drain gives the messages that were waiting their turn.
func (t *Trainer) drain() {
	for !t.collector.Closed() {
		m, ok := t.queue.pop()
		if !ok {
			break
		}
		t.processQueued(m)
	}
}

// arm returns when the loop must next run, and has handlers wake it if they bring that forward.
func (t *Trainer) arm() time.Duration {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.wakesAt = min(t.intakeDue(), t.saveDue(), t.outbox.due(), t.gateway.due())
	if t.collector.Closed() && !t.stepped {
		t.wakesAt = 0
	}
	return t.wakesAt
}

// intakeDue returns when something that a handler did needs the loop, apart from closing the round.
func (t *Trainer) intakeDue() time.Duration {
	if len(t.offences) > 0 || t.collector.HasAlerts() {
		return 0
	}
	return min(t.collector.Deadline(), t.refusals.due())
}

func (t *Trainer) wakeLoop() {
	select {
	case t.wake <- struct{}{}:
	default:
	}
}

// stop takes the steps that are already paid for, within reason, and leaves the state synced.
func (t *Trainer) stop() error {
	const grace = 5 * time.Second
	for deadline := t.now() + grace; ; {
		t.advance()
		t.mu.Lock()
		more := t.collector.Closed() && t.failure == nil
		t.mu.Unlock()
		if !more || t.now() > deadline {
			break
		}
	}
	t.mu.Lock()
	refusals := t.refusals.take(t.now())
	t.mu.Unlock()
	refusals.write(t.log)
	t.saver.mustSync = true
	return t.save(round.MaxKnownClients)
}

// ErrStopped answers a request that arrives after the loop has ended.
var ErrStopped = errors.New("the daemon has just stopped running this model")

// onLoop runs f between steps, where it may use the engine.
func (t *Trainer) onLoop(f func() error) error {
	result := make(chan error, 1)
	select {
	case t.calls <- func() { result <- f() }:
		return <-result
	case <-t.stopped:
		return ErrStopped
	}
}

// Ping returns once the loop has come round, which shows that it is not stuck.
func (t *Trainer) Ping() error { return t.onLoop(func() error { return nil }) }

// Still runs read between two saves, or at once if there will be no more.
func (t *Trainer) Still(read func()) {
	if t.onLoop(func() error { read(); return nil }) != nil {
		read()
	}
}
