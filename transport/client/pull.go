package client

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"time"

	"github.com/robustgd/robustgd/refusal"
	"github.com/robustgd/robustgd/transport"
)

// version tells one set of parameters from another. The round alone cannot: after a power cut or a restore,
// the daemon may reach the same round by other steps.
type version struct {
	round    uint64
	sum      uint64 // of the frames' checksums, each of which covers its place in the vector
	finished bool
}

// piece is a frame of parameters.
type piece struct {
	transport.Frame
	checksum uint32
}

func (p piece) version() version { return version{p.Round, uint64(p.checksum), p.Finished} }

func parsePiece(data []byte) (piece, error) {
	if !transport.IsFrame(data) {
		if _, err := parseAnswer(data); err != nil {
			return piece{}, err
		}
	}
	frame, why := transport.ParseFrame(data)
	if why != nil {
		return piece{}, why
	}
	return piece{frame, binary.LittleEndian.Uint32(data[len(data)-crc32.Size:])}, nil
}

// errChanged says that the daemon may no longer hold the parameters that the client has, or has begun to fetch.
var errChanged = errors.New("the parameters may have changed")

// overtaken reports whether a request failed because the daemon has moved on, or back.
func overtaken(err error) bool {
	return errors.Is(err, refusal.Stale) || errors.Is(err, refusal.Future) || errors.Is(err, errChanged)
}

// pull makes the open round's parameters the client's. first is their first frame, or nil to ask for it.
func (c *Client) pull(ctx context.Context, first *piece) error {
	for {
		err := c.link.persist(ctx, func() error {
			defer func() { first = nil }()
			return c.pullOnce(ctx, first)
		})
		if !overtaken(err) {
			return err
		}
		c.link.notice(c.link.log.Info, "the round changed, or the daemon restarted, before the parameters had arrived; fetching them afresh")
	}
}

func (c *Client) pullOnce(ctx context.Context, first *piece) (err error) {
	epoch, lineage := c.epoch, c.lastLineage // next has checked the epoch, if it brings a first frame
	if first == nil {
		epoch = c.link.epoch()
		if first, err = c.getFirst(ctx); err != nil {
			return err
		}
	}
	c.params = slices.Grow(c.params[:0], first.Total)[:first.Total]
	v, err := c.getRest(ctx, *first, epoch, func(p piece) { copy(c.params[p.Offset:], p.Values) })
	if err != nil {
		return err
	}
	if v != c.at {
		c.answer.ready = false
	}
	if c.pulled && v.round > c.at.round {
		c.link.observe(Paused, nil)
	}
	c.at, c.pulled, c.epoch, c.lineage = v, true, epoch, lineage
	c.oneFrame = len(first.Values) == first.Total
	return nil
}

// verify fails with errChanged if the daemon's history no longer holds the client's parameters.
// It leaves c.params alone, since the user may be working in them.
func (c *Client) verify(ctx context.Context) error {
	epoch := c.link.epoch()
	// Behind an external broker, a restore may have given no sign yet, or have changed only the later frames.
	// Asking is left out only where it would slow the rounds, and no daemon could have restarted meanwhile.
	const quick = 20 * time.Millisecond
	if epoch == c.epoch && c.oneFrame && c.trusted && time.Since(c.yieldedAt) < quick {
		return nil
	}
	info, err := c.getInfo(ctx)
	if err != nil {
		return err
	}
	if info.Lineage != c.lineage {
		if info.Round > c.at.round && info.Round-c.at.round > info.MaxStaleness {
			return nil // the daemon is sure to refuse the gradient, and learns from that to wait for this client
		}
		if err := c.compare(ctx, epoch); err != nil {
			return err
		}
	}
	c.epoch, c.lineage = epoch, info.Lineage
	return nil
}

// compare fails with errChanged unless the open round's parameters are the client's.
func (c *Client) compare(ctx context.Context, epoch uint64) error {
	first, err := c.getFirst(ctx)
	if err != nil {
		return err
	}
	if first.Round != c.at.round {
		return errChanged
	}
	v, err := c.getRest(ctx, *first, epoch, func(piece) {})
	if err == nil && v != c.at {
		return errChanged
	}
	return err
}

func (c *Client) getFirst(ctx context.Context) (*piece, error) {
	var first piece
	err := c.link.exchange(ctx, 1, 1,
		func(_ int, replyTo string) error { return c.link.publish(c.get, replyTo, nil) },
		func(_ int, data []byte) (err error) {
			if first, err = parsePiece(data); err == nil {
				c.link.saw(first)
			}
			return err
		})
	return &first, err
}

// getRest hands every frame of a round to keep, starting with the first. It goes on after a reconnect.
func (c *Client) getRest(ctx context.Context, first piece, epoch uint64, keep func(piece)) (version, error) {
	keep(first)
	v, step := first.version(), len(first.Values)
	var missing []int // offsets; 0 once the frame has come
	for offset := step; offset < first.Total; offset += step {
		missing = append(missing, offset)
	}
	ask := func(i int, replyTo string) error {
		c.frame = fmt.Appendf(c.frame[:0], `{"round":%d,"offset":%d}`, first.Round, missing[i])
		return c.link.publish(c.get, replyTo, c.frame)
	}
	take := func(i int, data []byte) error {
		p, err := parsePiece(data)
		if err != nil {
			return err
		}
		if p.Round != first.Round || p.Total != first.Total || p.Offset != missing[i] || len(p.Values) != min(step, p.Total-p.Offset) {
			return errChanged
		}
		keep(p)
		v.sum, missing[i] = v.sum+uint64(p.checksum), 0
		return nil
	}
	lineage := c.lastLineage
	err := c.link.persist(ctx, func() error {
		if now := c.link.epoch(); now != epoch {
			if _, err := c.getInfo(ctx); err != nil {
				return err
			}
			if c.lastLineage != lineage {
				return errChanged
			}
			epoch = now
		}
		missing = slices.DeleteFunc(missing, func(offset int) bool { return offset == 0 })
		return c.link.exchange(ctx, len(missing), step, ask, take)
	})
	return v, err
}
