package client

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/robustgd/robustgd/refusal"
)

const (
	// maxBytesUnderWay is well below the backlog at which a broker drops messages or cuts the connection.
	maxBytesUnderWay = 2 << 20
	maxWindow        = 32 // requests
	// An answer that takes longer than this means that requests are queueing on a slow link.
	targetDelay = time.Second
	// patience is how long a request may go unanswered on a link with nothing else under way.
	patience = 2 * time.Second
	// drainTimeout is only a backstop: missed pings end a dead connection sooner.
	drainTimeout = 10 * time.Minute

	firstRetry, slowestRetry = 10 * time.Millisecond, 10 * time.Second

	// unasked is the ID of messages that get an answer only if they are refused.
	unasked = 0
)

// errLost says that a request or its answer did not arrive.
var errLost = errors.New("no answer from the daemon")

func backoff(attempt int) time.Duration { return min(firstRetry<<min(attempt, 16), slowestRetry) }

func (l *link) replyTo(id uint64) string { return l.inbox + strconv.FormatUint(id, 10) }

func (l *link) publish(subject, replyTo string, data []byte) error {
	if err := l.conn.PublishRequest(subject, replyTo, data); err != nil {
		return fmt.Errorf("%w: %w", errLost, err)
	}
	return nil
}

// exchange makes n requests that each move so many values, as many at a time as the link carries in about targetDelay,
// and hands over each answer. It stops at the first error; answers that come after that are ignored.
func (l *link) exchange(ctx context.Context, n, values int, ask func(i int, replyTo string) error, take func(i int, data []byte) error) error {
	firstID, epoch := l.lastID+1, l.epoch()
	l.lastID += uint64(n)
	widest := min(max(maxBytesUnderWay/4/values, 1), maxWindow)
	l.window = min(l.window, widest)
	askedAt := make([]time.Time, 0, n)
	for taken := range n {
		for i := len(askedAt); i < min(n, taken+l.window); i++ {
			askedAt = append(askedAt, time.Now())
			if err := ask(i, l.replyTo(firstID+uint64(i))); err != nil {
				return err
			}
		}
		i, data, err := l.awaitAnswer(ctx, firstID, len(askedAt), epoch)
		if err != nil {
			return err
		}
		if time.Since(askedAt[i]) > targetDelay {
			l.window = max(l.window/2, 1)
		} else if n > 1 {
			l.window = min(l.window+1, widest)
		}
		if err := take(i, data); err != nil {
			return err
		}
	}
	return nil
}

// awaitAnswer waits for the answer to any of n requests, and returns which.
func (l *link) awaitAnswer(ctx context.Context, firstID uint64, n int, epoch uint64) (int, []byte, error) {
	l.timer.Reset(patience)
	for drained := false; ; {
		msg, expired, err := l.await(ctx)
		switch {
		case err != nil:
			return 0, nil, err
		case l.epoch() != epoch, expired && drained:
			return 0, nil, errLost
		case expired:
			// A slow link looks like a loss, and asking again would slow it further. A ping queues behind
			// all that is under way in both directions, so only silence after its pong means a loss.
			drainCtx, cancel := context.WithTimeout(ctx, drainTimeout)
			_ = l.conn.FlushWithContext(drainCtx) // a failure shows in ctx or the epoch
			cancel()
			drained = true
			l.timer.Reset(patience)
		case msg != nil:
			id, _ := strconv.ParseUint(strings.TrimPrefix(msg.Subject, l.inbox), 10, 64)
			if id < firstID || id-firstID >= uint64(n) {
				continue
			}
			if len(msg.Data) == 0 { // the broker's word that nobody listens
				return 0, nil, errLost
			}
			l.observe(Unreachable, nil)
			return int(id - firstID), msg.Data, nil
		}
	}
}

// await waits for a reply, a change in the link's notes, or the timer.
func (l *link) await(ctx context.Context) (msg *nats.Msg, expired bool, err error) {
	if err := l.stopped(ctx); err != nil {
		return nil, false, err
	}
	select {
	case msg = <-l.replies:
		l.noteObjection(msg)
	case <-l.timer.C:
		expired = true
	case <-l.wake:
	case <-ctx.Done():
	}
	return msg, expired, l.stopped(ctx)
}

func (l *link) noteObjection(msg *nats.Msg) {
	if msg.Subject == l.replyTo(unasked) && len(msg.Data) > 0 {
		l.objection = msg.Data
	}
}

// takeObjection returns the last refusal of a message that asked for no answer, or nil. No exchange may be under way.
func (l *link) takeObjection() error {
	for len(l.replies) > 0 {
		l.noteObjection(<-l.replies)
	}
	if l.objection == nil {
		return nil
	}
	_, err := parseAnswer(l.objection)
	l.objection = nil
	return err
}

func (l *link) stopped(ctx context.Context) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return l.err()
}

// sleep waits until done reports true, and at most for d.
func (l *link) sleep(ctx context.Context, d time.Duration, done func() bool) (expired bool, err error) {
	l.timer.Reset(d)
	for err == nil && !expired && !done() {
		_, expired, err = l.await(ctx)
	}
	return expired, err
}

// persist calls try until it succeeds, or fails in a way that waiting cannot mend.
func (l *link) persist(ctx context.Context, try func() error) error {
	for attempt := 0; ; attempt++ {
		if err := l.stopped(ctx); err != nil {
			return err
		}
		epoch, publishes := l.epoch(), l.publishCount()
		err := try()
		if err == nil {
			return nil
		}
		why := refusal.From(err)
		switch {
		case errors.Is(err, errLost):
			if attempt > 0 && l.conn.IsConnected() && l.epoch() == epoch {
				l.observe(Unreachable, errLost)
				l.notice(l.log.Warn, "the broker is up, but the daemon does not answer; still trying")
			}
		case why.Code == refusal.Paused:
			l.observe(Paused, why)
			l.notice(l.log.Warn, why.Message, "code", why.Code)
		case why.Code == refusal.Quarantined:
			l.observe(Paused, nil)
			l.observe(Quarantined, why)
			l.notice(l.log.Warn, why.Message, "code", why.Code)
		case why.Code != refusal.Busy && why.Code != refusal.Checksum && why.Code != refusal.OutOfOrder:
			return err
		}
		// New parameters are a reason to try at once, except in a quarantine, which the rounds pass by.
		if _, err := l.sleep(ctx, backoff(attempt), func() bool {
			return l.epoch() != epoch || (why.Code != refusal.Quarantined && l.publishCount() != publishes)
		}); err != nil {
			return err
		}
	}
}
