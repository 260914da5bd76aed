package aggregate

import (
	"math"

	"github.com/tphakala/simd/f64"

	"github.com/robustgd/robustgd/robustgd/internal/rank"
)

const (
	// A row may be longer than the level of ARC (Allouah et al. 2024) by a slack, since ARC itself clips honest rows in every
	// round, and so holds back whoever has the most to teach. The slack grows with the logarithm of the rows above that level.
	slackGrowth = 0.8
	mostSlack   = 2.5
	// A client's stature gives it a slack of its own.
	statureSlack = 1.5
	mostStature  = 3.0
	// fadeBeyond is how many times its limit a row may be long before it also loses weight.
	fadeBeyond = 2.0

	// strayReach is how many spreads from the core the rows outside it may lie, and still keep their whole weight.
	strayReach = 3.0
	// droppedReach is the same for the rows that have lost weight, and may be inside it.
	droppedReach = 2.0
)

// Standing is what is known of a row's client before the round.
type Standing struct {
	Weight   float64 // relative to the other rows', and above 0
	Distrust float64 // the part of that, from 0 to 1, which its past has cost it
	Stature  float64 // how many times longer than others its rows have rightly been; 0 if that is unknown
	Benefit  float64 // of the doubt, from 0 to 1, for a client on probation: its rows may be as long as the ball allows
	Suspect  bool    // it loses all its weight, ahead of those that are only distrusted
	Excluded bool    // it loses all its weight, even if more than Tolerate rows do
}

func (s Standing) stature() float64 { return min(max(s.Stature, mostStature*s.Benefit), mostStature) }

// Auto is the default rule: a weighted mean of clipped rows, kept within a ball around the core of the fleet.
// The standings decide its accuracy, and the ball bounds its error whatever they are.
//
// It works on the rows' mutual distances, so it reads the rows only twice: in Measure and in Blend.
// It is not safe for concurrent use.
type Auto struct {
	pairs    *pairs
	core     *core
	walker   *walker
	tolerate int

	norms, coefficients, distrust, scratch []float64 // by row
}

// Auto returns the rule itself, for a caller that remembers its clients. It is nil unless that is auto, with liars to tolerate.
func (a *Aggregator) Auto() *Auto {
	if rule, ok := a.rule.(*forgetfulAuto); ok {
		return rule.Auto
	}
	return nil
}

func newAuto(b *builder) *Auto {
	pairs, byRow := newPairs(b, b.inputs).withLengths(b), func() []float64 { return reserve[float64](b, b.inputs) }
	return &Auto{
		pairs: pairs, core: newCore(b, pairs), walker: newWalker(b), tolerate: b.Tolerate,
		norms: byRow(), coefficients: byRow(), distrust: byRow(), scratch: byRow(),
	}
}

// Measure begins a round on rows, and returns their Euclidean lengths. If one of those is not finite, the round cannot go on.
func (a *Auto) Measure(rows [][]float32) (norms []float64) {
	n := len(rows)
	a.norms, a.coefficients, a.distrust, a.scratch = a.norms[:n], a.coefficients[:n], a.distrust[:n], a.scratch[:n]
	_ = a.pairs.measure(rows) // the lengths show the same
	f64.Sqrt(a.norms, a.pairs.squares[0][:n])
	return a.norms
}

// Choose returns each row's coefficient in the result. They are not negative, and add up to at most 1.
// With 2·Tolerate rows or fewer, it tolerates as many liars as are a minority.
func (a *Auto) Choose(standings []Standing) (coefficients []float64) {
	a.core.find(standings, a.liarsAmong(len(standings)))
	included := a.scratch[:0]
	for i, s := range standings {
		if !s.Excluded {
			included = append(included, a.norms[i])
		}
	}
	n := len(included)
	if n == 0 {
		copy(a.coefficients, a.core.shares)
		return a.coefficients
	}
	longest := clippedRows(n, a.liarsAmong(n))
	level := rank.Select(included, n-1-longest)
	a.weigh(standings, a.liarsAmong(n))
	dropped := a.clip(standings, level, min(mostSlack, 1+slackGrowth*math.Log1p(float64(longest))))
	a.confine(a.radius(standings, dropped))
	return a.coefficients
}

func (a *Auto) liarsAmong(n int) int { return min(a.tolerate, (n-1)/2) }

