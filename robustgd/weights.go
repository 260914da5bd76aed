package robustgd

import (
	"cmp"
	"fmt"
	"hash/fnv"
	"maps"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/robustgd/robustgd/internal/names"
	"github.com/robustgd/robustgd/internal/setting"
	"github.com/robustgd/robustgd/robustgd/aggregate"
	"github.com/robustgd/robustgd/robustgd/internal/rank"
)

// maxWeightRatio is that of the largest weight to the smallest.
const maxWeightRatio = 1e9

// weighting says how much each client counts: by the operator's weights, or else by its claim, or else equally.
type weighting struct {
	listed  map[string]float64
	least   float64 // of those, for a client that is not listed
	claimed bool

	// In a round of fewer than fullRound gradients, the listed weights below trustedFrom are capped as claims are.
	fullRound   int
	trustedFrom float64
}

func (s Settings) resolveWeights() (weighting, error) {
	if len(s.Weights) == 0 {
		return weighting{claimed: s.ClaimedWeights}, nil
	}
	for _, client := range slices.Sorted(maps.Keys(s.Weights)) {
		if !names.Valid(client) {
			return weighting{}, setting.Errorf("weights", "has the client %.80q, but a name must be "+names.Rule, client)
		}
		if weight := s.Weights[client]; !(weight > 0 && weight <= math.MaxFloat64) {
			return weighting{}, setting.Errorf("weights."+client, "must be a finite number above 0, not %v; to leave a client out, revoke it", weight)
		}
	}
	values := slices.Collect(maps.Values(s.Weights))
	least, most := slices.Min(values), slices.Max(values)
	if most/least > maxWeightRatio {
		return weighting{}, setting.Errorf("weights", "run from %g to %g, but the largest may be at most %g times the smallest", least, most, maxWeightRatio)
	}
	return weighting{listed: maps.Clone(s.Weights), least: least}, nil
}

// guarded returns w for auto, which trusts a client that holds too much of a round's weight. Nobody must come to be
// trusted only because others are absent.
func (w weighting) guarded(clients, liars int) weighting {
	if w.listed == nil {
		return w
	}
	w.fullRound, w.trustedFrom = clients, math.Inf(1)
	if trusted, _ := w.beyondTolerance(clients, liars); len(trusted) > 0 {
		w.trustedFrom = w.listed[trusted[len(trusted)-1]] / w.least
	}
	return w
}

func (w weighting) equal() bool { return w.listed == nil && !w.claimed }

// fingerprint tells these settings from any others. It is 0 for equal weights.
func (w weighting) fingerprint() uint64 {
	if w.equal() {
		return 0
	}
	hash := fnv.New64a()
	fmt.Fprint(hash, w.listed) // in the order of the keys
	return hash.Sum64()
}

// weigh sets dst to each gradient's part of the round's weight. scratch is as long.
// Where claims count it returns their sum as capped, or the number of gradients if none has one; otherwise 0.
func (w weighting) weigh(dst, scratch []float64, gradients []Gradient, tolerate int) (examples uint32) {
	for i, g := range gradients {
		if dst[i] = 1; w.listed != nil {
			dst[i] = cmp.Or(w.listed[g.Client], w.least) / w.least
		}
	}
	liars := min(tolerate, (len(gradients)-1)/2)
	if len(gradients) < w.fullRound {
		capWeights(dst, scratch, liars, w.trustedFrom)
	}
	if w.claimed {
		takeClaims(dst, scratch, gradients, liars)
		examples = uint32(min(math.Round(floats.Sum(dst)), math.MaxUint32))
	}
	floats.Scale(1/floats.Sum(dst), dst)
	return examples
}

// takeClaims sets dst to the capped claims, if there are any. A client that makes none gets their median.
func takeClaims(dst, scratch []float64, gradients []Gradient, liars int) {
	claims := scratch[:0]
	for _, g := range gradients {
		if g.Examples > 0 {
			claims = append(claims, float64(g.Examples))
		}
	}
	if len(claims) == 0 {
		return
	}
	usual := rank.Median(claims)
	for i, g := range gradients {
		dst[i] = cmp.Or(float64(g.Examples), usual)
	}
	capWeights(dst, scratch, liars, math.Inf(1))
}

