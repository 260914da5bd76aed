package history

import "math"

// One honest client with rare data can be at odds with the steps, and would never catch up if it lost weight for that.
// Liars who do much harm are several, so these signs count only as far as more than half of the tolerated number show them.

const (
	// A client is noisy from noisyFrom to noisyTo times the deviation that some honest one is sure to reach,
	// and slow from slowFrom to slowTo of the median descent.
	noisyFrom = 1.0
	noisyTo   = 1.4
	slowFrom  = 0.8
	slowTo    = 0.5
	// One that is both loses up to misfitCost of its trust, in a fleet whose peak descent is from mixedFrom to mixedTo.
	// Below that the data is so uneven that honest clients are noisy and slow too.
	misfitCost = 0.7
	mixedFrom  = 0.1
	mixedTo    = 0.17

	// A client resists the steps if its descent is from resistsFrom to resistsTo times the median one.
	resistsFrom = -0.2
	resistsTo   = -0.6
	// That is excused once its mean is this many times the honest length:
	// the gradient of an honest client grows while the steps raise its loss.
	neglected = 1.5
)

// judgeConflicts lowers the trust in clients that are at odds with the steps together.
func (h *History) judgeConflicts(known []*Record, fleet progress) {
	n, liars := len(known), h.liarsAmong(len(known))
	if liars < 2 || fleet.certainty == 0 {
		return
	}
	usualDeviation := max(math.SmallestNonzeroFloat32, ranked(h, known, n-1-liars, func(r *Record) float64 { return r.Deviation }))
	// The model cannot fit wrong labels, so their gradients stay noisy while their loss hardly falls.
	misfit := func(r *Record) float64 {
		return ramp(r.Deviation/usualDeviation, noisyFrom, noisyTo) * ramp(r.descent()/fleet.descent, slowFrom, slowTo)
	}
	// A push against progress makes a loss seem to rise, however well it hides in a real gradient.
	resistance := func(r *Record) float64 {
		return ramp(r.descent()/fleet.descent, resistsFrom, resistsTo) * ramp(r.length()/max(h.state.HonestLength, math.SmallestNonzeroFloat32), neglected, 1)
	}
	sharedMisfit := ranked(h, known, n-1-liars/2, misfit)
	// Resistance can cost all trust, so it takes three: two honest clients often share a rare class.
	sharedResistance := ranked(h, known, n-1-max(2, liars/2), resistance)
	cost := misfitCost * ramp(h.state.PeakDescent, mixedFrom, mixedTo)
	for _, r := range known {
		r.scaleTrust((1 - fleet.certainty*cost*min(misfit(r), sharedMisfit)) * (1 - fleet.certainty*min(resistance(r), sharedResistance)))
	}
}