// weigh sets the coefficients to the weights that the standings leave. Beside the excluded, only as many rows lose
// weight as can be liars.
func (a *Auto) weigh(standings []Standing, liars int) {
	for i, s := range standings {
		a.distrust[i] = 0
		if !s.Excluded && a.core.mayLie(i) {
			a.distrust[i] = s.Distrust + 2*float64(count(s.Suspect))
		}
	}
	spared := smallest(a.distrust, a.scratch, len(standings)-liars)
	for i, s := range standings {
		a.coefficients[i] = a.core.weights[i] * float64(count(!s.Excluded))
		if !spared.admits(a.distrust[i]) {
			a.coefficients[i] *= max(0, 1-a.distrust[i])
		}
	}
}

// clip makes the weights add up to 1, and then shortens the rows that are longer than level times their slack.
// One that is far longer first loses weight, so that an absurd row leaves no trace. It returns the part of all the weight that is gone.
func (a *Auto) clip(standings []Standing, level, slack float64) (dropped float64) {
	clips := a.scratch
	for i, norm := range a.norms {
		limit := level * max(slack, statureSlack*standings[i].stature(), strayReach*mostStature*standings[i].Benefit)
		clips[i] = 1
		if norm > limit && a.core.mayLie(i) {
			clips[i] = limit / norm
			fade := min(1, fadeBeyond*clips[i])
			a.coefficients[i] *= fade * fade
		}
	}
	kept := f64.Sum(a.coefficients)
	f64.Scale(a.coefficients, a.coefficients, 1/kept)
	f64.Mul(a.coefficients, a.coefficients, clips)
	return 1 - kept/a.core.total
}

// radius is that of the ball. Honest rows outside the core stray in different directions, so their offsets add up as squares.
func (a *Auto) radius(standings []Standing, dropped float64) float64 {
	c := a.core
	if c.budget == 0 {
		return 0 // the core is the whole fleet
	}
	reach := math.Sqrt(c.leftOut * c.heaviest)
	for i, s := range standings {
		if weight := c.trimmable[i] / c.total; c.shares[i] < weight {
			reach = max(reach, weight*s.stature())
		}
	}
	// A trusted row draws the core's mean to itself, which makes its spread understate the others'.
	spread := c.spread / math.Sqrt(f64.Sum(c.trimmable)/c.total)
	return (strayReach*reach + droppedReach*min(dropped, c.leftOut)) * spread
}

// confine moves the result towards the core's mean until it is within the ball.
func (a *Auto) confine(radius float64) {
	c := a.core
	if offset := a.Apart(a.coefficients, c.shares); offset > radius {
		f64.Scale(a.coefficients, a.coefficients, radius/offset)
		f64.AddScaled(a.coefficients, 1-radius/offset, c.shares)
	}
}

// Blend sets dst to the sum of the rows times the chosen coefficients, and returns its Euclidean length.
func (a *Auto) Blend(dst []float64) (length float64) {
	_ = a.walker.blend(dst, a.pairs.rows, a.coefficients) // Measure has found the rows finite
	return a.walker.stride
}

// Apart returns the distance between two sums of the rows, given by their coefficients. It errs only upwards.
func (a *Auto) Apart(from, to []float64) float64 {
	f64.Sub(a.scratch, from, to)
	return a.pairs.length(a.scratch)
}

// Distances sets dst to each row's distance from the sum of the rows with the given coefficients, which are not negative
// and add up to at most 1. They err only upwards.
func (a *Auto) Distances(dst, coefficients []float64) { a.pairs.distances(dst, coefficients) }

// forgetfulAuto is [Auto] for a caller that has no memory of the clients.
type forgetfulAuto struct {
	*Auto
	standings []Standing
	weights   []float64 // nil if they are equal
}

func newForgetfulAuto(b *builder) *forgetfulAuto {
	return &forgetfulAuto{Auto: newAuto(b), standings: reserve[Standing](b, b.inputs)}
}

func (f *forgetfulAuto) weigh(weights []float64) { f.weights = weights }

func (f *forgetfulAuto) combine(dst []float64, rows [][]float32, _ []float32) error {
	if !(f64.Sum(f.Measure(rows)) <= math.MaxFloat64) {
		return errNotFinite
	}
	for i := range rows {
		f.standings[i].Weight = 1
		if f.weights != nil {
			f.standings[i].Weight = f.weights[i]
		}
	}
	f.Choose(f.standings[:len(rows)])
	f.Blend(dst)
	return nil
}
