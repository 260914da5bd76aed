package codec

import (
	"fmt"
	"hash/crc32"
	"math"

	"github.com/robustgd/robustgd/internal/simd"
)

const (
	// ChunkValues is the length of the chunks in which a vector is compressed, each to a payload of its own.
	// The next chunk is worked on while one is on the wire.
	ChunkValues = 1 << 14
	// MinValues is the size of the smallest model that is compressed. A smaller one is a few packets as it is.
	MinValues = 1 << 12
	// MaxError is the most that a codec loses, as a part of the decoded vector's length. Four bits usually
	// lose a ninth, and reach this only if 64 random signs all fall badly.
	MaxError = 0.5
)

// Encoder compresses the vector that one sender has for one round.
type Encoder struct {
	Codec  *Codec
	Exact  []Run  // of the whole vector
	Sender string // empty for the daemon
	Round  uint64
}

// options seeds each chunk apart. The seed is no secret, and is not random so that a run can be repeated to the bit.
func (e Encoder) options(offset, count int, goal Goal) Options {
	seed := uint64(crc32.ChecksumIEEE(fmt.Append(nil, e.Sender, " ", e.Round)))<<32 | uint64(offset)
	return Options{Seed: seed, Goal: goal, Exact: Clip(e.Exact, Run{offset, count})}
}

// Gradient returns the payloads of a gradient's finite values from offset on.
func (e Encoder) Gradient(values []float32, offset int) (payloads [][]byte) {
	for from := 0; from < len(values); from += ChunkValues {
		chunk := values[from:min(from+ChunkValues, len(values))]
		payloads = append(payloads, e.Codec.Append(nil, chunk, e.options(offset+from, len(chunk), Unbiased)))
	}
	return payloads
}

// DecodeAll fills dst from payloads that this process has encoded, and returns the error that they state.
func DecodeAll(dst []float32, payloads ...[]byte) (stated float64, err error) {
	for _, data := range payloads {
		p, err := Parse(data)
		if err == nil {
			err = p.Decode(dst)
		}
		if err != nil {
			return 0, err
		}
		dst, stated = dst[p.Count:], math.Hypot(stated, p.Error)
	}
	return stated, nil
}

// Approach adds to point its compressed difference from target, and returns that difference's payloads.
// If anything overflows it returns nil, and point holds nothing of use.
func (e Encoder) Approach(point []float32, target []float64) (payloads [][]byte) {
	room := make([]float32, min(ChunkValues, len(point)))
	for from := 0; from < len(point); from += ChunkValues {
		chunk := point[from:min(from+ChunkValues, len(point))]
		difference := room[:len(chunk)]
		simd.Narrow(difference, target[from:][:len(chunk)])
		if simd.Sub(difference, chunk); simd.FirstNonFinite(difference) >= 0 {
			return nil
		}
		data := e.Codec.Append(nil, difference, e.options(from, len(chunk), Nearest))
		if _, err := DecodeAll(difference, data); err != nil {
			return nil
		}
		if simd.Add(chunk, difference); simd.FirstNonFinite(chunk) >= 0 {
			return nil
		}
		payloads = append(payloads, data)
	}
	return payloads
}
