package modelfile

import (
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"slices"

	"github.com/x448/float16"
)

// floatType is one way to store a value in a file.
type floatType struct {
	bytes    int
	overflow float64 // the least magnitude that rounds to infinity
	decode   func(order binary.ByteOrder, from []byte) float64
	append   func(to []byte, v float64) []byte // little-endian, rounded to the nearest
}

var floatTypes = map[string]floatType{
	"float16": {
		2, 0x1.ffep15,
		func(o binary.ByteOrder, b []byte) float64 { return float64(float16.Frombits(o.Uint16(b)).Float32()) },
		func(b []byte, v float64) []byte {
			return binary.LittleEndian.AppendUint16(b, float16.Fromfloat32(roundToOdd(v)).Bits())
		},
	},
	"bfloat16": {
		2, 0x1.ffp127,
		func(o binary.ByteOrder, b []byte) float64 {
			return float64(math.Float32frombits(uint32(o.Uint16(b)) << 16))
		},
		func(b []byte, v float64) []byte {
			bits := math.Float32bits(roundToOdd(v))
			return binary.LittleEndian.AppendUint16(b, uint16((bits+0x7fff+bits>>16&1)>>16)) // ties go to even
		},
	},
	"float32": {
		4, 0x1.ffffffp127,
		func(o binary.ByteOrder, b []byte) float64 { return float64(math.Float32frombits(o.Uint32(b))) },
		func(b []byte, v float64) []byte {
			return binary.LittleEndian.AppendUint32(b, math.Float32bits(float32(v)))
		},
	},
	"float64": {
		8, math.Inf(1),
		func(o binary.ByteOrder, b []byte) float64 { return math.Float64frombits(o.Uint64(b)) },
		func(b []byte, v float64) []byte { return binary.LittleEndian.AppendUint64(b, math.Float64bits(v)) },
	},
}

// roundToOdd narrows v and marks an inexact result in the last bit, so that a second rounding
// to 16 bits gives what rounding v directly would.
func roundToOdd(v float64) float32 {
	narrow := float32(v)
	if float64(narrow) == v {
		return narrow
	}
	bits := math.Float32bits(narrow)
	if math.Abs(float64(narrow)) > math.Abs(v) {
		bits--
	}
	return math.Float32frombits(bits | 1)
}

// chunkValues bounds the buffer between a file and the vector.
const chunkValues = 1 << 13

// read passes the next count values of r to put.
func (f floatType) read(r io.Reader, order binary.ByteOrder, count int, put func(float64)) error {
	buffer := make([]byte, min(count, chunkValues)*f.bytes)
	for ; count > 0; count -= chunkValues {
		chunk := buffer[:min(count, chunkValues)*f.bytes]
		if _, err := io.ReadFull(r, chunk); err != nil {
			return err
		}
		for ; len(chunk) > 0; chunk = chunk[f.bytes:] {
			put(f.decode(order, chunk))
		}
	}
	return nil
}

func (f floatType) appendAll(to []byte, values []float64) []byte {
	to = slices.Grow(to, len(values)*f.bytes)
	for _, v := range values {
		to = f.append(to, v)
	}
	return to
}

// checkFit blames the first of a tensor's values that valueType cannot hold.
func checkFit(t Tensor, vector []float64, valueType string) error {
	overflow := floatTypes[valueType].overflow
	for i, v := range t.in(vector) {
		if math.Abs(v) < overflow {
			continue
		}
		if math.IsNaN(v) || math.IsInf(v, 0) {
			return fmt.Errorf("value %d of tensor %q is %v", i, t.Name, v)
		}
		return fmt.Errorf("value %d of tensor %q is %g, which is too large for %s", i, t.Name, v, valueType)
	}
	return nil
}

// inOrder returns a function that fills dst from its start.
func inOrder(dst []float64) func(float64) {
	next := 0
	return func(v float64) {
		dst[next] = v
		next++
	}
}
