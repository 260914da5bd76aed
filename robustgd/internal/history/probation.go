package history

import (
	"cmp"
	"math"
	"slices"

	"github.com/tphakala/simd/f32"

	"github.com/robustgd/robustgd/internal/simd"
)

// A client that is unlike all the others has either rare data or a fault, and its gradients do not tell which.
// So it gets its weight on probation, and keeps it for as long as the others' loss does not rise.
// That loss must first have levelled off, since a liar could hold it where it is.

const (
	// clientsPerProbation limits the probations of a large fleet, and so the weight that liars can get by them.
	clientsPerProbation = 10

	// A client is lone from loneFrom to loneTo times as far from the others' centre as any of them.
	loneFrom = 1.3
	loneTo   = 2.0
	// At distinctFrom times as far, chance cannot explain it, and an alert names the client.
	distinctFrom = 3

	// It must be lone within its first gradients, with a mean no more than longestLone times the peak length.
	firstGradients = 32
	longestLone    = 6

	// Limits on the cosine [History.backwards]. That of a flipped gradient, or of a push against progress, is above mostBack.
	// After firstGradients on probation the model has learnt an honest client's data, which then pulls little either way:
	// its cosine is from servedFrom to servedTo. That of a pull that is never satisfied is lower.
	mostBack   = 0.7
	servedFrom = -0.5
	servedTo   = 0.3

	// longestRest is the most rounds without probations after one has done harm. It is never more than have been played.
	longestRest = 1000
)

// Probation is the standing of a client that is unlike all the others.
type Probation struct {
	Lone     bool    `cbor:"1,keyasint,omitempty"` // it differed within its first gradients, and may be put on probation
	Began    uint64  `cbor:"2,keyasint,omitempty"` // its Count when the probation began; 0 if none is running
	Benefit  float64 `cbor:"3,keyasint,omitempty"` // the part of its distrust, from 0 to 1, that the probation lifts
	Distinct bool    `cbor:"4,keyasint,omitempty"` // it has been lone clearly and long enough to be reported
	Named    bool    `cbor:"5,keyasint,omitempty"` // an alert has reported it
}

// IsLone reports whether the client is clearly unlike all the others, and is left to be judged by a probation.
func (p Probation) IsLone() bool { return p.Lone && p.Distinct }

// placed is a client and the distance of its mean from some centre.
type placed struct {
	*Record
	distance float64
}

// judgeProbations lifts the distrust of lone clients, and ends the probations that do harm.
func (h *History) judgeProbations(known []*Record) {
	s := &h.state
	if !h.settings.Probations || len(known) < 3 || h.settings.Size < manyDimensions || !s.Loss.isReported() || s.Rounds < s.BlindUntil {
		return
	}
	// The best loss outlasts a short break, so that a liar gains nothing by leaving and coming back.
	if s.LastProbation == 0 || s.Rounds-s.LastProbation > knownRounds {
		s.Loss.Best = s.Loss.Recent
	} else if s.Loss.hasRisen() {
		s.LastProbation, s.NextProbation = 0, s.Rounds+min(s.Rounds, longestRest)
		for _, r := range s.Records {
			r.Began = 0
		}
	}
	farthest, others := h.findFarthest(known)
	for _, p := range farthest {
		h.extendProbation(p.Record, p.distance/others)
	}
}

// findFarthest returns as many clients as may be on probation, and the distance that the others reach from their own centre.
func (h *History) findFarthest(known []*Record) (farthest []placed, others float64) {
	n := len(known)
	h.placed = h.placed[:0]
	for _, r := range known {
		h.placed = append(h.placed, placed{Record: r})
	}
	probations := min(h.liarsAmong(n), max(1, n/clientsPerProbation))
	// The second centre leaves out the clients that are farthest from the first.
	for _, around := range [][]placed{h.placed, h.placed[probations:]} {
		centre := h.move
		clear(centre)
		for _, p := range around {
			f32.AddScaled(centre, 1/float32(len(around)), p.Mean)
		}
		for i, p := range h.placed {
			h.placed[i].distance = simd.Distance(p.Mean, centre)
		}
		slices.SortStableFunc(h.placed, func(a, b placed) int { return cmp.Compare(b.distance, a.distance) })
	}
	// A client is nearer to a centre that it is part of.
	rest := float64(n - probations)
	return h.placed[:probations], max(h.placed[probations].distance*math.Sqrt((rest+1)/(rest-1)), math.SmallestNonzeroFloat32)
}

// extendProbation begins or continues the probation of a client that lies apart times as far out as the others, if it may have one.
func (h *History) extendProbation(r *Record, apart float64) {
	s, loneness := &h.state, ramp(apart, loneFrom, loneTo)*ramp(r.Agreement, aligned, aligned/2)
	if loneness == 0 {
		return
	}
	if h.pullsAlongThePath(r) {
		r.Lone, r.Began = false, 0
	} else if r.Count <= firstGradients && r.length() < longestLone*s.PeakLength {
		r.Lone = true
	}
	if !r.Lone {
		return
	}
	r.Distinct = r.Distinct || apart > distinctFrom && r.Count+judgeEvery >= ignoredAfter
	if r.Began == 0 {
		if s.Rounds < s.NextProbation || !s.Loss.hasLevelled() {
			return
		}
		r.Began, r.Counted = r.Count, 0 // what it kept before is no longer a cause for an alert
	}
	s.LastProbation, r.Benefit = s.Rounds, loneness
	r.Distrust *= 1 - loneness
}

// pullsAlongThePath reports whether the client pulls back or onwards as no honest one would.
func (h *History) pullsAlongThePath(r *Record) bool {
	cosine := h.backwards(r)
	if r.Began > 0 && r.Count-r.Began >= firstGradients {
		return cosine < servedFrom || cosine > servedTo
	}
	return cosine > mostBack
}

// awaitsProbation reports whether a lone client's first probation is soon to come, or has only just begun.
func (h *History) awaitsProbation(r *Record) bool {
	const longestWait = 200 // gradients
	return r.IsLone() && h.state.NextProbation == 0 && (r.Began == 0 && r.Count < longestWait || r.Began > 0 && r.Count-r.Began < firstGradients)
}
