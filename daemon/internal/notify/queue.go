// Package notify POSTs a model's alerts to a web hook: in order, and each until the hook has taken it.
package notify

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/robustgd/robustgd/config"
	"github.com/robustgd/robustgd/internal/logs"
	"github.com/robustgd/robustgd/internal/store"
)

const (
	// maxWaiting is about what the alert history holds, from which a start fills the queue again.
	maxWaiting = 5000

	firstRetry   = 250 * time.Millisecond
	longestRetry = 30 * time.Second
	// triesInFull is how often an alert fails before one that the hook rejects is also tried in brief.
	triesInFull = 4
)

// Queue holds the alerts that the hook has yet to take. No method but Run waits for the network.
type Queue struct {
	mu      sync.Mutex
	hook    config.Notify
	waiting []store.Alert
	dropped int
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
		q.waiting = nil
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

// Run delivers until ctx ends. It sends nothing while another daemon may lead the model.
func (q *Queue) Run(ctx context.Context, leads func() bool, log *zap.Logger) {
	wake := make(chan struct{}, 1)
	q.mu.Lock()
	q.wake = wake
	q.mu.Unlock()
	var failing failures
	for ctx.Err() == nil {
		hook, next, found := q.next()
		switch {
		case !found:
			select {
			case <-ctx.Done():
			case <-wake:
			}
			continue
		case !leads():
			q.pause(ctx, firstRetry, hook)
			continue
		}
		asked, err := post(ctx, hook, next.JSON)
		if errors.Is(err, errRejected) && failing.count >= triesInFull { // or this alert would hold up all later ones for good
			asked, err = post(ctx, hook, brief(next.JSON))
		}
		if err == nil {
			if dropped := q.taken(next.ID); failing.count > 0 || dropped > 0 {
				log.Info(fmt.Sprintf("the hook takes alerts again; %d were too old to keep for it", dropped), logs.Event("notify_recovered"))
			}
			failing = failures{}
			continue
		}
		if hook != failing.hook {
			failing = failures{hook: hook}
			if ctx.Err() == nil {
				log.Warn(fmt.Sprintf("the hook of [notify] did not take alert %d, which is sent again until it does: %v", next.ID, err), logs.Event("notify_failed"))
			}
		}
		failing.count, failing.backoff = failing.count+1, min(max(2*failing.backoff, firstRetry), longestRetry)
		q.pause(ctx, max(failing.backoff, asked), hook)
	}
}

// failures is a run of attempts that one hook has not taken.
type failures struct {
	hook    config.Notify
	count   int
	backoff time.Duration
}

// pause waits so long, or until the hook is another.
func (q *Queue) pause(ctx context.Context, long time.Duration, hook config.Notify) {
	for over := time.After(long); ; {
		if now, _, _ := q.next(); now != hook {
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

func (q *Queue) next() (hook config.Notify, a store.Alert, found bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.waiting) == 0 {
		return hook, a, false
	}
	return q.hook, q.waiting[0], true
}

// taken removes an alert, and returns how many have been dropped since the last.
func (q *Queue) taken(id uint64) (dropped int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.waiting) > 0 && q.waiting[0].ID == id {
		q.waiting = q.waiting[1:]
	}
	dropped, q.dropped = q.dropped, 0
	return dropped
}
