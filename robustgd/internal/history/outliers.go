package history

import (
	"math"
	"math/rand/v2"
)

const (
	// spareLiars is how many standard deviations more liars than it can expect a panel allows for.
	spareLiars = 1.5

	// A group whose width is from closeFrom to closeTo of an honest one's speaks with one voice, and loses up to closeCost of its trust.
	closeFrom = 0.35
	closeTo   = 0.1
	closeCost = 0.9
)

// judgeOutliers lowers the trust in groups whose direction the others cannot reproduce, or that are far closer than other groups.
// A large fleet is dealt into secret panels, anew each time, so that the cost grows only in proportion to it.
func (h *History) judgeOutliers(clients []*Record, liars int, fleet progress) {
	if liars == 0 {
		return
	}
	n := len(clients)
	panels := (n + maxPanel - 1) / maxPanel
	h.source.Seed(h.settings.Seed, h.state.Rounds)
	rand.New(&h.source).Shuffle(n, func(i, j int) { clients[i], clients[j] = clients[j], clients[i] })
	for k := range panels {
		members := clients[k*n/panels : (k+1)*n/panels]
		part := float64(len(members)) / float64(n)
		expected := float64(liars) * part
		most := min(int(math.Ceil(expected+spareLiars*math.Sqrt(expected*(1-part)))), (len(members)-1)/2)
		excess, widths := h.panel.score(members, most, min(most, int(math.Ceil(expected))))
		for i, r := range members {
			// A client that pulls the others' way does little harm, however it differs.
			strangeness := max(1, math.Pow(excess[i], ramp(r.Agreement, aligned, aligned/2))/fleet.forgiveness(r))
			r.scaleTrust(min(1/strangeness, 1-closeCost*ramp(widths[i], closeFrom, closeTo)))
		}
	}
}
