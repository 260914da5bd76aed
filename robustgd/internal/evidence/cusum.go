package evidence

import "math"

// The two sequential tests of this file are forms of Page's cumulative sum.

const (
	usualMargin  = 3    // times the client's own usual figure
	usualGrowth  = 1.05 // a round; honest figures may creep up, but do not leap
	excessToFlag = 8
	maxExcess    = 1.5 * excessToFlag

	// The largest ratio to its limit that one round counts for: enough to flag in four rounds, or in eight.
	strongRatio, weakRatio = 12, 3
)

// Excess tests whether a client's figure stays above both the fleet's and its own usual one. An honest client with
// rare data is left behind as the others converge, but it stays where it was.
type Excess struct {
	_     struct{} `cbor:",toarray"`
	Usual float64  // running mean, which falls freely but rises only as an honest client's can
	Sum   float64  // of the logarithms by which the figure has passed its limit
}

// add takes a round's figure, and reports whether it is beyond its limit, as it has been for some rounds.
// The limit is at least minLimit. One round counts for at most maxRatio, and Usual may creep up as far as reach.
func (x *Excess) add(figure, spread, minLimit, reach, maxRatio float64) bool {
	ratio := figure / max(minLimit, usualMargin*x.Usual)
	x.Sum = min(max(0, x.Sum+math.Log(min(max(ratio, 1.0/strongRatio), maxRatio))), maxExcess)
	ceiling := max(x.Usual, 2*spread)
	if x.Sum == 0 {
		ceiling = max(ceiling, min(usualGrowth*x.Usual, reach))
	}
	x.Usual = min(x.Usual+(figure-x.Usual)/shortSpan, ceiling)
	return x.Sum > excessToFlag && ratio > 0.5
}

// addOdds adds a round to the log-likelihood ratio against a client's honesty, for a figure whose mean is not negative
// if it is honest. The figure, and the size of it that an attacker is expected to show, are in standard deviations.
// It reports whether the odds now convict.
func (e *Examiner) addOdds(r *row, odds *float64, figure, expected float64) bool {
	const (
		minShift, maxShift = 0.5, 1.5
		maxGain            = 0.9 // so that no few rounds can convict, however heavy the tails
		caution            = 3.5
	)
	// The threshold rises with the chances that there have been to be unlucky.
	threshold := caution + math.Log(float64(e.state.Rounds)*float64(len(e.rows)))
	shift := min(max(expected, minShift), maxShift)
	*odds = min(max(0, *odds+min(maxGain, -shift*figure-shift*shift/2)), threshold+2)
	r.Doubtful = r.Doubtful || *odds > threshold/2
	return *odds > threshold
}
