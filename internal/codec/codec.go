// Package codec compresses runs of float32 values into payloads, whose format docs/protocol.md gives.
//
// A payload holds all that its decoder needs. Decoding gives the same bits on every processor and in every
// language, which lets a fleet follow the parameters by their differences. Encoding may differ in its last bits.
package codec

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/robustgd/robustgd/internal/simd"
)

// Codec is one way to compress values.
type Codec struct {
	Name string // as the config and `info` give it
	id   byte
	format
}

// format is the body of a payload.
type format interface {
	// size is the number of bytes that count values take.
	size(count int) int
	// encode fills body, and returns the squared length of what it loses.
	encode(body []byte, values []float32, seed uint64, goal Goal) float64
	decode(dst []float32, body []byte, seed uint64) error
}

// All lists the codecs.
var All = []*Codec{
	{"bfloat16", 1, bfloat16{}},
	{"4bit", 2, fourBit{}},
}

// Named returns the codec of that name, or nil.
func Named(name string) *Codec { return find(func(c *Codec) bool { return c.Name == name }) }

func find(matches func(*Codec) bool) *Codec {
	if i := slices.IndexFunc(All, matches); i >= 0 {
		return All[i]
	}
	return nil
}

// Goal says which kind of error an encoder should avoid.
type Goal uint8

const (
	// Unbiased suits gradients, whose errors then cancel over clients and rounds.
	Unbiased Goal = iota
	// Nearest suits differences of parameters, whose error the next difference corrects.
	Nearest
)

// Run is a stretch of consecutive values.
type Run struct {
	Offset int `json:"offset"`
	Length int `json:"length"`
}

// Clip returns the parts of runs that lie in window, with offsets from its start.
func Clip(runs []Run, window Run) (inside []Run) {
	for _, r := range runs {
		from, to := max(r.Offset, window.Offset), min(r.Offset+r.Length, window.Offset+window.Length)
		if from < to {
			inside = append(inside, Run{from - window.Offset, to - from})
		}
	}
	return inside
}

// Options are the encoder's choices.
type Options struct {
	Seed  uint64 // should differ between payloads, so that their errors are independent
	Goal  Goal
	Exact []Run // ascending and apart; these values stay float32, as running statistics must
}

const (
	// MaxValues is the most values in a payload.
	MaxValues = 1 << 16

	headerSize = 20
	runSize    = 8
)

var le = binary.LittleEndian

// Size is the number of bytes that [Codec.Append] adds for count values.
func (c *Codec) Size(count int, exact []Run) int {
	bytes := headerSize + c.size(count)
	for _, r := range exact {
		bytes += runSize + 4*r.Length
	}
	return bytes
}

// Append appends the payload of 1 to [MaxValues] finite values to dst.
func (c *Codec) Append(dst []byte, values []float32, o Options) []byte {
	start, bodyEnd := len(dst), len(dst)+headerSize+c.size(len(values))
	dst = slices.Grow(dst, c.Size(len(values), o.Exact))[:bodyEnd]

	lossy := values
	if len(o.Exact) > 0 {
		lossy = slices.Clone(values)
	}
	for _, r := range o.Exact {
		dst = le.AppendUint32(le.AppendUint32(dst, uint32(r.Offset)), uint32(r.Length))
		dst = append(dst, simd.Bytes(values[r.Offset:][:r.Length])...)
		clear(lossy[r.Offset:][:r.Length]) // or they would set the scale of their neighbours
	}
	lost := c.encode(dst[start+headerSize:bodyEnd], lossy, o.Seed, o.Goal)

	const roundingMargin = 1.001
	header := le.AppendUint32(dst[start:start], uint32(c.id))
	header = le.AppendUint32(header, uint32(len(values)))
	header = le.AppendUint64(header, o.Seed)
	le.AppendUint32(header, math.Float32bits(float32(min(roundingMargin*math.Sqrt(lost), math.MaxFloat32))))
	return dst
}

// Payload is a payload whose header has been checked.
type Payload struct {
	Count int     // of values
	Error float64 // the sender's word on the distance from the decoded values to its own

	codec      *Codec
	seed       uint64
	body, runs []byte
}

// Parse reads a payload's header. The result shares data's memory.
func Parse(data []byte) (Payload, error) {
	if len(data) < headerSize {
		return Payload{}, fmt.Errorf("compressed values start with a header of %d bytes, and there are %d", headerSize, len(data))
	}
	c, count := find(func(c *Codec) bool { return c.id == data[0] }), le.Uint32(data[4:])
	lost := float64(math.Float32frombits(le.Uint32(data[16:])))
	switch {
	case c == nil:
		return Payload{}, fmt.Errorf("there is no codec number %d", data[0])
	case le.Uint32(data)>>8 != 0:
		return Payload{}, errors.New("the three bytes after the codec's number must be zero")
	case count < 1 || count > MaxValues:
		return Payload{}, fmt.Errorf("a compressed frame holds from 1 to %d values, not %d", MaxValues, count)
	case !(lost >= 0 && lost <= math.MaxFloat32):
		return Payload{}, fmt.Errorf("the codec's error must be a finite length, not %v", lost)
	}
	rest, size := data[headerSize:], c.size(int(count))
	if len(rest) < size {
		return Payload{}, fmt.Errorf("%d %s values take %d bytes, and there are %d", count, c.Name, size, len(rest))
	}
	return Payload{Count: int(count), Error: lost, codec: c, seed: le.Uint64(data[8:]), body: rest[:size], runs: rest[size:]}, nil
}

// Decode sets the first Count values of dst. It does not check that they are finite.
// After an error they hold nothing of use.
func (p Payload) Decode(dst []float32) error {
	if err := p.codec.decode(dst[:p.Count], p.body, p.seed); err != nil {
		return err
	}
	var end uint64
	for rest := p.runs; len(rest) > 0; {
		if len(rest) < runSize {
			return fmt.Errorf("%d bytes are left over after the compressed values", len(rest))
		}
		offset, length := uint64(le.Uint32(rest)), uint64(le.Uint32(rest[4:]))
		rest = rest[runSize:]
		if length == 0 || offset < end || offset+length > uint64(p.Count) || 4*length > uint64(len(rest)) {
			return fmt.Errorf("a run of %d exact values from index %d is empty, out of order, beyond the frame's %d values or cut short", length, offset, p.Count)
		}
		end = offset + length
		rest = rest[copy(simd.Bytes(dst[offset:end]), rest):]
	}
	return nil
}
