package client

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/robustgd/robustgd/refusal"
	"github.com/robustgd/robustgd/transport"
)

// While a round stays open, the client asks about it less and less often.
const firstInquiry, rarestInquiry = 2 * time.Second, time.Minute

// Rounds yields each round that wants a gradient from this client, always the newest, and ends when training has
// finished. After an error it yields nothing more. A round that the caller leaves unanswered comes again if the
// daemon publishes it again.
func (c *Client) Rounds(ctx context.Context) iter.Seq2[*Round, error] {
	return func(yield func(*Round, error) bool) {
		c.unsure = true
		for {
			if err := c.next(ctx); err != nil {
				yield(nil, err)
				return
			}
			if c.at.finished {
				return
			}
			r := &Round{Number: c.at.round, Params: c.params, client: c}
			c.yieldedAt = time.Now()
			more := yield(r, nil)
			r.client = nil
			if !more {
				return
			}
		}
	}
}

// next returns once the client has parameters that are final or that need a gradient.
func (c *Client) next(ctx context.Context) error {
	l := c.link
	for wait, checked := firstInquiry, c.epoch; ; {
		publishes, epoch := l.publishCount(), l.epoch()
		first := l.takePublished()
		c.heedObjection()
		if first != nil && c.pulled && epoch == c.epoch && first.Round > c.at.round {
			c.unsure = false
			return c.pull(ctx, first)
		}

		// Anything but a later round on an unbroken connection needs the daemon's word.
		prompted := first != nil || c.unsure || epoch != checked
		if !prompted {
			expired, err := l.sleep(ctx, wait, func() bool {
				return l.publishCount() != publishes || l.objection != nil || l.epoch() != epoch
			})
			if err != nil {
				return err
			}
			if !expired {
				continue
			}
			wait = min(2*wait, rarestInquiry)
		}
		c.unsure, checked = false, epoch
		if due, err := c.reconcile(ctx, prompted); due || err != nil {
			return err
		}
	}
}

// heedObjection deals with the refusal of a gradient that was sent without asking for an acknowledgement.
// The next attempt asks for one, and so meets the refusal where it can be waited out or returned.
func (c *Client) heedObjection() {
	err := c.link.takeObjection()
	if err != nil && !errors.Is(err, refusal.Stale) && !errors.Is(err, refusal.Duplicate) {
		c.trusted, c.unsure = false, true
	}
}

// reconcile asks where the daemon stands, and sends the answer again if that is all it lacks.
// It reports whether next is done. Only a prompt brings back a round that the user let pass.
func (c *Client) reconcile(ctx context.Context, prompted bool) (due bool, err error) {
	info, err := c.Info(ctx)
	if err != nil {
		return false, err
	}
	passed := c.pulled && info.Round == c.at.round && !c.answer.ready && !prompted
	if info.State != transport.StateFinished && (info.Answered || passed) {
		c.logWaiting(info)
		return false, nil
	}
	unchanged := info.Lineage == c.lineage && info.Round == c.at.round && info.State != transport.StateFinished
	if !unchanged || !c.answer.ready {
		if err := c.pull(ctx, nil); err != nil || !c.answer.ready {
			return true, err
		}
	}
	c.trusted = false
	return false, c.deliver(ctx)
}

func (c *Client) logWaiting(info transport.ModelInfo) {
	message := fmt.Sprintf("round %d is waiting for other clients: it has %d of %d", info.Round, info.Have, info.Need)
	switch {
	case info.State == transport.StatePaused:
		message = fmt.Sprintf("round %d is paused until the operator resumes it", info.Round)
	case info.Have >= info.Need:
		message = fmt.Sprintf("round %d has %d gradients, which is enough, and is waiting for slower clients", info.Round, info.Have)
	}
	c.link.notice(c.link.log.Info, message, "round", info.Round, "have", info.Have, "need", info.Need)
}
