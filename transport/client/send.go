package client

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/robustgd/robustgd/internal/simd"
	"github.com/robustgd/robustgd/refusal"
	"github.com/robustgd/robustgd/transport"
)

const (
	// A gradient of up to wholeValues goes in one frame.
	wholeValues = 1 << 14
	// frameValues cuts a larger one so that most frames lie within one of the broker's 64 KiB reads. For each frame
	// that spans two, the broker makes a copy.
	frameValues = 4000
	// framesPerAck spares the daemon most acknowledgements.
	framesPerAck = 16
)

// Round is a point at which the daemon wants a gradient. It is valid until the loop over [Client.Rounds] goes on.
type Round struct {
	Number uint64
	Params []float32 // the caller may change them; the next round reuses their memory

	client *Client // nil once the loop has gone on
}

// answer is the gradient at the client's parameters, kept in case the daemon loses it.
type answer struct {
	ready  bool
	values []float32
	loss   float32
	held   int // values that the daemon has acknowledged
}

// Send answers the round. It copies the gradient, and returns once that is on its way or no longer wanted, so it
// waits through an outage, a pause or a quarantine. A gradient that comes too late is no error.
func (r *Round) Send(ctx context.Context, gradient []float32) error {
	return r.send(ctx, gradient, transport.NoLoss())
}

// SendWithLoss is like Send, and reports the loss at the round's parameters. The optimizer "sapd" needs it.
func (r *Round) SendWithLoss(ctx context.Context, gradient []float32, loss float64) error {
	if !(math.Abs(loss) <= math.MaxFloat32) {
		return refusal.New(refusal.NonFinite, "the loss is %v, which is no finite float32", loss)
	}
	return r.send(ctx, gradient, float32(loss))
}

func (r *Round) send(ctx context.Context, gradient []float32, loss float32) error {
	c := r.client
	switch {
	case c == nil:
		return r.errOver()
	case c.answer.ready:
		return fmt.Errorf("round %d has been answered already, and a client counts once a round", r.Number)
	case len(gradient) != len(c.params):
		return refusal.New(refusal.WrongSize, "the gradient has %d values, but the model has %d", len(gradient), len(c.params))
	}
	if i := simd.FirstNonFinite(gradient); i >= 0 {
		return refusal.New(refusal.NonFinite, "value %d of the gradient is %v", i, gradient[i])
	}
	c.answer = answer{ready: true, values: append(c.answer.values[:0], gradient...), loss: loss}
	return c.deliver(ctx)
}

func (r *Round) errOver() error {
	return fmt.Errorf("round %d is over: use it inside the loop over Rounds", r.Number)
}

// deliver sends the answer until the daemon has it or has no use for it.
func (c *Client) deliver(ctx context.Context) error {
	err := c.link.persist(ctx, func() error {
		c.link.dropPublished(c.at.round)
		err := c.verify(ctx)
		if err == nil {
			err = c.upload(ctx)
		}
		c.trusted = err == nil
		return err
	})
	if err == nil || errors.Is(err, refusal.Duplicate) || errors.Is(err, refusal.Stale) {
		c.link.observe(Paused, nil)
		c.link.observe(Quarantined, nil)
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

// upload sends what the daemon does not hold yet of the answer.
func (c *Client) upload(ctx context.Context) error {
	a := &c.answer
	step := min(transport.FrameValues(c.link.conn.MaxPayload()), wholeValues)
	if len(a.values) > step {
		step = min(step, frameValues)
	} else if c.trusted {
		// Silence is consent: a refusal comes unasked, and a loss shows as a round that stays open.
		return c.sendFrame(0, len(a.values), false, c.link.replyTo(unasked))
	}
	start, stride := a.held, step*framesPerAck
	return c.link.exchange(ctx, (len(a.values)-start+stride-1)/stride, stride,
		func(i int, replyTo string) error {
			end := min(start+(i+1)*stride, len(a.values))
			for from := start + i*stride; from < end; from += step {
				to := min(from+step, end)
				if err := c.sendFrame(from, to, to == end, replyTo); err != nil {
					return err
				}
			}
			return nil
		},
		func(_ int, data []byte) error {
			reply, err := parseAnswer(data)
			// Until the first acknowledgement, what the daemon holds may be part of an earlier gradient.
			if err == nil || a.held > 0 {
				a.held = max(reply.Received, 0) % len(a.values)
			}
			if err != nil {
				c.link.window = 1 // the frames behind a refused one are wasted
			}
			return err
		})
}

func (c *Client) sendFrame(from, to int, ack bool, replyTo string) error {
	a := c.answer
	c.frame = transport.Frame{
		Round: c.at.round, Total: len(a.values), Offset: from, Loss: a.loss, Ack: ack, Values: a.values[from:to],
	}.Append(c.frame[:0])
	return c.link.publish(c.grad, replyTo, c.frame)
}
