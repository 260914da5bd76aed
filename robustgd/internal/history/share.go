package history

import (
	"math"
	"slices"

	"github.com/robustgd/robustgd/internal/simd"
)

const (
	shareRate = 0.05 // the newest round's part in Share
	keptRate  = 0.02 // and in Kept, so that a passing doubt raises no alert

	// A client is ignored once it has sent ignoredAfter gradients and keeps less than ignoredBelow of its due, until it keeps
	// countedAbove of it again or has been away for goneAfter rounds. In uneven fleets honest clients often dip to a fifth.
	ignoredAfter               = 10
	ignoredBelow, countedAbove = 0.1, 0.5
	goneAfter                  = 200
	// The limits are higher for a client that has much to teach.
	teacherBelow, teacherAbove = 0.6, 0.8

	// A gradient counts as kept, whatever its part in the step, if it is from nearFrom to nearTo of its length from the step.
	nearFrom, nearTo = 0.5, 0.25

	// Reports are this many rounds apart at least. The pause doubles with each that follows closely, up to the longest.
	shortestPause, longestPause = 10, 10_000
)

// Part is how much of a client's gradients has gone into the recent steps.
type Part struct {
	Share   float64 `cbor:"1,keyasint,omitempty"` // running mean of its part in each step, as of its last gradient
	Kept    float64 `cbor:"2,keyasint,omitempty"` // running mean of that part over its due, in the rounds that count
	Counted uint64  `cbor:"3,keyasint,omitempty"` // those rounds: it sent a gradient, and was no suspect
	Ignored bool    `cbor:"4,keyasint,omitempty"` // it has been reported for keeping too little
}

func fade(rounds uint64) float64 { return math.Pow(1-shareRate, float64(rounds)) }

// NoteShares books each sample's part in the round's step beside its due, which is its part of the weight.
// step is the sketch of the applied gradient. If that was discarded, the shares are all 0.
func (h *History) NoteShares(shares, dues []float64, step Floats, suspect func(client string) bool) {
	taken := slices.Max(shares) > 0
	for i, s := range h.samples {
		s.Share = fade(s.Gap)*s.Share + shareRate*shares[i]
		if taken && !s.Excluded && !s.Suspect && !suspect(s.Client) {
			s.Counted++
			offset := simd.Distance(s.Sketch, step) / max(simd.Norm(s.Sketch), math.SmallestNonzeroFloat32)
			s.Kept += max(keptRate, 1/float64(s.Counted)) * (max(shares[i]/dues[i], ramp(offset, nearFrom, nearTo)) - s.Kept)
		}
	}
}

// Share is what the rule has lately made of a client's gradients.
type Share struct {
	Share   float64 `json:"share"`   // its part of the recent steps; those of all clients add up to 1
	Ignored bool    `json:"ignored"` // it has been reported for keeping too little of its due
}

// Shares returns the share of each client that is remembered.
func (h *History) Shares() map[string]Share {
	faded := func(r *Record) float64 { return fade(h.state.Rounds-r.Seen) * r.Share }
	total := math.SmallestNonzeroFloat64
	for _, r := range h.state.Records {
		total += faded(r)
	}
	shares := make(map[string]Share, len(h.state.Records))
	for _, r := range h.state.Records {
		shares[r.Client] = Share{faded(r) / total, r.Ignored}
	}
	return shares
}

// Review returns the clients that have come to be ignored, those that no longer are, and the lone ones that are no suspects.
// It gathers them into ever rarer reports, so that a large fleet cannot cause a storm of alerts.
func (h *History) Review(suspect func(client string) bool) (ignored, counted, lone []*Record) {
	s := &h.state
	quiet := s.Rounds - s.Reported
	if quiet < s.Pause {
		return nil, nil, nil
	}
	for _, r := range s.Records {
		gone, below, above := s.Rounds-r.Seen >= goneAfter || r.Counted == 0, ignoredBelow, countedAbove
		if r.Kept <= teacherAbove && h.hasMuchToTeach(r) {
			below, above = teacherBelow, teacherAbove
		}
		switch {
		case r.Ignored && (r.Kept > above || gone):
			r.Ignored, counted = false, append(counted, r)
		case !r.Ignored && r.Kept < below && r.Counted >= ignoredAfter && !gone && !h.awaitsProbation(r):
			r.Ignored, ignored = true, append(ignored, r)
		}
		if r.Distinct && !r.Named && !suspect(r.Client) {
			r.Named, lone = true, append(lone, r)
		}
	}
	if len(ignored)+len(counted)+len(lone) > 0 {
		s.Reported, s.Pause = s.Rounds, min(2*s.Pause, longestPause)
		if quiet > s.Pause {
			s.Pause = shortestPause
		}
	}
	return ignored, counted, lone
}

// hasMuchToTeach reports whether the client pulls its own way, and is either a large site that the steps follow,
// or has gradients that stay far longer than the others'.
func (h *History) hasMuchToTeach(r *Record) bool {
	const followed, unlearnt = 0.2, 5 // a descent, and a multiple of the honest length
	honest := h.state.HonestLength
	return r.Agreement < aligned/2 && (r.Stature >= largeSite && r.descent() > followed || honest > 0 && r.length() > unlearnt*honest)
}

// Ignored counts the clients that have been reported as ignored.
func (h *History) Ignored() (count int) {
	for _, r := range h.state.Records {
		if r.Ignored {
			count++
		}
	}
	return count
}
