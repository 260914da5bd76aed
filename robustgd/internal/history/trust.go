package history

import (
	"cmp"
	"math"
	"slices"

	"github.com/robustgd/robustgd/internal/simd"
	"github.com/robustgd/robustgd/robustgd/internal/rank"
)

const (
	judgeEvery  = 4   // rounds
	knownRounds = 100 // for which a regular client is judged after its last gradient

	// In a model of no more values than this, honest clients stand out and oppose each other as much as liars do.
	fewDimensions = 3
	// In one of fewer than this, honest gradients line up with the parameters by chance, and there is no room for a second kind of data.
	manyDimensions = 64

	// Trust falls from 1 to 0 between these two slopes.
	doubtfulSlope = -2.0
	fallingSlope  = -4.0

	// Trust falls for a gradient this many times further from its client's mean than is usual for that client.
	// A gradient that is also longer than honest ones gets less room.
	surprising = 3.0
	// A newcomer among regulars earns its whole weight over this many gradients.
	seasonedAfter = 8
)

// ramp is 0 at from and 1 at to, straight between them and level beyond.
func ramp(x, from, to float64) float64 { return min(1, max(0, (x-from)/(to-from))) }

// ranked returns the n-th lowest, from 0, of a figure of the items.
func ranked[T any](h *History, items []T, n int, of func(T) float64) float64 {
	h.figures = h.figures[:0]
	for _, item := range items {
		h.figures = append(h.figures, of(item))
	}
	return rank.Select(h.figures, n)
}

// liarsAmong is how many of n clients may lie: no more than tolerate, and a minority.
func (h *History) liarsAmong(n int) int { return min(h.settings.Tolerate, (n-1)/2) }

// setTrust combines each client's record with what its gradient shows in this round. The record lags by some rounds,
// so a gradient that breaks with its client's past counts for less, and so does a newcomer.
func (h *History) setTrust() {
	n := len(h.samples)
	liars := h.liarsAmong(n)
	for i := range h.samples {
		s := &h.samples[i]
		s.surprise = 1
		if s.Count > 3 && s.Deviation > 0 {
			s.surprise = simd.Distance(s.Sketch, s.Mean) / max(s.Deviation, math.SmallestNonzeroFloat32) // so that it stays finite
		}
	}
	usual := max(1, ranked(h, h.samples, n-1-liars, func(s Sample) float64 { return s.surprise }))
	honestNorm := max(math.SmallestNonzeroFloat32, ranked(h, h.samples, n-1-liars, func(s Sample) float64 { return s.Norm }))
	seasoned := min(seasonedAfter, ranked(h, h.samples, liars, func(s Sample) float64 { return float64(s.Count) })/2)
	for i := range h.samples {
		s := &h.samples[i]
		long := max(1, s.Norm/honestNorm)
		limit := usual * max(1, surprising/(long*long))
		earned := limit / max(limit, s.surprise)
		if float64(s.Count) < seasoned {
			earned *= float64(s.Count) / seasoned
		}
		s.Trust = (1 - s.Distrust) * earned * earned
	}
}

// judge sets the distrust of every client that is still expected. It starts afresh each time, so nobody is banned.
func (h *History) judge() {
	known := h.known[:0]
	for _, r := range h.state.Records {
		r.Distrust, r.Benefit = max(r.Distrust, r.Benefit), 0 // a client that is not judged again must not keep its probation
		if h.state.Rounds-r.Seen < min(knownRounds, r.Count) {
			known = append(known, r)
		}
	}
	h.known = known
	if len(known) == 0 {
		return
	}
	h.measureAgreement(known)
	fleet := h.measureProgress(known)
	common := min(0, ranked(h, known, len(known)/2, (*Record).Slope)) // drifting data can make every slope fall
	for _, r := range known {
		r.Distrust = ramp(r.Slope()-common, doubtfulSlope, fallingSlope)
	}
	if h.settings.Size <= fewDimensions {
		return
	}
	// Clients whose slope falls are taken for liars, so the search for outliers goes on without them.
	slices.SortStableFunc(known, func(a, b *Record) int { return cmp.Compare(b.Distrust, a.Distrust) })
	liars, falling := h.liarsAmong(len(known)), 0
	for falling < liars && known[falling].Distrust >= 0.5 {
		falling++
	}
	h.judgeOutliers(known[falling:], liars-falling, fleet)
	h.judgeConflicts(known, fleet)
	h.judgeShrinking(known)
	for _, r := range known {
		r.scaleTrust(fleet.trustIfBehind(r) * fleet.trustIfAhead(r, h.leadCertainty(r)) * h.trustIfOpposing(r))
	}
	h.judgeProbations(known)
}

func (r *Record) scaleTrust(factor float64) { r.Distrust = 1 - (1-r.Distrust)*factor }
