package client

import (
	"errors"
	"slices"

	"github.com/robustgd/robustgd/internal/codec"
	"github.com/robustgd/robustgd/transport"
)

// errAstray says that a difference does not lead from the client's parameters to the daemon's.
var errAstray = errors.New("the difference does not fit the parameters")

// base is the client's own copy of the last parameters of a compressed model, to which the next difference is added.
type base struct {
	round    uint64
	values   []float32 // empty if there is none
	payloads [][]byte  // of the difference that is being fetched, by chunk
}

// since returns the round from which a difference is of use, or nil.
func (b *base) since() *uint64 {
	if b == nil || len(b.values) == 0 {
		return nil
	}
	return &b.round
}

// accepts reports whether a frame can be made into parameters.
func (b *base) accepts(f transport.Frame) bool {
	return f.Count == 0 || b.since() != nil && f.Round == b.round+1
}

// resolve turns the values of a frame that holds a difference into parameters.
func (b *base) resolve(f transport.Frame) error {
	if f.Count == 0 {
		return nil
	}
	if !b.accepts(f) || !f.AddTo(b.values) {
		return errAstray
	}
	if b.payloads == nil {
		b.payloads = make([][]byte, (f.Total+codec.ChunkValues-1)/codec.ChunkValues)
	}
	copy(b.payloads[f.Offset/codec.ChunkValues:], f.Payloads)
	return nil
}

// same reports whether values of version v are the client's parameters. Checksums cannot tell
// if one of the two came as a difference.
func (c *Client) same(v version, values []float32) bool {
	return v == c.at || v.round == c.at.round && v.finished == c.at.finished && c.base.since() != nil && slices.Equal(values, c.base.values)
}
