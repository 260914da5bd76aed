package evidence

import (
	"cmp"
	"math"
	"slices"

	"github.com/tphakala/simd/f32"
)

// peerSlots is the largest round that testEcho examines, since it compares every pair of clients.
const peerSlots = 64

// peer is the cosine of two clients' jitter: its running mean, and this round's.
type peer struct{ usual, now float32 }

// testEcho finds clients that send a negative multiple of the others' mean, which carries the others' noise with it.
// Honest noise is independent, so honest jitter is related only through the parameters, and then positively.
func (e *Examiner) testEcho() {
	rows := e.order[:0]
	for _, r := range e.rows {
		if r.noisy {
			rows = append(rows, r)
		}
	}
	if len(rows) <= 2*e.settings.Tolerate || len(rows) > peerSlots {
		return
	}
	for i, r := range rows {
		for j, other := range rows[:i] {
			c := f32.DotProduct(r.heading, other.heading)
			e.cosines[i][j], e.cosines[j][i] = c, c
		}
	}
	for i := range rows {
		e.measureEcho(rows, i)
	}
	least := e.honestMin(func(r *row) float64 { return r.Echo })
	for _, r := range rows {
		deviation := 1.05 * math.Sqrt(r.EchoSquare-0.8*r.Echo*r.Echo)
		if r.Compared > shortSpan && deviation > 0 && e.addOdds(r, &r.EchoOdds, (r.echo-0.8*min(0, least))/deviation, r.expectedEcho/deviation) && r.Echo < least {
			r.flag(Echo, true)
		}
	}
}

// measureEcho sums the cosines between the jitter of rows[i] and that of the others.
func (e *Examiner) measureEcho(rows []*row, i int) {
	r, f := rows[i], e.settings.Tolerate
	for uint64(len(r.Peers)) < min(e.state.Opened, peerSlots) {
		r.Peers = append(r.Peers, 0)
	}
	r.Compared++
	peers := e.peers[:0]
	for j, other := range rows {
		if j != i {
			usual, now := &r.Peers[other.Slot%uint64(len(r.Peers))], e.cosines[i][j]
			peers = append(peers, peer{*usual, now})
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
}
