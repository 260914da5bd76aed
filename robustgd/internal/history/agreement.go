package history

import (
	"math"

	"github.com/tphakala/simd/f32"

	"github.com/robustgd/robustgd/internal/simd"
)

// An honest client's gradient can be long for two reasons. With more data it is long from the start, and pulls the way of
// the others'. With rare data it stays as long as all were at first, while theirs shrink. A liar's is long against them.

const (
	// From this agreement on, a client is surely with the fleet, and from twice opposed on, against it.
	aligned = 0.4
	opposed = -0.1

	// Trust in an opposing client falls once its mean is this many times longer than honest ones have been.
	overlong      = 1.25
	overlongPower = 6.0

	statureRate = 0.1
	largeSite   = 2.5 // the stature of a client that surely has more data than the others
)

// direction sets dst to the unit vector along the client's mean, or to zeros, and returns it.
func (r *Record) direction(dst Floats) Floats {
	simd.Scale(dst, r.Mean, 1/max(r.length(), math.SmallestNonzeroFloat32))
	return dst
}

func (r *Record) length() float64 { return simd.Norm(r.Mean) }

// measureAgreement sets each client's agreement, and the honest length.
func (h *History) measureAgreement(known []*Record) {
	n, sum, unit := len(known), h.move, h.change
	clear(sum)
	for _, r := range known {
		f32.Add(sum, sum, r.direction(unit))
	}
	for _, r := range known {
		r.direction(unit)
		r.Agreement = (simd.Dot(unit, sum) - simd.Dot(unit, unit)) / float64(max(1, n-1))
	}
	h.state.HonestLength = ranked(h, known, n-1-h.liarsAmong(n), (*Record).length)
	h.state.PeakLength = max(peakKept*h.state.PeakLength, h.state.HonestLength)
}

// followStatures notes how long the gradients of the clients that pull with the fleet are.
func (h *History) followStatures() {
	const most = 10 // so that no one gradient counts for much
	n := len(h.samples)
	longest := ranked(h, h.samples, n-1-h.liarsAmong(n), func(s Sample) float64 { return s.Norm })
	for _, s := range h.samples {
		if s.Agreement > 0 && longest > 0 && s.Count > 1 && !s.Excluded && !s.Suspect {
			s.Stature += max(statureRate, 2/float64(s.Count)) * (min(most, s.Norm/longest) - s.Stature)
		}
	}
}

// trustIfOpposing is below 1 for a client that pushes against the others with more force than honest data explains.
func (h *History) trustIfOpposing(r *Record) float64 {
	limit := overlong * max(h.state.PeakLength, h.state.HonestLength*r.Stature)
	if r.length() <= limit {
		return 1
	}
	return math.Pow(limit/r.length(), overlongPower*ramp(r.Agreement, opposed, 2*opposed))
}
