package history

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/robustgd/robustgd/internal/simd"
)

const (
	judgeEvery  = 4   // rounds
	knownRounds = 100 // for which a regular client is judged after its last gradient

	// Trust falls from 1 to 0 between these two slopes.
	doubtfulSlope = -2.0
	fallingSlope  = -4.0

	// An outlier's excess is forgiven up to this factor if its loss falls as the others' does, or nothing can be said of that.
	forgiven = 2.5
	// That is so from the first to the second of these parts of the median client's gain.
	poorGain = 0.45
	fairGain = 0.8
	// The fleet makes progress once the median client's gradients have this cosine with the steps, on average.
	progressing = 0.05
	// A client whose gradients the steps follow this many times more closely than any honest one's is steering them.
	steering = 1.3
	// From this inner product with the mean of the others' directions on, a client is pulling their way and is no outlier.
	aligned = 0.4
	// Trust falls for a gradient this many times further from its client's mean than is usual for that client.
	surprising = 3.0

	seasonedAfter = 8 // gradients
	sharpen       = 0.0
	noiseAllowed  = 1.0
	steerPower    = 4.0
	spare         = 1.5
	lowWidth      = 3.0
)

// ramp is 0 at from and 1 at to, straight between them and level beyond.
func ramp(x, from, to float64) float64 { return min(1, max(0, (x-from)/(to-from))) }

// ranked returns the figure of the given rank, from 0, among those of the items.
func ranked[T any](scratch *[]float64, items []T, rank int, of func(T) float64) float64 {
	*scratch = (*scratch)[:0]
	for _, item := range items {
		*scratch = append(*scratch, of(item))
	}
	slices.Sort(*scratch)
	return (*scratch)[rank]
}

// setTrust combines each client's record with what its gradient shows in this round. The record lags by some rounds,
// so a gradient that breaks with its client's past counts for less, and so does a newcomer among regulars.
func (h *History) setTrust() {
	n := len(h.samples)
	f := min(h.settings.Tolerate, (n-1)/2)
	for i := range h.samples {
		s := &h.samples[i]
		if s.surprise = 1; s.Count > 3 && s.Away > 0 {
			s.surprise = simd.Distance(s.Sketch, s.Mean) / s.Away
		}
	}
	limit := surprising * max(1, ranked(&h.figures, h.samples, n-1-f, func(s Sample) float64 { return s.surprise }))
	seasoned := min(seasonedAfter, ranked(&h.figures, h.samples, f, func(s Sample) float64 { return float64(s.Count) })/2)
	for i := range h.samples {
		s := &h.samples[i]
		calm := limit / max(limit, s.surprise)
		if s.Trust = (1 - s.Distrust) * calm * calm; float64(s.Count) < seasoned {
			s.Trust *= float64(s.Count) / seasoned
		}
	}
}

// judge sets the distrust of every client that is still expected. It starts afresh each time, so nobody is banned.
func (h *History) judge() {
	known := h.known[:0]
	for _, r := range h.state.Records {
		if h.state.Rounds-r.Seen < min(knownRounds, r.Count) {
			known = append(known, r)
		}
	}
	if h.known = known; len(known) == 0 {
		return
	}
	liars := min(h.settings.Tolerate, (len(known)-1)/2)
	fleet := h.measureProgress(known, liars)
	for _, r := range known {
		r.Distrust = 1 - ramp(r.Slope(), fallingSlope, doubtfulSlope)*fleet.trust(r)
	}
	slices.SortStableFunc(known, func(a, b *Record) int { return cmp.Compare(b.Distrust, a.Distrust) })
	for liars > 0 && known[0].Distrust >= 0.5 {
		known, liars = known[1:], liars-1
	}
	if liars > 0 && float64(h.settings.Size) > lowWidth {
		h.judgeOutliers(known, liars, fleet)
	}
}

// progress is how the fleet's losses have changed along the steps.
type progress struct {
	certainty float64 // from 0 to 1, that they are falling
	gain      float64 // the median client's
	mostHeed  float64 // the highest that some honest client is sure to reach
}

func (h *History) measureProgress(known []*Record, liars int) progress {
	n := len(known)
	p := progress{
		gain:     ranked(&h.figures, known, n/2, func(r *Record) float64 { return r.Gain }),
		mostHeed: ranked(&h.figures, known, n-1-liars, (*Record).heed),
	}
	if p.gain > 0 {
		p.certainty = ramp(ranked(&h.figures, known, n/2, (*Record).heed), progressing, 2*progressing)
	}
	return p
}

// trust is below 1 for a client that the steps follow far more than any honest one. An honest loss has a floor, so its
// gradient turns away once it has been served. A liar's pull goes on. This corrects itself: who loses weight is followed less.
func (p progress) trust(r *Record) float64 {
	limit := steering * max(p.mostHeed, 2*progressing)
	return math.Pow(limit/max(limit, r.heed()), steerPower)
}

// lag is 1 for a client whose loss is clearly not falling with the others', and 0 if it is.
func (p progress) lag(r *Record) float64 {
	if p.certainty == 0 {
		return 0
	}
	return p.certainty * ramp(r.Gain/p.gain, fairGain, poorGain)
}

// judgeOutliers lowers the trust in groups that the others cannot reproduce. A large fleet is dealt into secret panels,
// anew each time, so that the cost grows only with its size.
func (h *History) judgeOutliers(known []*Record, liars int, fleet progress) {
	n := len(known)
	panels := (n + maxPanel - 1) / maxPanel
	h.source.Seed(h.settings.Seed, h.state.Rounds)
	rand.New(&h.source).Shuffle(n, func(i, j int) { known[i], known[j] = known[j], known[i] })
	for k := range panels {
		members := known[k*n/panels : (k+1)*n/panels]
		part := float64(len(members)) / float64(n)
		expected := float64(liars) * part
		most := min(int(math.Ceil(expected+spare*math.Sqrt(expected*(1-part)))), (len(members)-1)/2)
		excess := h.panel.excess(members, min(most, int(math.Ceil(expected))), most)
		for i, r := range members {
			lag := fleet.lag(r)
			over := max(1, excess[i]/math.Pow(forgiven, 1-lag))
			r.Distrust = 1 - (1-r.Distrust)/math.Pow(over, 1+sharpen*lag*math.Pow(5/float64(len(members)), 2))
		}
	}
}
