package transport

import (
	"bytes"
	"cmp"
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
	// MaxFrameValues is the most values in a frame of parameters on NATS.
	MaxFrameValues = 1 << 16
	// FrameOverhead is the size of a frame's header and checksum.
	FrameOverhead = headerSize + crc32.Size

	magic      = "RGD1"
	headerSize = 32
	claimSize  = 4 // the count of examples

	flagAck      = 1 << 0
	flagFinished = 1 << 1
	flagExamples = 1 << 2
)

var le = binary.LittleEndian

// Frame is a run of consecutive values of a gradient or of the parameters.
type Frame struct {
	Round    uint64
	AnyRound bool   // a JSON gradient that names no round
	Lineage  uint32 // the [LineageTag] of the parameters at which a gradient was taken; 0 for none
	Total    int    // values in the whole vector
	Offset   int    // index of Values[0]
	Loss     float32
	Examples uint32 // how many the sender claims to have trained on; 0 for no claim
	Ack      bool   // the sender asks for an acknowledgement
	Finished bool   // these are the final parameters
	Coarse   bool   // the values came with less precision than float32
	Values   []float32
	Checksum uint32 // of a binary frame that was read; writing ignores it
	Compression
}

// NoLoss is the Loss of a frame that carries none.
func NoLoss() float32 { return math.Float32frombits(0x7fc00000) }

// LineageTag returns what stands for a [ModelInfo.Lineage] in a frame. It is 0 only for the empty string.
func LineageTag(lineage string) uint32 {
	if lineage == "" {
		return 0
	}
	return cmp.Or(crc32.ChecksumIEEE([]byte(lineage)), 1)
}

// Size returns the length of the frame's binary form.
func (f Frame) Size() int {
	size := FrameOverhead + 4*len(f.Values)
	if f.Count > 0 {
		size = FrameOverhead + countSize
		for _, payload := range f.Payloads {
			size += lengthSize + len(payload)
		}
	}
	if f.Examples > 0 {
		size += claimSize
	}
	return size
}

// Append appends the frame's binary form to dst. Its values are float32, unless it is compressed.
func (f Frame) Append(dst []byte) []byte {
	start := len(dst)
	if dst = f.appendHeader(dst); f.Count > 0 {
		dst = f.appendBody(dst)
	} else {
		dst = append(dst, simd.Bytes(f.Values)...)
	}
	return f.appendTrailer(dst, crc32.ChecksumIEEE(dst[start:]))
}

// Parts returns the same bytes as [Frame.Append] without copying the values, whose memory the middle part shares.
func (f Frame) Parts() [][]byte {
	if f.Count > 0 {
		return [][]byte{f.Append(make([]byte, 0, f.Size()))}
	}
	header, values := f.appendHeader(make([]byte, 0, FrameOverhead+claimSize)), simd.Bytes(f.Values)
	sum := crc32.Update(crc32.ChecksumIEEE(header), crc32.IEEETable, values)
	return [][]byte{header[:headerSize:headerSize], values, f.appendTrailer(header[headerSize:], sum)}
}

func (f Frame) appendHeader(dst []byte) []byte {
	var flags byte
	if f.Ack {
		flags |= flagAck
	}
	if f.Finished {
		flags |= flagFinished
	}
	if f.Examples > 0 {
		flags |= flagExamples
	}
	valueType := byte(typeFloat32)
	if f.Count > 0 {
		valueType = typeCompressed
	}
	dst = append(append(dst, magic...), valueType, flags, 0, 0)
	dst = le.AppendUint64(dst, f.Round)
	dst = le.AppendUint32(dst, uint32(f.Total))
	dst = le.AppendUint32(dst, uint32(f.Offset))
	dst = le.AppendUint32(dst, math.Float32bits(f.Loss))
	return le.AppendUint32(dst, f.Lineage)
}

// appendTrailer appends what follows the values. sum is the checksum up to there.
func (f Frame) appendTrailer(dst []byte, sum uint32) []byte {
	if f.Examples > 0 {
		dst = le.AppendUint32(dst, f.Examples)
		sum = crc32.Update(sum, crc32.IEEETable, dst[len(dst)-claimSize:])
	}
	return le.AppendUint32(dst, sum)
}

// FrameValues returns how many float32 values to put in a frame under a broker's payload limit.
func FrameValues(maxPayload int64) int {
	return int(min(max((maxPayload-FrameOverhead-claimSize)/4, 1), MaxFrameValues))
}

