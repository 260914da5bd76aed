package notify

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.uber.org/zap"

	"github.com/robustgd/robustgd/config"
	"github.com/robustgd/robustgd/internal/logs"
	"github.com/robustgd/robustgd/internal/store"
)

const (
	firstRetry   = 250 * time.Millisecond
	longestRetry = 30 * time.Second
	// triesInFull is how often an alert fails before one that the hook rejects is also tried in brief.
	triesInFull = 4
	// lookAhead is how many later alerts are tried each time that the hook rejects the first in both forms.
	lookAhead = 5
)

// courier takes alerts to one hook, and decides what to do about failures. A hook that is set up wrongly rejects every
// alert, and must lose none. So a rejected alert is given up only once the hook has taken a later one.
type courier struct {
	hook config.Notify
	log  *zap.Logger

	failures int // in a row
	backoff  time.Duration
	probes   int    // later alerts that were tried during those
	early    uint64 // the id of the last alert that the hook took out of turn
}

// deliver returns nil once the first of the waiting alerts is done with, and else how long to pause.
func (c *courier) deliver(ctx context.Context, waiting []store.Alert) (pause time.Duration, err error) {
	first := waiting[0]
	if first.ID == c.early {
		return 0, nil
	}
	fullOnly := c.failures < triesInFull && first.ID > c.early
	if fullOnly {
		pause, err = post(ctx, c.hook, first.JSON)
	} else {
		pause, err = c.postEither(ctx, first)
	}

	switch rejected := errors.Is(err, errRejected); {
	case err == nil:
	case rejected && first.ID < c.early:
		c.log.Error(fmt.Sprintf("alert %d (%s) is given up, since the hook takes others: %v. To read it, run `robustgd alerts`", first.ID, first.Event, err),
			logs.Event("notify_skipped"))
	case rejected && !fullOnly && pause == 0 && c.takesLater(ctx, waiting[1:]):
		return 0, err // the hook may just have been fixed, so the first gets one more try
	default:
		if c.failures == 0 && ctx.Err() == nil {
			c.log.Warn(fmt.Sprintf("the hook of [notify] did not take alert %d, which is sent again: %v", first.ID, err), logs.Event("notify_failed"))
		}
		c.failures, c.backoff = c.failures+1, min(max(2*c.backoff, firstRetry), longestRetry)
		return max(c.backoff, pause), err
	}
	if c.failures > 0 {
		c.log.Info("the hook takes alerts again", logs.Event("notify_recovered"))
	}
	c.failures, c.backoff, c.probes = 0, 0, 0
	return 0, nil
}

// postEither sends an alert in brief if the hook rejects it in full.
func (c *courier) postEither(ctx context.Context, a store.Alert) (pause time.Duration, err error) {
	if pause, err = post(ctx, c.hook, a.JSON); errors.Is(err, errRejected) {
		return post(ctx, c.hook, brief(a.JSON))
	}
	return pause, err
}

// takesLater tries the next few of the later alerts, going round them from call to call.
func (c *courier) takesLater(ctx context.Context, later []store.Alert) bool {
	for range min(len(later), lookAhead) {
		a := later[c.probes%len(later)]
		if _, err := c.postEither(ctx, a); err == nil {
			c.early = a.ID
			return true
		} else if !errors.Is(err, errRejected) {
			return false
		}
		c.probes++
	}
	return false
}
