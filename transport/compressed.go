package transport

import (
	"hash/crc32"
	"math"

	"github.com/robustgd/robustgd/internal/codec"
	"github.com/robustgd/robustgd/internal/simd"
	"github.com/robustgd/robustgd/refusal"
)

// A compressed frame's body is its number of values, and then payloads, each behind its length.
const (
	countSize, lengthSize = 4, 4
	// maxValuesPerByte holds for every codec, and bounds the memory that a frame can ask for.
	maxValuesPerByte = 2
	// maxPayloadSize is more than any payload takes, even if each value is a run of its own.
	maxPayloadSize = 15 * codec.MaxValues
)

// Compression is the part of a [Frame] that only a compressed one has. A compressed frame of parameters holds their
// difference from the round before, and its Lineage is the checksum of the values that result.
type Compression struct {
	Count      int      // of values; 0 unless the frame is compressed
	CodecError float64  // the sender's word on the distance from Values to its own; writing ignores it
	Payloads   [][]byte // are written in place of Values; [ReadFrame] leaves them out
}

// SetDifference makes f, which holds parameters, carry the payloads that lead to them.
func (f *Frame) SetDifference(payloads [][]byte) {
	f.Compression, f.Lineage = Compression{Count: len(f.Values), Payloads: payloads}, valuesSum(f.Values)
}

// AddTo turns a difference into parameters by adding before, the whole vector of the round before, to f's Values.
// It reports whether they are then what the daemon published.
func (f Frame) AddTo(before []float32) bool {
	if len(before) != f.Total {
		return false
	}
	simd.Add(f.Values, before[f.Offset:])
	return valuesSum(f.Values) == f.Lineage
}

func valuesSum(values []float32) uint32 { return crc32.ChecksumIEEE(simd.Bytes(values)) }

func (c Compression) appendBody(dst []byte) []byte {
	dst = le.AppendUint32(dst, uint32(c.Count))
	for _, payload := range c.Payloads {
		dst = append(le.AppendUint32(dst, uint32(len(payload))), payload...)
	}
	return dst
}

// checkCompressed checks the count of a body of size bytes, which has room for so many values in its vector.
func checkCompressed(count int64, size int, room int64) *refusal.Error {
	switch {
	case count < 1 || count > maxValuesPerByte*int64(size):
		return refusal.New(refusal.Malformed, "%d bytes cannot hold %d compressed values", max(size, 0), count)
	case count > room:
		return refusal.New(refusal.WrongSize, "the frame has %d compressed values, but its header leaves room for %d", count, max(room, 0))
	}
	return nil
}

// decodePayloads fills f's Values from the size bytes that follow the count. next returns the following n bytes.
// If they stay valid after its next call, f may keep them.
func (f *Frame) decodePayloads(size int, next func(n int) []byte, keep bool) *refusal.Error {
	done := 0
	for size >= lengthSize {
		length := le.Uint32(next(lengthSize))
		if size -= lengthSize; length > uint32(min(size, maxPayloadSize)) {
			return refusal.New(refusal.Malformed, "a payload of %d bytes does not fit the frame, or any codec", length)
		}
		data := next(int(length))
		size -= len(data)
		payload, err := codec.Parse(data)
		if err == nil && payload.Count > f.Count-done {
			return refusal.New(refusal.Malformed, "the payloads hold more than the frame's %d values", f.Count)
		}
		if err == nil {
			err = payload.Decode(f.Values[done:])
		}
		if err != nil {
			return refusal.New(refusal.Malformed, "the payload at value %d is not valid: %v", f.Offset+done, err)
		}
		if i := simd.FirstNonFinite(f.Values[done:][:payload.Count]); i >= 0 {
			return nonFinite(f.Offset+done+i, f.Values[done+i])
		}
		done, f.CodecError = done+payload.Count, math.Hypot(f.CodecError, payload.Error)
		if keep {
			f.Payloads = append(f.Payloads, data)
		}
	}
	if size != 0 || done != f.Count {
		return refusal.New(refusal.Malformed, "the payloads hold %d of the frame's %d values, and leave %d bytes over", done, f.Count, size)
	}
	return nil
}
