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
)

// valueTypes is indexed by byte 4 of a frame. A codec adds its line here.
var valueTypes = [...]valueType{
	typeFloat32:  {name: "float32", blockValues: 1, blockBytes: 4},
	typeFloat64:  {name: "float64", blockValues: 1, blockBytes: 8, decode: decodeFloat64},
	typeFloat16:  {name: "float16", blockValues: 1, blockBytes: 2, decode: decodeFloat16, coarse: true},
	typeBFloat16: {name: "bfloat16", blockValues: 1, blockBytes: 2, decode: decodeBFloat16, coarse: true},
}

// valueType is one encoding of a frame's values, in blocks of a fixed size. A vector's last block may be padded.
type valueType struct {
	name                    string
	blockValues, blockBytes int
	coarse                  bool // less precise than float32
	// decode fills dst from whole blocks; at.Offset is the index of dst[0] in the vector. It is nil for float32.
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

// bytes returns the encoded length of n values.
func (t *valueType) bytes(n int) int { return (n + t.blockValues - 1) / t.blockValues * t.blockBytes }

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
