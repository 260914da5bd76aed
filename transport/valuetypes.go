package transport

import (
	"fmt"
	"math"
	"strings"

	"github.com/robustgd/robustgd/internal/simd"
	"github.com/robustgd/robustgd/refusal"
)

// The value types of a frame.
const (
	typeFloat32 = 1 + iota
	typeFloat64
	typeFloat16
	typeBFloat16
	typeCompressed
)

// valueTypes is indexed by byte 4 of a frame.
var valueTypes = [...]valueType{
	typeFloat32:    {name: "float32", valueBytes: 4},
	typeFloat64:    {name: "float64", valueBytes: 8, decode: decodeFloat64},
	typeFloat16:    {name: "float16", valueBytes: 2, decode: decodeFloat16, coarse: true},
	typeBFloat16:   {name: "bfloat16", valueBytes: 2, decode: decodeBFloat16, coarse: true},
	typeCompressed: {name: "compressed", valueBytes: 1}, // of any length
}

// valueType is one encoding of a frame's values.
type valueType struct {
	name       string
	valueBytes int
	coarse     bool // less precise than float32
	// decode fills dst; at.Offset is the index of dst[0] in the vector. It is nil for float32.
	decode func(dst []float32, blocks []byte, at Frame) *refusal.Error
}

func findValueType(code byte) (*valueType, *refusal.Error) {
	if code > 0 && int(code) < len(valueTypes) {
		return &valueTypes[code], nil
	}
	var known []string
	for i, t := range valueTypes[1:] {
		known = append(known, fmt.Sprint(i+1, " ", t.name))
	}
	return nil, refusal.New(refusal.Malformed, "value type %d is none of %s", code, strings.Join(known, ", "))
}

// fill decodes blocks into dst, and refuses a value that is not finite. With float32, dst already holds the values.
func (t *valueType) fill(dst []float32, blocks []byte, at Frame) *refusal.Error {
	if t.decode != nil {
		if why := t.decode(dst, blocks, at); why != nil {
			return why
		}
	}
	if i := simd.FirstNonFinite(dst); i >= 0 {
		return nonFinite(at.Offset+i, dst[i])
	}
	return nil
}

func nonFinite(index int, value any) *refusal.Error {
	return refusal.New(refusal.NonFinite, "value %d is %v, which is no finite float32", index, value)
}

// decodeFloat64 refuses an overflow itself, so as to quote the value that was sent.
func decodeFloat64(dst []float32, blocks []byte, at Frame) *refusal.Error {
	wide := simd.Values[float64](blocks)
	simd.Narrow(dst, wide)
	if i := simd.FirstNonFinite(dst); i >= 0 {
		return nonFinite(at.Offset+i, wide[i])
	}
	return nil
}

func decodeFloat16(dst []float32, blocks []byte, _ Frame) *refusal.Error {
	simd.FromHalf(dst, simd.Values[uint16](blocks))
	return nil
}

func decodeBFloat16(dst []float32, blocks []byte, _ Frame) *refusal.Error {
	for i, bits := range simd.Values[uint16](blocks) {
		dst[i] = math.Float32frombits(uint32(bits) << 16)
	}
	return nil
}
