// Package guard notices that training diverges, and keeps the last good model to go back to.
//
// It follows two signals: the loss that clients report, and the squared length of their gradients. When one has risen
// sharply and the gradients point back to the good model, a [Trial] tells divergence from a change in the data.
// A trial also follows when a network's units seem to have died, or its clients overflow. The first steps of a run
// without losses have stricter tests: see [Opening]. Every verdict rests on a [Level], which the tolerated number of liars
// cannot make rise, or on more clients than that.
package guard

import (
	"cmp"
	"math"
	"slices"

	"gonum.org/v1/gonum/stat"

	"github.com/robustgd/robustgd/internal/round"
	"github.com/robustgd/robustgd/internal/simd"
)

const (
	// A signal is too high at "rise" times its usual level. That level may climb by the factor "creep" in each round.
	// For the gradients it climbs only while their [Trend] is steady, or it would keep up with a slow divergence.
	lossRise, lossCreep         = 3, 1.05
	gradientRise, gradientCreep = 16, 1.01
	worseCreep                  = 1.001 // for a loss above the first one

	// A liar can push a robust rule along a flat direction, which raises the loss and not the honest gradients.
	// So where there may be liars, a rise of the loss counts only with this rise of the gradients, or if it is gross.
	gradientWitness = 2.5
	grossLossRise   = 10
	runawayRise     = 1e6 // of the gradients, whichever way they point

	leastShare = 0.01 // a usual level counts as at least this share of the first one
	usualRise  = 1.15 // a smaller rise is no [Guard.Excess]

	mildRounds     = 4  // for which a loss that is merely high may come down by itself
	staleRounds    = 20 // between good models, where most gradients are of earlier rounds
	settleRounds   = 50 // the window of a [Trend]; after each, a higher level that is steady becomes the usual one
	minCut, maxCut = 4, 100
)

const goodKey = "good"

// Verdict says what to do with a round.
type Verdict int

// The verdicts. Only Step and Report let the round's gradients be used.
const (
	Step   Verdict = iota
	Report         // training seems to diverge, and the caller allows no trial
	Ask            // open another round, on the model of [Guard.Show] if [Guard.Shows] says so
	GoBack         // training has diverged: go on from [Guard.Good]
)

// Settings describe the model that a guard watches.
type Settings struct {
	Size, Clients, Tolerate int
	// Patient is for a run in which a sound model can look worse for a while. The guard then acts only on
	// one that is worse than at the start.
	Patient bool
	// Normalised is for an optimizer that divides the gradient by its root mean square. Only then is there a [Guard.Excess].
	Normalised bool
	// Blockwise is for compression that keeps a zero only if its whole block is zero.
	Blockwise bool
}

// Round is a closed round, before its step.
type Round struct {
	Number, Steps uint64
	Gradients     []round.Gradient
	Norms         []float64 // of Gradients, as the rule will see them
	Params        []float32 // that the round was taken at
	Query         []float64 // the optimizer's point, which is Params unless the guard showed another model
	Last          bool      // its step would finish training
	NoTrial       bool      // rounds may not be spent on one
}

// Reading is the level of each signal in a round.
type Reading struct {
	Loss     Level `cbor:"loss"`
	Gradient Level `cbor:"gradient"`
	Sparsity Level `cbor:"sparsity"`
}

// Point describes the good model.
type Point struct {
	Reading
	Round uint64 `cbor:"round"`
	Steps uint64 `cbor:"steps"`
}

// State is what a guard remembers beside the good model's values.
type State struct {
	Loss     Signal  `cbor:"loss"`
	Gradient Signal  `cbor:"gradient"`
	Good     Point   `cbor:"good"`
	HasGood  bool    `cbor:"has_good"`
	High     int     `cbor:"high"`   // rounds running with a signal too high
	Uphill   bool    `cbor:"uphill"` // in the last of them, the gradients pointed back
	Trend    Trend   `cbor:"trend"`  // of the gradients
	Trial    *Trial  `cbor:"trial,omitempty"`
	Opening  Opening `cbor:"opening"`

	FirstSparsity float64 `cbor:"first_sparsity"` // or the highest that the data has since been found to have
}

// Guard watches one model. It is not safe for concurrent use.
type Guard struct {
	Settings
	state  State
	floor  float64   // leastShare, or 1 if the guard is patient
	good   []float32 // as it was published, which halves what each save adds
	stored []float64 // the same memory, in the type that a state's vectors have
	values []float64 // one for each client
	excess float64
}

// Memory returns the bytes that a guard holds.
func Memory(size, clients int) int64 { return 8 * (int64(storedLength(size)) + int64(clients)) }

func storedLength(size int) int { return (size + 1) / 2 }