// IsFrame tells a binary frame from JSON.
func IsFrame(data []byte) bool { return bytes.HasPrefix(data, []byte(magic)) }

// ParseFrame checks a binary frame and returns its values as finite float32, which may share data's memory.
// Beside a refusal it returns as much of the header as it could read.
func ParseFrame(data []byte) (Frame, *refusal.Error) {
	if len(data) < FrameOverhead || !IsFrame(data) {
		return Frame{}, notAFrame(len(data))
	}
	// The checksum comes first, so that damage on the way is never blamed on the sender.
	end := len(data) - crc32.Size
	if why := compareSums(data[end:], crc32.ChecksumIEEE(data[:end])); why != nil {
		return Frame{}, why
	}
	f, body, why := parseHeader(data, len(data))
	if why != nil {
		return f, why
	}
	switch blocks := data[headerSize:][:body.size]; {
	case f.Count > 0:
		f.Values = make([]float32, body.count)
		why = f.decodePayloads(body.size-countSize, bytes.NewBuffer(blocks[countSize:]).Next, true)
	case body.decode == nil:
		f.Values = simd.Values[float32](blocks)
		why = body.fill(f.Values, blocks, f)
	default:
		f.Values = make([]float32, body.count)
		why = body.fill(f.Values, blocks, f)
	}
	if why != nil {
		f.Values = nil
		return f, why
	}
	f.Checksum = le.Uint32(data[end:])
	if body.claims {
		f.Examples = le.Uint32(data[end-claimSize:])
	}
	return f, nil
}

// frameBody describes what lies between a frame's header and its checksum.
type frameBody struct {
	*valueType
	size   int  // bytes of values
	count  int  // of values
	claims bool // a count of examples follows them
}

// parseHeader checks the header of a frame of length bytes in all. That of a compressed frame includes its count.
func parseHeader(header []byte, length int) (f Frame, body frameBody, why *refusal.Error) {
	flags, total, offset := header[5], int64(le.Uint32(header[16:])), int64(le.Uint32(header[20:]))
	f = Frame{
		Round: le.Uint64(header[8:]), Lineage: le.Uint32(header[28:]), Loss: math.Float32frombits(le.Uint32(header[24:])),
		Total: int(min(total, MaxValues)), Offset: int(min(offset, MaxValues)),
		Ack: flags&flagAck != 0, Finished: flags&flagFinished != 0,
	}
	if body.valueType, why = findValueType(header[4]); why != nil {
		return f, body, why
	}
	size := length - FrameOverhead
	if body.claims = flags&flagExamples != 0; body.claims {
		size -= claimSize
	}
	count, compressed := int64(size/body.valueBytes), header[4] == typeCompressed
	if compressed {
		if count = 0; size >= countSize {
			count = int64(le.Uint32(header[headerSize:]))
		}
		why = checkCompressed(count, size-countSize, total-offset)
	}

	switch {
	case flags&^(flagAck|flagFinished|flagExamples) != 0 || le.Uint16(header[6:]) != 0:
		why = refusal.New(refusal.Malformed, "flag bits 3 to 7, and bytes 6 and 7, must be zero")
	case total > MaxValues:
		why = refusal.New(refusal.TooLarge, "the vector has %d values, and the limit is %d", total, MaxValues)
	case why != nil:
	case size <= 0 || size%body.valueBytes != 0:
		why = refusal.New(refusal.Malformed, "a length of %d bytes is not that of one or more %s values", max(size, 0), body.name)
	case offset+count > total:
		why = refusal.New(refusal.WrongSize, "a length of %d bytes makes %d %s values from index %d, but the header says that the vector has %d",
			size, count, body.name, offset, total)
	case math.IsInf(float64(f.Loss), 0):
		why = refusal.New(refusal.NonFinite, "the loss is %v", f.Loss)
	default:
		body.size, body.count, f.Coarse = size, int(count), body.coarse
		if compressed {
			f.Count = body.count
		}
	}
	return f, body, why
}

func notAFrame(length int) *refusal.Error {
	return refusal.New(refusal.Malformed, "a frame starts with %s and has at least %d bytes; this message has %d", magic, FrameOverhead, length)
}

func compareSums(trailer []byte, computed uint32) *refusal.Error {
	if sent := le.Uint32(trailer); sent != computed {
		return refusal.New(refusal.Checksum, "the frame ends in CRC-32 %08x, but its bytes give %08x", sent, computed)
	}
	return nil
}
