package params

import (
	"sync"

	"github.com/robustgd/robustgd/internal/codec"
	"github.com/robustgd/robustgd/transport"
)

// Difference leads from the round before to a [Round], and is valid while that is held.
type Difference struct {
	round    *Round
	payloads [][]byte // one for each chunk
	largest  int      // bytes that a payload adds to a frame
	whole    func() []byte
}

// newDifference returns nil unless there is a payload for each chunk of the round.
func newDifference(r *Round, payloads [][]byte) *Difference {
	if len(payloads) != (len(r.Values)+codec.ChunkValues-1)/codec.ChunkValues {
		return nil
	}
	d := &Difference{round: r, payloads: payloads}
	for _, payload := range payloads {
		const framing = 8 // its length, and the frame's count
		d.largest = max(d.largest, framing+len(payload))
	}
	d.whole = sync.OnceValue(func() []byte { return d.frame(0, len(payloads)) })
	return d
}

// Since returns the difference from a round, or nil if there is none.
func (r *Round) Since(round *uint64) *Difference {
	if round == nil || *round+1 != r.Number {
		return nil
	}
	return r.difference
}

// Whole returns all of the difference as one frame.
func (d *Difference) Whole() []byte { return d.whole() }

// Span returns how many values [Difference.Frame] holds, so as to be no larger than a frame of count float32 values.
// It is 0 if no frame can start at offset, or be that small.
func (d *Difference) Span(offset, count int) int {
	if d == nil || offset%codec.ChunkValues != 0 {
		return 0
	}
	return min(min(4*count/d.largest, len(d.payloads))*codec.ChunkValues, len(d.round.Values)-offset)
}

// Frame returns the frame for a [Difference.Span] that is not 0.
func (d *Difference) Frame(offset, span int) []byte {
	if span == len(d.round.Values) {
		return d.whole()
	}
	return d.frame(offset/codec.ChunkValues, (span+codec.ChunkValues-1)/codec.ChunkValues)
}

func (d *Difference) frame(first, chunks int) []byte {
	r, offset := d.round, first*codec.ChunkValues
	f := r.frameOf(offset, len(r.Values), r.run(offset, chunks*codec.ChunkValues))
	f.SetDifference(d.payloads[first:][:chunks])
	return f.Append(make([]byte, 0, transport.FrameOverhead+chunks*d.largest))
}