// Restore returns a guard that goes on from a state, and takes ownership of its vector. The zero state begins a run.
func Restore(s Settings, state State, vectors map[string][]float64) *Guard {
	g := &Guard{Settings: s, state: state, floor: leastShare, stored: vectors[goodKey], values: make([]float64, 0, s.Clients)}
	if len(g.stored) != storedLength(s.Size) {
		g.state, g.stored = State{}, make([]float64, storedLength(s.Size))
	} else if state.Trial != nil {
		g.state.Trial = new(*state.Trial)
	}
	if s.Patient {
		g.floor = 1
	}
	g.good = simd.Values[float32](simd.Bytes(g.stored))[:s.Size]
	return g
}

// State adds the good model to vectors, without copying it, and returns the rest. Both are valid until the next round.
func (g *Guard) State(vectors map[string][]float64) State {
	if g.state.HasGood {
		vectors[goodKey] = g.stored
	}
	return g.state
}

// Reset forgets everything, for a model that has been replaced.
func (g *Guard) Reset() { g.state = State{} }

// EndTrial drops a trial or a probe without a verdict.
func (g *Guard) EndTrial() { g.state.Trial, g.state.Opening.Probe, g.state.High = nil, 0, 0 }

// Calm reports whether the last round gave no cause for doubt.
func (g *Guard) Calm() bool { return g.state.High == 0 }

// Good returns the last model that the fleet found good.
func (g *Guard) Good() (Point, []float32) { return g.state.Good, g.good }

// Shows reports whether the fleet is to see another model than the optimizer's point.
func (g *Guard) Shows() bool {
	s := &g.state
	return s.Opening.Probe > 0 || s.Trial != nil && s.Trial.showsGood()
}

// Show sets params to that model.
func (g *Guard) Show(params []float32, query []float64) {
	copy(params, g.good)
	if way := g.state.Opening.way(); way > 0 {
		for i, from := range g.good {
			params[i] = float32(float64(from) + way*(query[i]-float64(from)))
		}
	}
}

// Judge reads a round. With GoBack it also returns the factor by which to divide the step.
func (g *Guard) Judge(r Round) (v Verdict, cut float64) {
	s, now := &g.state, g.read(r)
	g.excess = 1
	switch {
	case s.Trial != nil:
		return g.try(r, now)
	case s.Opening.Probe > 0:
		return g.probe(r)
	}
	g.measureExcess(r, now)
	switch v = g.judgeOpening(r, now); {
	case v != Step:
	case s.HasGood && g.tooHigh(now):
		v = g.doubt(r, now)
	case !r.NoTrial && g.sparsityRise(now) > deadRise:
		s.High++
		v = g.beginTrial(now, g.runsAway(now))
	default:
		g.follow(r, now)
	}
	s.Trend.add(now.Gradient)
	s.Loss.Last, s.Gradient.Last = now.Loss, now.Gradient
	return v, 0
}

// Excess returns how many times worse than usual, beyond noise, the fleet found the last round's model, if its gradients
// also point back to the good one. Otherwise it is 1. It rises long before a model is called diverging.
func (g *Guard) Excess() float64 { return g.excess }

func (g *Guard) measureExcess(r Round, now Reading) {
	if s := &g.state; g.Normalised && s.HasGood {
		excess := max(s.Loss.clearRise(now.Loss), math.Sqrt(s.Gradient.clearRise(now.Gradient))) / usualRise
		if excess > 1 && g.slope(r) > 0 {
			g.excess = excess
		}
	}
}

// read leaves out losses that are not above 0, whose ratios would mean nothing.
func (g *Guard) read(r Round) (now Reading) {
	g.values = g.values[:0]
	for _, gradient := range r.Gradients {
		if gradient.Loss > 0 && gradient.Loss <= math.MaxFloat32 {
			g.values = append(g.values, float64(gradient.Loss))
		}
	}
	now.Loss = levelOf(g.values, g.Tolerate)
	g.values = g.values[:0]
	for _, norm := range r.Norms {
		g.values = append(g.values, norm*norm)
	}
	now.Gradient = levelOf(g.values, g.Tolerate)
	now.Sparsity = g.readSparsity(r)
	return now
}

// hasLoss is false for a loss that never changes, which is a placeholder.
func (g *Guard) hasLoss(now Reading) bool {
	return now.Loss.known() && (g.state.Loss.Jitter > 0 || now.Loss != g.state.Good.Loss)
}

