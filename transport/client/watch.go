package client

import (
	"context"
	"errors"

	"github.com/robustgd/robustgd/transport"
)

// Watch is for the time that a slow gradient takes, and must have returned before the round is answered. It calls
// late once the daemon has opened a later round, after which only max_staleness lets an answer in. It returns nil
// once no answer can be of use, because training has finished or the daemon has gone back.
func (r *Round) Watch(ctx context.Context, late func()) error {
	c := r.client
	if c == nil {
		return r.errOver()
	}
	l := c.link
	publishes, epoch, isLate := l.takenCount(), c.epoch, false
	for wait := firstInquiry; ; {
		expired, err := l.sleep(ctx, wait, func() bool { return l.epoch() != epoch || !isLate && l.publishCount() != publishes })
		if err != nil {
			return err
		}
		if expired {
			wait = min(2*wait, rarestInquiry)
		}
		publishes, epoch = l.publishCount(), l.epoch()
		info, err := c.Info(ctx)
		if err == nil {
			err = l.persist(ctx, func() error { return c.verify(ctx) })
		}
		switch {
		case err != nil && !overtaken(err):
			return err
		case errors.Is(err, errChanged), info.State == transport.StateFinished, info.Round < r.Number:
			c.unsure = true
			return nil
		case info.Round > r.Number && !isLate:
			c.unsure, isLate = true, true
			late()
		}
	}
}
