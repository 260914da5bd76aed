package evidence

import (
	"cmp"
	"math"
	"slices"

	"github.com/tphakala/simd/f32"

	"github.com/robustgd/robustgd/internal/simd"
)

const (
	peerSlots = 64 // the tests of this file compare every pair, and sit out a larger round

	noiseAfter = 25 // comparisons

	leanRatio = 4 // times the honest lean
	leanFleet = 4 // honest clients
)

// peer is the cosine of two clients' jitter: its running mean, and this round's.
type peer struct{ usual, now float32 }

// testNoise runs the tests on the clients' jitter. Honest noise is independent, so honest jitter is related
// only through the parameters, and then positively.
func (e *Examiner) testNoise() {
	rows := e.order[:0]
	for _, r := range e.rows {
		if r.abrupt {
			rows = append(rows, r)
		}
	}
	if len(rows) <= 2*e.settings.Tolerate || len(rows) > peerSlots {
		return
	}
	for i, r := range rows {
		for j, other := range rows[:i] {
			cosine := f32.DotProduct(r.heading, other.heading)
			e.cosines[i][j], e.cosines[j][i] = cosine, cosine
		}
	}
	for i := range rows {
		e.compare(rows, i)
	}
	e.testEcho(rows)
	e.testStatic(rows)
	e.testLean(rows)
}

// compare relates the jitter of rows[i] to that of the others.
func (e *Examiner) compare(rows []*row, i int) {
	r, f := rows[i], e.settings.Tolerate
	for uint64(len(r.Peers)) < min(e.state.Opened, peerSlots) {
		r.Peers = append(r.Peers, 0)
	}
	r.Compared++
	peers := e.peers[:0]
	var squares float32
	for j, other := range rows {
		if j != i {
			usual, now := &r.Peers[other.Slot%uint64(len(r.Peers))], e.cosines[i][j]
			peers = append(peers, peer{*usual, now})
			squares += (now - *usual) * (now - *usual)
			*usual += (now - *usual) / float32(min(r.Compared, longSpan))
		}
	}
	// An honest client is mirrored by the liars, and a liar resembles the other liars. Leave out as many
	// peers as can be either, chosen by their past so that the sum stays unbiased.
	slices.SortFunc(peers, func(a, b peer) int { return cmp.Compare(a.usual, b.usual) })
	for _, p := range peers[f : len(peers)-f+1] {
		r.echo += float64(p.now) / math.Sqrt(float64(len(rows)-2*f))
	}
	r.expectedEcho = -r.Echo
	blend(&r.Echo, r.echo, r.Compared, longSpan)
	blend(&r.EchoSquare, r.echo*r.echo, r.Compared, longSpan)

	width := float64(e.sketcher.width)
	blend(&r.Likeness, width*float64(squares)/float64(len(peers)), r.Compared, meanSpan)
	if length := simd.Norm(r.Mean); length > 0 {
		blend(&r.SelfLikeness, width*math.Pow(simd.Dot(r.heading, r.Mean)/length, 2), r.Compared, meanSpan)
	}
}

// testEcho finds clients that send a negative multiple of the others' mean, which carries the others' noise with it.
func (e *Examiner) testEcho(rows []*row) {
	least := e.honestMin(func(r *row) float64 { return r.Echo })
	for _, r := range rows {
		deviation := 1.05 * math.Sqrt(r.EchoSquare-0.8*r.Echo*r.Echo)
		if deviation > 0 && e.bet(r, &r.Mirror, (r.echo-0.8*min(0, least))/deviation, r.expectedEcho/deviation) && r.Echo < least {
			r.flag(Echo, true)
		}
	}
}

// testStatic finds made-up noise. Real gradients keep to a few directions, so their cosines stray further from 0
// than those of white noise, whose likeness to anything is 1. In a small model all noise looks white.
func (e *Examiner) testStatic(rows []*row) {
	if e.settings.Size < smallModel || e.honestMin(func(r *row) float64 { return r.Likeness }) < 3 {
		return
	}
	for _, r := range rows {
		if r.Compared >= noiseAfter && r.Likeness < 1.5 && r.SelfLikeness < 1.6 {
			r.flag(Static, true)
		}
	}
}

// testLean finds clients that send the others' mean, shifted by a few deviations in every value.
// An honest offset leans too, but its noise is its own, and tends to lie along its mean.
func (e *Examiner) testLean(rows []*row) {
	root := math.Sqrt(float64(e.sketcher.sampled))
	for _, r := range rows {
		// The cosine of its offset from the centre with (1, 1, ...), unless a sum has overflowed.
		if lean := (r.sum - e.centreSum) * sketchScale / simd.Distance(r.sketch, e.centre) / root; math.Abs(lean) < 2 {
			blend(&r.Lean, lean, r.Compared, meanSpan)
		}
	}
	limit := max(0.1, 2.5/root, leanRatio*e.honestMax(func(r *row) float64 { return math.Abs(r.Lean) }))
	plain := max(2, e.honestMin(func(r *row) float64 { return r.SelfLikeness }))
	follows := 0.02 + e.honestMax(func(r *row) float64 { return r.Echo })
	for _, r := range rows {
		if r.Compared >= noiseAfter && e.honest() >= leanFleet && math.Abs(r.Lean) > limit && r.Echo > follows && r.SelfLikeness < plain {
			r.flag(Lean, true)
		}
	}
}
