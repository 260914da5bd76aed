package transport

import (
	"hash/crc32"
	"io"
	"slices"

	"github.com/robustgd/robustgd/internal/simd"
	"github.com/robustgd/robustgd/refusal"
)

// runValues is how many values [ReadFrame] reads at a time: few enough to be checked while they are still in the cache.
const runValues = 1 << 16

// ReadFrame is [ParseFrame] for a frame of length bytes on a stream. If the header is valid, place is given it and
// returns room for count values, which become the frame's Values; or nil, to have them checked for damage only.
// A refusal is a *[refusal.Error], and comes after the whole frame has been read. Any other error is r's.
// After either, the room holds values of no use.
func ReadFrame(r io.Reader, length int, place func(header Frame, count int) []float32) (Frame, error) {
	in := summingReader{r: r, left: length}
	var edge [headerSize + countSize]byte // the header, and later the trailer
	if length >= FrameOverhead {
		in.read(edge[:headerSize])
	}
	if !IsFrame(edge[:]) {
		in.skipAllBut(0)
		return Frame{}, in.errOr(notAFrame(length))
	}

	if edge[4] == typeCompressed && length >= FrameOverhead+countSize {
		in.read(edge[headerSize:])
	}
	f, body, why := parseHeader(edge[:], length)
	if why == nil && in.err == nil {
		switch f.Values = place(f, body.count); {
		case f.Count == 0:
			why = in.readValues(f, body.valueType)
		case f.Values != nil:
			why = f.decodePayloads(body.size-countSize, in.next, false)
		}
	}
	if why == nil && body.claims {
		in.skipAllBut(claimSize + crc32.Size)
		in.read(edge[:claimSize])
		f.Examples = le.Uint32(edge[:])
	}
	in.skipAllBut(crc32.Size)
	f.Checksum = in.sum
	in.read(edge[:crc32.Size])
	if damage := compareSums(edge[:], f.Checksum); damage != nil {
		f, why = Frame{}, damage
	}
	if why != nil {
		f.Values = nil
	}
	return f, in.errOr(why)
}

// summingReader keeps the checksum of what it has read, and does nothing more after its first error.
type summingReader struct {
	r    io.Reader
	left int
	sum  uint32
	err  error
	room []byte // for next
}

func (s *summingReader) read(dst []byte) {
	if s.err == nil {
		_, s.err = io.ReadFull(s.r, dst)
		s.sum, s.left = crc32.Update(s.sum, crc32.IEEETable, dst), s.left-len(dst)
	}
}

// next returns the following n bytes, which are valid until its next call.
func (s *summingReader) next(n int) []byte {
	s.room = slices.Grow(s.room[:0], n)[:n]
	if s.read(s.room); s.err != nil {
		clear(s.room)
	}
	return s.room
}

func (s *summingReader) readValues(f Frame, t *valueType) *refusal.Error {
	var scratch []byte
	if t.decode != nil {
		scratch = make([]byte, t.valueBytes*min(len(f.Values), runValues))
	}
	for rest := f.Values; len(rest) > 0 && s.err == nil; {
		run := rest[:min(len(rest), runValues)]
		blocks := simd.Bytes(run)
		if t.decode != nil {
			blocks = scratch[:t.valueBytes*len(run)]
		}
		s.read(blocks)
		if why := t.fill(run, blocks, f); why != nil {
			return why
		}
		rest, f.Offset = rest[len(run):], f.Offset+len(run)
	}
	return nil
}

func (s *summingReader) skipAllBut(n int) {
	const most = 32 << 10
	scratch := make([]byte, min(s.left-n, most))
	for s.left > n && s.err == nil {
		s.read(scratch[:min(s.left-n, most)])
	}
}

// errOr returns the reader's error, or else the refusal, or else nil.
func (s *summingReader) errOr(why *refusal.Error) error {
	if s.err == nil && why != nil {
		return why
	}
	return s.err
}
