package codec

import "github.com/robustgd/robustgd/internal/simd"

// bfloat16 keeps the upper half of each float32, rounded to the nearest, which serves either goal.
type bfloat16 struct{}

func (bfloat16) size(count int) int { return 2 * count }

func (bfloat16) encode(body []byte, values []float32, _ uint64, _ Goal) (lost float64) {
	var room block
	var halves [blockValues]uint16
	for len(values) > 0 {
		n := min(len(values), blockValues)
		copy(room[:], values)
		best.toBFloat16(&halves, &room)
		best.fromBFloat16(&room, &halves)
		distance := simd.Distance(values[:n], room[:n])
		lost += distance * distance
		values, body = values[n:], body[copy(body, simd.Bytes(halves[:n])):]
	}
	return lost
}

func (bfloat16) decode(dst []float32, body []byte, _ uint64) error {
	var room block
	var halves [blockValues]uint16
	for len(dst) > 0 {
		body = body[copy(simd.Bytes(halves[:]), body):]
		best.fromBFloat16(&room, &halves)
		dst = dst[copy(dst, room[:]):]
	}
	return nil
}
