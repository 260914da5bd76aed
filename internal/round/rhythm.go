package round

import (
	"math"
	"time"
)

const (
	fewestGaps = 3   // before a client has a rhythm
	gapWindow  = 128 // that the mean and the variance go by
)

// Rhythm is how long a client usually takes from one round's gradient to another's, in seconds.
type Rhythm struct {
	_              struct{} `cbor:",toarray"`
	Gaps           uint8
	Mean, Variance float32
	Longest        float32 // fades over 200 times its own length
	Outage         float32 // the latest gap beyond the limit; fades over 10 times its length
}

// limit returns how long the client may be quiet before that means something, or Never if it is too soon to say.
//
// A clockwork device gets about five periods, which allows for lost messages. One that comes at random has a
// deviation as large as its mean, and gets about 45 mean gaps, which allows for a long tail.
// Both allowances are wider while few gaps have been seen.
func (r *Rhythm) limit(least time.Duration) time.Duration {
	if r.Gaps < fewestGaps {
		return Never
	}
	n := float64(r.Gaps)
	seconds := (5+20/n)*float64(r.Mean) + (40+3000/(n*n))*math.Sqrt(float64(r.Variance))
	const century = 100 * 365 * 24 * 3600
	return max(least, time.Duration(min(max(seconds, 4*float64(r.Longest)), century)*float64(time.Second)))
}

// add learns from a gap. One beyond the limit was an outage, unless it recurs as a night's sleep does.
func (r *Rhythm) add(gap, least time.Duration) {
	seconds := float32(gap.Seconds())
	if gap > r.limit(least) {
		if r.Outage >= seconds/2 {
			r.Longest = seconds
		}
		r.Outage = seconds
		return
	}
	r.Longest, r.Outage = max(seconds, r.Longest-seconds/200), max(0, r.Outage-seconds/10)
	r.Gaps = min(r.Gaps+1, gapWindow)
	weight, off := 1/float32(r.Gaps), seconds-r.Mean
	r.Mean += weight * off
	r.Variance = (1 - weight) * (r.Variance + weight*off*off)
}
