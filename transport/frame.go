package transport

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"math"

	"github.com/robustgd/robustgd/internal/limits"
	"github.com/robustgd/robustgd/internal/simd"
	"github.com/robustgd/robustgd/refusal"
)

const (
	// MaxValues is the size of the largest model.
	MaxValues = limits.MaxValues
	// MaxFrameValues is the most values in a frame of parameters.
	MaxFrameValues = 1 << 16
	// FrameOverhead is the size of a frame's header and checksum.
	FrameOverhead = headerSize + crc32.Size

	magic      = "RGD1"
	headerSize = 32

	flagAck      = 1 << 0
	flagFinished = 1 << 1
)

// The value types of a frame.
const (
	typeFloat32 = 1 + iota
	typeFloat64
	typeFloat16
	typeBFloat16
)

var valueTypes = map[byte]struct {
	name  string
	width int
}{
	typeFloat32: {"float32", 4}, typeFloat64: {"float64", 8}, typeFloat16: {"float16", 2}, typeBFloat16: {"bfloat16", 2},
}

// Frame is a run of consecutive values of a gradient or of the parameters.
type Frame struct {
	Round    uint64
	AnyRound bool // a JSON gradient that names no round
	Total    int  // values in the whole vector
	Offset   int  // index of Values[0]
	Loss     float32
	Ack      bool // the sender asks for an acknowledgement
	Finished bool // these are the final parameters
	Coarse   bool // the values came as float16 or bfloat16
	Values   []float32
}

// NoLoss is the Loss of a frame that carries none.
func NoLoss() float32 { return math.Float32frombits(0x7fc00000) }

// Append appends the frame's binary form, with float32 values, to dst.
func (f Frame) Append(dst []byte) []byte {
	var flags byte
	if f.Ack {
		flags |= flagAck
	}
	if f.Finished {
		flags |= flagFinished
	}
	le, start := binary.LittleEndian, len(dst)
	dst = append(append(dst, magic...), typeFloat32, flags, 0, 0)
	dst = le.AppendUint64(dst, f.Round)
	dst = le.AppendUint32(dst, uint32(f.Total))
	dst = le.AppendUint32(dst, uint32(f.Offset))
	dst = le.AppendUint32(dst, math.Float32bits(f.Loss))
	dst = le.AppendUint32(dst, 0)
	dst = append(dst, simd.Bytes(f.Values)...)
	return le.AppendUint32(dst, crc32.ChecksumIEEE(dst[start:]))
}

// FrameValues returns how many float32 values to put in a frame under a broker's payload limit.
func FrameValues(maxPayload int64) int {
	return int(min(max((maxPayload-FrameOverhead)/4, 1), MaxFrameValues))
}

// IsFrame tells a binary frame from JSON.
func IsFrame(data []byte) bool { return bytes.HasPrefix(data, []byte(magic)) }

// ParseFrame checks a binary frame and returns its values as finite float32, which may share data's memory.
// Beside a refusal it returns as much of the header as it could read.
func ParseFrame(data []byte) (Frame, *refusal.Error) {
	var f Frame
	if len(data) < FrameOverhead || !IsFrame(data) {
		return f, refusal.New(refusal.Malformed, "a frame starts with %s and has at least %d bytes; this message has %d", magic, FrameOverhead, len(data))
	}
	le, end := binary.LittleEndian, len(data)-crc32.Size
	// The checksum comes first, so that damage on the way is never blamed on the sender.
	if sent, computed := le.Uint32(data[end:]), crc32.ChecksumIEEE(data[:end]); sent != computed {
		return f, refusal.New(refusal.Checksum, "the frame ends in CRC-32 %08x, but its bytes give %08x", sent, computed)
	}

	kind, flags, payload := data[4], data[5], data[headerSize:end]
	total, offset := uint64(le.Uint32(data[16:])), uint64(le.Uint32(data[20:]))
	f.Round, f.Loss = le.Uint64(data[8:]), math.Float32frombits(le.Uint32(data[24:]))
	f.Ack, f.Finished = flags&flagAck != 0, flags&flagFinished != 0
	f.Total, f.Offset = int(min(total, MaxValues)), int(min(offset, MaxValues))

	t, known := valueTypes[kind]
	switch {
	case !known:
		return f, refusal.New(refusal.Malformed, "value type %d is none of 1 float32, 2 float64, 3 float16, 4 bfloat16", kind)
	case flags&^(flagAck|flagFinished) != 0 || le.Uint16(data[6:]) != 0 || le.Uint32(data[28:]) != 0:
		return f, refusal.New(refusal.Malformed, "flag bits 2 to 7, bytes 6 and 7, and bytes 28 to 31 must be zero")
	case total > MaxValues:
		return f, refusal.New(refusal.TooLarge, "the vector has %d values, and the limit is %d", total, MaxValues)
	case len(payload) == 0 || len(payload)%t.width != 0:
		return f, refusal.New(refusal.Malformed, "a length of %d bytes is not that of one or more %s values", len(payload), t.name)
	case offset+uint64(len(payload)/t.width) > total:
		return f, refusal.New(refusal.WrongSize, "a length of %d bytes makes %d %s values from index %d, but the header says that the vector has %d",
			len(payload), len(payload)/t.width, t.name, offset, total)
	case math.IsInf(float64(f.Loss), 0):
		return f, refusal.New(refusal.NonFinite, "the loss is %v", f.Loss)
	}

	values := asFloat32(kind, payload)
	if i := simd.FirstNonFinite(values); i >= 0 {
		if kind == typeFloat64 {
			return f, nonFinite(f.Offset+i, simd.Values[float64](payload)[i])
		}
		return f, nonFinite(f.Offset+i, values[i])
	}
	f.Values, f.Coarse = values, t.width == 2
	return f, nil
}

func nonFinite(index int, value any) *refusal.Error {
	return refusal.New(refusal.NonFinite, "value %d is %v, which is no finite float32", index, value)
}

func asFloat32(kind byte, payload []byte) []float32 {
	if kind == typeFloat32 {
		return simd.Values[float32](payload)
	}
	values := make([]float32, len(payload)/valueTypes[kind].width)
	switch kind {
	case typeFloat64:
		simd.Narrow(values, simd.Values[float64](payload))
	case typeFloat16:
		simd.FromHalf(values, simd.Values[uint16](payload))
	case typeBFloat16:
		for i, bits := range simd.Values[uint16](payload) {
			values[i] = math.Float32frombits(uint32(bits) << 16)
		}
	}
	return values
}
