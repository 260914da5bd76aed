// Package notify POSTs a model's alerts to a web hook: in order, and each until the hook has taken it,
// or has shown that it takes others and never this one.
package notify

import (
	"context"
	"fmt"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/robustgd/robustgd/config"
	"github.com/robustgd/robustgd/internal/logs"
	"github.com/robustgd/robustgd/internal/store"
)

// maxWaiting is about what the alert history holds, from which a start fills the queue again.
const maxWaiting = 5000

// Queue holds the alerts that the hook has yet to take. No method but Run waits for the network.
type Queue struct {
	mu      sync.Mutex
	hook    config.Notify
	waiting []store.Alert
	dropped int
	failure error // of the latest attempt
	wake    chan struct{}
}

// Configure sets the hook. Turning it off empties the queue.
func (q *Queue) Configure(hook config.Notify) {
	q.mu.Lock()
	q.hook = hook
	q.mu.Unlock()
	q.Add(nil)
}

// Add queues alerts that are newer than all before.
func (q *Queue) Add(alerts []store.Alert) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.waiting = append(q.waiting, alerts...); !q.hook.On() {
		q.waiting, q.failure = nil, nil
	}
	surplus := max(0, len(q.waiting)-maxWaiting)
	q.waiting, q.dropped = q.waiting[surplus:], q.dropped+surplus
	select {
	case q.wake <- struct{}{}:
	default:
	}
}

// Owed returns how many of the latest alerts the hook lacks, counting some that are about to be added.
func (q *Queue) Owed(coming int) int {
	q.mu.Lock()
	defer q.mu.Unlock()
	if !q.hook.On() {
		return 0
	}
	return len(q.waiting) + coming
}

// Failure returns why the hook has not taken the first of the waiting alerts, or nil.
func (q *Queue) Failure() error {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.failure
}

// Run delivers until ctx ends. It sends nothing while another daemon may lead the model.
func (q *Queue) Run(ctx context.Context, leads func() bool, log *zap.Logger) {
	wake := make(chan struct{}, 1)
	q.mu.Lock()
	q.wake = wake
	q.mu.Unlock()
	var c courier
	for ctx.Err() == nil {
		hook, waiting := q.look()
		switch {
		case len(waiting) == 0:
			select {
			case <-ctx.Done():
			case <-wake:
			}
		case !leads():
			q.pause(ctx, firstRetry, hook)
		default:
			if hook != c.hook {
				c = courier{hook: hook, log: log}
			}
			pause, err := c.deliver(ctx, waiting)
			if dropped := q.note(waiting[0].ID, err); dropped > 0 {
				log.Warn(fmt.Sprintf("%d alerts were too old to keep for the hook; the log has them", dropped), logs.Event("notify_skipped"))
			}
			if err != nil {
				q.pause(ctx, pause, hook)
			}
		}
	}
}

// pause waits so long, or until the hook is another.
func (q *Queue) pause(ctx context.Context, long time.Duration, hook config.Notify) {
	for over := time.After(long); ; {
		if now, _ := q.look(); now != hook {
			return
		}
		select {
		case <-ctx.Done():
			return
		case <-over:
			return
		case <-q.wake:
		}
	}
}

// look returns the hook and the waiting alerts. Add only appends to those, so they can be read without the lock.
func (q *Queue) look() (config.Notify, []store.Alert) {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.hook, q.waiting
}

// note books an attempt. Unless it failed, it removes the alert, and returns how many have been dropped since the last.
func (q *Queue) note(id uint64, failure error) (dropped int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if !q.hook.On() {
		return 0
	}
	q.failure = failure
	if failure != nil {
		return 0
	}
	if len(q.waiting) > 0 && q.waiting[0].ID == id {
		q.waiting = q.waiting[1:]
	}
	dropped, q.dropped = q.dropped, 0
	return dropped
}