// follow handles a calm round.
func (g *Guard) follow(r Round, now Reading) {
	s, creep := &g.state, lossCreep
	if s.Loss.Best >= s.Loss.First {
		creep = worseCreep
	}
	s.High = 0
	s.Loss.follow(now.Loss, creep)
	creep = 1
	if s.Trend.Steady {
		creep = gradientCreep
	}
	s.Gradient.follow(now.Gradient, creep)
	s.FirstSparsity = cmp.Or(s.FirstSparsity, now.Sparsity.High)
	good := s.Gradient.within(now.Gradient, 2)
	if g.hasLoss(now) {
		good = s.Loss.within(now.Loss, 1.2) && g.sparsityRise(now) <= ailingRise
	}
	if good && (!s.HasGood || s.Opening.Over && (mostlyFresh(r) || r.Number-s.Good.Round >= staleRounds)) {
		g.keep(r, now)
	}
}

// mostlyFresh reports whether a round's signals are about its own parameters.
func mostlyFresh(r Round) bool {
	fresh := 0
	for _, gradient := range r.Gradients {
		if gradient.Round == r.Number {
			fresh++
		}
	}
	return 2*fresh > len(r.Gradients)
}

func (g *Guard) keep(r Round, now Reading) {
	g.state.Good, g.state.HasGood = Point{Reading: now, Round: r.Number, Steps: r.Steps}, true
	copy(g.good, r.Params)
}

func (g *Guard) tooHigh(now Reading) bool {
	return g.lossTooHigh(now) || g.state.Gradient.exceeds(now.Gradient, g.floor, gradientRise)
}

func (g *Guard) lossTooHigh(now Reading) bool {
	s := &g.state
	witnessed := g.Tolerate == 0 || s.Gradient.rise(now.Gradient, g.floor) > gradientWitness || g.lossIsGross(now)
	return witnessed && s.Loss.exceeds(now.Loss, g.floor, lossRise)
}

func (g *Guard) lossIsGross(now Reading) bool {
	return now.Loss.Low > grossLossRise*max(g.state.Loss.First, g.state.Loss.Best)
}

// slopes returns the clients' slopes, in rising order, along the way from the good model to the optimizer's point.
func (g *Guard) slopes(r Round) []float64 {
	g.values = g.values[:0]
	for _, gradient := range r.Gradients {
		var slope float64
		for i, v := range gradient.Values {
			slope += float64(v) * (r.Query[i] - float64(g.good[i]))
		}
		g.values = append(g.values, slope)
	}
	slices.Sort(g.values)
	return g.values
}

// slope returns their mean, or their median if there may be liars.
// At the optimizer's point, a convex loss is higher than at the good model only if the slope is positive.
func (g *Guard) slope(r Round) float64 {
	slopes := g.slopes(r)
	if g.Tolerate == 0 {
		return stat.Mean(slopes, nil)
	}
	return slopes[(len(slopes)-1)/2]
}

// doubt handles a round in which a signal is too high.
func (g *Guard) doubt(r Round, now Reading) Verdict {
	s := &g.state
	if s.High == 0 {
		s.Loss.Peak, s.Gradient.Peak = 0, 0
	}
	uphill := g.slope(r) > 0
	suspect, growing := g.suspect(r, now, uphill)
	s.High, s.Uphill = s.High+1, uphill
	s.Loss.Peak, s.Gradient.Peak = max(s.Loss.Peak, now.Loss.Low), max(s.Gradient.Peak, now.Gradient.Low)

	settles := s.High%settleRounds == 0
	switch {
	case (suspect || settles && uphill) && !r.NoTrial:
		return g.beginTrial(now, g.runsAway(now))
	case suspect && growing && s.High > 2:
		return Report
	case settles && s.Trend.Steady:
		s.High = 0
		s.Loss.accept(now.Loss)
		s.Gradient.accept(now.Gradient)
		g.keep(r, now)
	}
	return Step
}

// suspect reports whether a high round looks like divergence, and whether its signal is still growing.
func (g *Guard) suspect(r Round, now Reading, uphill bool) (suspect, growing bool) {
	s, byLoss := &g.state, g.lossTooHigh(now)
	signal, level := &s.Gradient, now.Gradient
	if byLoss {
		signal, level = &s.Loss, now.Loss
	}
	growing = signal.grows(level)
	gross := byLoss && g.lossIsGross(now)
	switch {
	case s.High == 0: // another round could come too late: training may end, and a wrecked network may fall quiet
		return uphill && (r.Last || gross), growing
	case signal.recovers(level):
		return false, growing
	case s.High < mildRounds && !r.Last && !gross && !s.Gradient.exceeds(now.Gradient, g.floor, gradientRise):
		return false, growing
	}
	return uphill && (s.Uphill || byLoss) || growing && (byLoss || g.runsAway(now)), growing
}

func (g *Guard) runsAway(now Reading) bool {
	return g.state.Gradient.rise(now.Gradient, g.floor) > runawayRise
}

// rewind makes the good model the present one.
func (g *Guard) rewind() {
	s := &g.state
	g.EndTrial()
	s.Loss.Last, s.Gradient.Last, s.Trend = s.Good.Loss, s.Good.Gradient, Trend{}
}
