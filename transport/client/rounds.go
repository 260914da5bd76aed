package client

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"time"

	"github.com/robustgd/robustgd/refusal"
	"github.com/robustgd/robustgd/transport"
)

// While a round stays open, the client asks about it less and less often.
const firstInquiry, rarestInquiry = 2 * time.Second, time.Minute

// errChanged says that the daemon no longer holds the parameters that the client has, or has begun to fetch.
var errChanged = errors.New("the parameters have changed")

// overtaken reports whether a request failed because the daemon has moved on, or back.
func overtaken(err error) bool {
	return errors.Is(err, refusal.Stale) || errors.Is(err, refusal.Future) || errors.Is(err, errChanged)
}

// Rounds yields each round that wants a gradient from this client, always the newest, and ends when training has
// finished. After an error it yields nothing more. A round that the caller leaves unanswered comes again if it
// stays open for long.
//
// With an evaluator's credentials it yields the newest model itself, and last the final one, for [Round.Report].
func (c *Client) Rounds(ctx context.Context) iter.Seq2[*Round, error] {
	if c.evaluates {
		return c.models(ctx)
	}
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
			r := &Round{Number: c.at.round, Params: c.params, Difference: c.base.payloads, client: c}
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
	for l := (listener{Client: c}); ; {
		heard := prompt
		if !c.unsure {
			var err error
			if heard, err = l.listen(ctx); err != nil {
				return err
			}
		}
		c.unsure = false
		if heard == laterRound {
			return c.pull(ctx, true)
		}
		if due, err := c.reconcile(ctx, heard); due || err != nil {
			return err
		}
	}
}

// listener paces one wait for another round.
type listener struct {
	*Client
	newsOnly           bool
	silences, failures int
}

func (l *listener) patience() time.Duration {
	return min(firstInquiry<<min(l.silences, 8), rarestInquiry)
}

// listen turns a failure into a prompt, such as the refusal of a gradient that was not acknowledged. The client then
// repeats what failed, and meets the cause where it can be waited out or returned.
func (l *listener) listen(ctx context.Context) (news, error) {
	heard, err := l.link.await(ctx, wait{after: l.done, since: l.base.since(), patience: l.patience(), newsOnly: l.newsOnly})
	if err == nil {
		if heard == silence {
			l.silences++
		}
		return heard, nil
	}
	l.session.trusted.Store(false)
	if l.failures++; l.failures > 1 {
		return prompt, l.session.sleep(ctx, backoff(l.failures, slowestRetry))
	}
	return prompt, l.session.stopped(ctx)
}

// reconcile asks where the daemon stands, and sends the answer again if that is all it lacks.
// It reports whether next is done. Only a prompt brings back a round that the user let pass.
func (c *Client) reconcile(ctx context.Context, heard news) (due bool, err error) {
	info, err := c.Info(ctx)
	if err != nil {
		return false, err
	}
	finished := info.State == transport.StateFinished
	unchanged := info.Lineage == c.lineage && info.Round == c.at.round && !finished
	passed := unchanged && !c.answer.ready && heard != prompt
	// A client that has no parameters yet may have answered in an earlier process. One that has older parameters got in
	// late, and can start on the open round.
	answered := info.Answered && (unchanged || c.lineage == "" && !finished)
	if passed || answered {
		c.done = position{info.Round, info.Lineage}
		if heard != doubt {
			c.logWaiting(info)
		}
		return false, nil
	}
	if !unchanged || !c.answer.ready {
		if err := c.pull(ctx, false); err != nil || !c.answer.ready {
			return true, err
		}
	}
	c.session.trusted.Store(false)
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
	c.session.notice(slog.LevelInfo, message, "round", info.Round, "have", info.Have, "need", info.Need)
}

// pull makes the open round's parameters the client's. It keeps the answer if they are those that it had.
func (c *Client) pull(ctx context.Context, announced bool) error {
	// An announcement came after c.done, but may be older than the session's lineage.
	d := download{lineage: c.done.lineage, announced: announced, into: &c.params, base: &c.base}
	for {
		var v version
		err := c.session.persist(ctx, func() (err error) {
			if !d.announced {
				d.lineage = c.session.lineage
			}
			c.base.payloads = nil
			v, err = c.link.fetch(ctx, d)
			d.announced = false
			return err
		})
		if errors.Is(err, errAstray) {
			c.session.notice(slog.LevelInfo, "a difference did not lead to the daemon's parameters; fetching them whole")
			d.base = nil
			continue
		}
		if overtaken(err) {
			c.session.notice(slog.LevelInfo, "the daemon has restarted or moved on during the download; fetching the parameters afresh")
			continue
		}
		if err != nil {
			c.lineage, c.answer.ready = "", false // c.params may be half overwritten
			return err
		}
		if c.lineage != "" && v.round > c.at.round {
			c.session.observe(Paused, nil)
		}
		c.answer.ready = c.answer.ready && c.same(v, c.params)
		if c.base.round, c.base.values = v.round, c.base.values[:0]; c.session.model.Compression != "" {
			c.base.values = append(c.base.values, c.params...)
		}
		c.adopt(v, d.lineage)
		return nil
	}
}

// verify fails as overtaken if the lineage has changed, and the new one does not hold the client's parameters.
// It leaves c.params alone, since the user may be working in them.
func (c *Client) verify(ctx context.Context) error {
	for c.lineage != c.session.lineage {
		lineage := c.session.lineage
		var values []float32
		d := download{lineage: lineage, round: &c.at.round}
		if c.base.since() != nil {
			d.into = &values
		}
		v, err := c.link.fetch(ctx, d)
		switch {
		case lineage != c.session.lineage: // it has changed once more
		case err != nil:
			return err
		case !c.same(v, values):
			return errChanged
		default:
			c.adopt(v, lineage)
		}
	}
	return nil
}

// adopt records which parameters the client has. No part of an answer is known to have reached that lineage.
func (c *Client) adopt(v version, lineage string) {
	c.at, c.lineage, c.done, c.answer.held = v, lineage, position{v.round, lineage}, 0
}
