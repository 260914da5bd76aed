package client

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/robustgd/robustgd/internal/codec"
	"github.com/robustgd/robustgd/internal/simd"
	"github.com/robustgd/robustgd/refusal"
	"github.com/robustgd/robustgd/transport"
)

// Round is a point at which the daemon wants a gradient. It is valid until the loop over [Client.Rounds] goes on.
type Round struct {
	Number uint64
	Params []float32 // the caller may change them; the next round reuses their memory
	// Difference is for a gateway to pass on: the compressed payloads that led to Params, or nil if those came whole.
	Difference [][]byte
	// Examples may be set before Send, to say how many the gradient was computed on. 0 makes no claim.
	Examples int

	client    *Client // nil once the loop has gone on
	nonFinite bool    // an answer was not finite, and the daemon has been told
}

// Send answers the round. It copies the gradient, and returns once that is on its way or no longer wanted, so it
// waits through an outage, a pause or a quarantine. A gradient that comes too late is no error.
func (r *Round) Send(ctx context.Context, gradient []float32) error {
	return r.send(ctx, gradient, transport.NoLoss())
}

// SendWithLoss is like Send, and reports the loss at the round's parameters. The optimizer "sapd" needs it.
func (r *Round) SendWithLoss(ctx context.Context, gradient []float32, loss float64) error {
	if !(math.Abs(loss) <= math.MaxFloat32) {
		return r.refuseNonFinite(ctx, "the loss is %v, which is no finite float32", loss)
	}
	return r.send(ctx, gradient, float32(loss))
}

func (r *Round) send(ctx context.Context, values []float32, loss float32) error {
	c := r.client
	switch {
	case c == nil:
		return r.errOver()
	case c.evaluates:
		return fmt.Errorf("%s is an evaluator, which reports figures and sends no gradients", c.name)
	case c.answer.ready:
		return fmt.Errorf("round %d has been answered already, and a client counts once a round", r.Number)
	case len(values) != len(c.params):
		return refusal.New(refusal.WrongSize, "the gradient has %d values, but the model has %d", len(values), len(c.params))
	case r.Examples < 0 || int64(r.Examples) > math.MaxUint32:
		return refusal.New(refusal.Malformed, "Examples is %d, but must be from 0 to %d", r.Examples, uint32(math.MaxUint32))
	}
	if i := simd.FirstNonFinite(values); i >= 0 {
		return r.refuseNonFinite(ctx, "value %d of the gradient is %v", i, values[i])
	}
	c.answer = gradient{ready: true, whole: transport.Frame{
		Round: c.at.round, Total: len(values), Loss: loss, Examples: uint32(r.Examples), Values: append(c.answer.whole.Values[:0], values...),
	}}
	return c.deliver(ctx)
}

// refuseNonFinite returns the error for an answer that is not finite. It sends one NaN in the answer's place, since
// a small fleet goes on without a faulty client, but waits for one that is merely absent.
func (r *Round) refuseNonFinite(ctx context.Context, format string, args ...any) error {
	if c := r.client; c != nil && !c.evaluates && !c.answer.ready && !r.nonFinite {
		r.nonFinite = true
		c.link.sendInvalid(ctx, []byte("[NaN]"))
	}
	return refusal.New(refusal.NonFinite, format, args...)
}

// Watch is for the time that a slow gradient takes, and must have returned before the round is answered. It calls
// late once the daemon has opened a later round, after which only max_staleness lets an answer in. It returns nil
// once no answer can be of use, because training has finished or the daemon has gone back.
func (r *Round) Watch(ctx context.Context, late func()) error {
	c := r.client
	if c == nil {
		return r.errOver()
	}
	for l, isLate := (listener{Client: c, newsOnly: true}), false; ; {
		var err error
		if isLate { // each further round would be news
			err = c.session.sleep(ctx, l.patience())
			l.silences++
		} else {
			var heard news
			heard, err = l.listen(ctx)
			c.unsure = c.unsure || heard == laterRound // the news is not told twice
		}
		if err != nil {
			return err
		}
		info, err := c.Info(ctx)
		if err == nil {
			err = c.session.persist(ctx, func() error { return c.verify(ctx) })
		}
		switch {
		case overtaken(err), info.State == transport.StateFinished:
			c.unsure = true
			return nil
		case err != nil:
			return err
		case info.Round > r.Number && !isLate:
			c.unsure, isLate = true, true
			late()
		}
	}
}

func (r *Round) errOver() error {
	return fmt.Errorf("round %d is over: use it inside the loop over Rounds", r.Number)
}

// deliver sends the answer until the daemon has it or has no use for it.
func (c *Client) deliver(ctx context.Context) error {
	var last error
	err := c.session.persist(ctx, func() error {
		if errors.Is(last, refusal.Paused) { // asking is cheaper than sending
			if info, err := c.link.info(ctx); err != nil {
				return err
			} else if info.State == transport.StatePaused {
				return last
			}
		}
		last = c.offer(ctx)
		return last
	})
	if err == nil || errors.Is(err, refusal.Duplicate) || errors.Is(err, refusal.Stale) {
		c.session.observe(Paused, nil)
		c.session.observe(Quarantined, nil)
	}
	switch {
	case errors.Is(err, refusal.Duplicate):
		return nil
	case overtaken(err), errors.Is(err, refusal.Finished):
		c.unsure = true
		return nil
	case err != nil && refusal.From(err).Code.Invalid():
		c.answer.ready = false
	}
	return err
}

// offer sends the answer once, and again if the daemon has a new lineage with the same parameters.
func (c *Client) offer(ctx context.Context) error {
	for {
		if err := c.verify(ctx); err != nil {
			return err
		}
		if c.session.model.Lineage != c.session.lineage { // its compression may be another
			if _, err := c.link.info(ctx); err != nil {
				return err
			}
			continue
		}
		c.answer.lineage = c.lineage
		c.answer.encoder = codec.Encoder{Codec: codec.Named(c.session.model.Compression), Exact: c.session.model.Exact, Sender: c.name, Round: c.at.round}
		if err := c.link.send(ctx, &c.answer); !errors.Is(err, refusal.Stale) || c.lineage == c.session.lineage {
			return err
		}
	}
}
