package history

import (
	"math"
	"slices"

	"github.com/tphakala/simd/f32"

	"github.com/robustgd/robustgd/internal/simd"
)

// A client's gradients, summed along the steps, tell how far its loss has fallen. Honest losses fall together, more or less.

const (
	// The fleet makes progress once the median client's descent is above this, and surely at twice this.
	progressing = 0.05

	// An outlier's excess is forgiven up to this factor, in full if it has fairGain of the median gain, and not at all at poorGain.
	forgiven = 2.0
	poorGain = 0.45
	fairGain = 0.8

	// A client is behind from gapFrom to gapTo of the others' range of gains below the least of them.
	gapFrom = 0.3
	gapTo   = 0.8
	// That counts only in a fleet whose peak descent is from alikeFrom to alikeTo: on very uneven data an honest client with rare
	// data falls behind first, and would never catch up if it lost weight for that.
	alikeFrom = 0.17
	alikeTo   = 0.25
	// Each of n clients with unrelated data has a descent of about 1/√n, just by its own part in the steps.
	// So in a fleet smaller than this, those two limits rise in that proportion.
	smallFleet = 10
	// Such a client keeps this much trust, unless the steps go up its gradients. At a descent of −adverse it keeps none.
	behindFloor = 0.5
	adverse     = 0.3

	// A client is ahead once its gain and its descent are both this many times what some honest one is sure to reach.
	// A large site rightly leads by more.
	leading      = 1.5
	largeLeading = 2.0
	leadingPower = 8.0
	// One that has sent gradients in less than partTime of the rounds must also still pull onwards, by this cosine.
	partTime   = 0.75
	stillPulls = 0.25

	peakAfter = 24    // gradients of the median client
	peakKept  = 0.998 // the part of a peak that outlasts a judgement
)

// descent is the mean cosine between the client's gradients and the way down that the steps have taken.
func (r *Record) descent() float64 { return r.Gain / max(r.Path, math.SmallestNonzeroFloat64) }

// backwards is the cosine between the client's mean and the line that the parameters have travelled.
// It is positive if the client would undo some of the way, and negative if it pulls onwards.
func (h *History) backwards(r *Record) float64 {
	travelled := h.change
	f32.Sub(travelled, r.MeanParams, h.state.Origin)
	return simd.Dot(travelled, r.Mean) / max(simd.Norm(travelled)*r.length(), math.SmallestNonzeroFloat64)
}

// progress is how the fleet's losses have changed along the steps.
type progress struct {
	gain, descent, path   float64 // the median client's
	mostGain, mostDescent float64 // the highest that some honest client is sure to reach
	leastGain, gainRange  float64 // the lowest such scaled gain, and how far the others' lie above it
	certainty, alike      float64 // from 0 to 1: that the losses are falling, and that the clients' data is much the same
}

func (h *History) measureProgress(known []*Record) progress {
	n, liars := len(known), h.liarsAmong(len(known))
	p := progress{
		gain:        ranked(h, known, n/2, func(r *Record) float64 { return r.Gain }),
		descent:     ranked(h, known, n/2, (*Record).descent),
		path:        ranked(h, known, n/2, func(r *Record) float64 { return r.Path }),
		mostGain:    ranked(h, known, n-1-liars, func(r *Record) float64 { return math.Abs(r.Gain) }),
		mostDescent: ranked(h, known, n-1-liars, (*Record).descent),
	}
	p.leastGain = ranked(h, known, liars, p.scaledGain)
	p.gainRange = ranked(h, known, n-1, p.scaledGain) - p.leastGain + p.gain/4
	if ranked(h, known, n/2, func(r *Record) float64 { return float64(r.Count) }) >= peakAfter {
		h.state.PeakDescent = max(peakKept*h.state.PeakDescent, p.descent)
	}
	p.alike = ramp(h.state.PeakDescent*math.Sqrt(min(1, float64(n)/smallFleet)), alikeFrom, alikeTo)
	if p.gain > 0 {
		p.certainty = ramp(p.descent, progressing, 2*progressing)
	}
	return p
}

// creditNewcomers starts a client that has no past at the round's median gain. It did not see the early steps, in
// which losses fall most, and would otherwise seem to be behind for a thousand rounds.
func (h *History) creditNewcomers() {
	if !slices.ContainsFunc(h.samples, func(s Sample) bool { return s.Count == 0 }) {
		return
	}
	middle := (len(h.samples) - 1) / 2
	gain := ranked(h, h.samples, middle, func(s Sample) float64 { return s.Gain })
	path := ranked(h, h.samples, middle, func(s Sample) float64 { return s.Path })
	for _, s := range h.samples {
		if s.Count == 0 && !s.Excluded {
			s.Gain, s.Path = gain, path
		}
	}
}

// scaledGain is the client's gain, as if its gradients were no shorter than the median one's.
func (p progress) scaledGain(r *Record) float64 { return r.descent() * max(r.Path, p.path) }

// forgiveness is the factor by which the client may be an outlier. Rare data that the model is learning earns some.
func (p progress) forgiveness(r *Record) float64 {
	earned := ramp(p.descent, 0, 2*progressing)
	if p.certainty > 0 {
		earned = min(earned, 1-p.certainty*ramp(p.scaledGain(r)/p.gain, fairGain, poorGain))
	}
	return math.Pow(forgiven, earned)
}

// trustIfBehind is below 1 for a client whose loss does not fall with the others', as with wrong labels.
func (p progress) trustIfBehind(r *Record) float64 {
	if p.certainty == 0 {
		return 1
	}
	behind := p.certainty * ramp((p.leastGain-p.scaledGain(r))/p.gainRange, gapFrom, gapTo)
	return 1 - behind*max(p.alike*(1-behindFloor*ramp(r.descent(), -adverse, 0)), ramp(r.descent(), -adverse, -1.5*adverse))
}

// leadCertainty is how surely, from 0 to 1, a lead comes from the client's pull.
// That of a part-time client can date from a first gradient at a bad model.
func (h *History) leadCertainty(r *Record) float64 {
	if float64(r.Count) >= partTime*float64(h.state.Rounds) {
		return 1
	}
	return ramp(h.backwards(r), -stillPulls/2, -stillPulls)
}

// trustIfAhead is below 1 for a client that the steps follow far more than any honest one, though it does not pull
// their way. An honest loss has a floor, so its gradient turns away once it has been served; a liar's pull goes on.
func (p progress) trustIfAhead(r *Record, certainty float64) float64 {
	if r.Gain <= 0 {
		return 1
	}
	lead := min(r.descent()/max(p.mostDescent, 2*progressing), r.Gain/p.mostGain)
	limit := leading + (largeLeading-leading)*ramp(r.Stature, 1, largeSite)
	return math.Pow(limit/max(limit, lead), leadingPower*ramp(r.Agreement, aligned/2, 0)*certainty)
}