// capWeights lowers the largest weights below trustedFrom until no liars among those hold more than auto withstands.
func capWeights(weights, scratch []float64, liars int, trustedFrom float64) {
	sorted := scratch[:copy(scratch, weights)]
	slices.Sort(sorted)
	untrusted, _ := slices.BinarySearch(sorted, trustedFrom)
	highest := highestCap(sorted[:untrusted], floats.Sum(sorted[untrusted:]), liars, aggregate.LiarsWeight(len(weights), liars))
	for i, weight := range weights {
		if weight < trustedFrom {
			weights[i] = min(weight, highest)
		}
	}
}

// highestCap returns the highest cap on the sorted weights under which the liars' largest hold no more than limit of
// the total, which includes the trusted weight.
func highestCap(sorted []float64, trusted float64, liars int, limit float64) float64 {
	// With the weights from the i-th on at the cap, the excess is linear in the cap. At the lowest weight there is none.
	n, below, liarsBelow := len(sorted), trusted, 0.0
	for i, weight := range sorted {
		capped := float64(n - i)
		slope, room := min(capped, float64(liars))-limit*capped, limit*below-liarsBelow
		if i > 0 && slope*weight > room {
			return max(sorted[i-1], room/max(slope, math.SmallestNonzeroFloat64))
		}
		if below += weight; i >= n-liars {
			liarsBelow += weight
		}
	}
	return math.Inf(1)
}

// caveat says what the weights change about withstanding liars among clients, or "" if nothing.
func (w weighting) caveat(clients, liars int) string {
	switch {
	case w.claimed && 3*liars >= clients:
		return fmt.Sprintf(" Claimed sizes have no effect: with equal weights, %d of %d clients already hold a third.", liars, clients)
	case w.claimed && liars == 1:
		return " Claimed sizes count, capped so that no client can hold more than a third."
	case w.claimed:
		return fmt.Sprintf(" Claimed sizes count, capped so that no %d together can hold more than a third.", liars)
	case w.listed == nil:
		return ""
	}
	var text string
	percent := 100 * aggregate.LiarsWeight(clients, liars)
	trusted, together := w.beyondTolerance(clients, liars)
	if len(trusted) > 0 {
		text = fmt.Sprintf(" With these weights it does not withstand %s: a client that holds more than %.0f %% of a round's weight is trusted.", names.FirstFew(trusted), percent)
	}
	if len(together) > 0 {
		text += fmt.Sprintf(" With these weights it does not withstand %s together, nor any others that hold more than %.0f %%.", names.FirstFew(together), percent)
	}
	return text
}

// beyondTolerance returns, heaviest first, the listed clients that each hold more of some full round than auto withstands,
// and the fewest of the rest that do so together.
func (w weighting) beyondTolerance(clients, liars int) (trusted, together []string) {
	limit := aggregate.LiarsWeight(clients, liars) * (1 + 1e-9)
	// In the worst full round, a client meets only the lightest of the others.
	order := slices.SortedFunc(maps.Keys(w.listed), func(a, b string) int { return cmp.Or(cmp.Compare(w.listed[b], w.listed[a]), cmp.Compare(a, b)) })
	lightest := make([]float64, clients+1) // the sum of as many of the lightest
	for k := range clients {
		weight := w.least
		if place := max(clients, len(order)) - 1 - k; place < len(order) {
			weight = w.listed[order[place]]
		}
		lightest[k+1] = lightest[k] + weight/w.least
	}
	// part is what the given neighbours in the order hold together.
	part := func(from, to int) float64 {
		var held float64
		for _, client := range order[from:to] {
			held += w.listed[client] / w.least
		}
		others := lightest[clients-(to-from)]
		if from > 0 && len(order) <= clients { // the heavier ones are in every full round
			others = lightest[clients] - held
		}
		return held / (held + others)
	}
	heavy := 0
	for heavy < min(len(order), clients) && part(heavy, heavy+1) > limit {
		heavy++
	}
	for end := heavy + 2; end <= min(len(order), heavy+liars); end++ {
		if part(heavy, end) > limit {
			return order[:heavy], order[heavy:end]
		}
	}
	return order[:heavy], nil
}
