package robustgd

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/robustgd/robustgd/internal/bound"
	"github.com/robustgd/robustgd/internal/optim"
	"github.com/robustgd/robustgd/internal/simd"
	"github.com/robustgd/robustgd/robustgd/internal/evidence"
	"github.com/robustgd/robustgd/robustgd/internal/ledger"
)

const (
	// maxAge is the oldest gradient, in rounds, that the bounds allow for. It keeps the state small.
	maxAge = 64

	// Twice the relative and absolute error of rounding to float32, which also covers the float64 arithmetic here.
	float32Relative, float32Absolute = 0x1p-23, 0x1p-149
	// And of rounding to the coarser of float16 and bfloat16.
	coarseRelative, coarseAbsolute = 0x1p-7, 0x1p-24
)

// taken is a round whose step was applied.
type taken struct {
	round     uint64
	method    optim.Linear
	step      uint64 // the optimizer's count, this step included
	motion    optim.Motion
	speed     float64 // the model's, before this step
	params    []float32
	applied   []float64
	reading   reading
	gradients []Gradient
	norms     []float64
	reference Gradient // without Values if the round had none
	budget    float64
}

// view is what one bound makes of a step's gradient.
type view struct {
	length   float64 // of a vector near the true gradient at the query point
	distance float64 // how near, apart from corruption and noise
	rounding float64 // the part of distance that rounding explains
	offset   float64 // from that vector to the applied gradient
}

// record advances both bounds by a step.
func (v *prover) record(t taken) {
	v.declared.Settle(t.method)
	v.observed.Settle(t.method)
	if v.noDeclared == "" {
		v.recordDeclared(t)
	}
	if v.noObserved == "" {
		v.recordObserved(t)
	}
	v.noteMove(t.motion.Moved + t.reading.gap)
}

// noteMove ends a round whose parameters are at most so far from the next query point.
func (v *prover) noteMove(length float64) {
	keep := int(min(v.plan.Round.MaxStaleness, maxAge))
	if keep == 0 {
		v.state.Moves = nil // those of an earlier setting are no longer the last rounds'
		return
	}
	v.state.Moves = slices.Insert(v.state.Moves[:min(len(v.state.Moves), keep-1)], 0, length)
}

func (v *prover) recordDeclared(t taken) {
	track := &v.state.Declared
	rounding, staleness := v.honestError(t, t.gradients, floats.Max(t.norms))
	compression := v.compressionError(t, t.reading.compression)
	clipped := v.plan.MaxGradient > 0 && floats.Max(t.norms) > v.plan.MaxGradient
	if v.declared.Sigma > 0 && (clipped || staleness > 0 || compression > 0 || t.motion.Displaced > 0) {
		track.void(reasonNoisyChange)
	}
	v.advance(track, v.declared, t, view{length: t.reading.applied, distance: t.reading.fromMean + rounding + staleness + compression, rounding: rounding})
}

func (v *prover) recordObserved(t taken) {
	track, rules := &v.state.Observed, &v.plan.Round
	switch trusted := t.reference.Values; {
	case trusted != nil:
		length := simd.Norm(trusted)
		rounding, staleness := v.honestError(t, []Gradient{t.reference}, length)
		v.advance(track, v.observed, t, view{length, rounding + staleness + v.compressionError(t, t.reference.CodecError), rounding, math.Sqrt(simd.SquaredDistanceTo(trusted, t.applied))})
	case rules.Reference != "":
		track.stop(reasonNoReference)
	case len(t.gradients) < rules.Clients:
		track.stop(reasonPartial)
	case v.state.Fleet != 0 && v.state.Fleet != t.fleet():
		track.void(reasonFleet)
	default:
		v.state.Fleet = t.fleet()
		rounding, staleness := v.honestError(t, t.gradients, floats.Max(t.norms))
		distance := t.reading.exposure + rounding + staleness + v.compressionError(t, t.reading.compression)
		v.advance(track, v.observed, t, view{length: t.reading.applied, distance: distance, rounding: rounding})
	}
}

// compressionError adds to what gradients lost going up the effect of what the parameters lost going down.
func (v *prover) compressionError(t taken, up float64) float64 {
	return up + v.plan.Optimizer.L*t.reading.gap
}

// fleet identifies a round's clients and their weights, and is never 0.
func (t taken) fleet() uint64 {
	return evidence.Fleet(t.gradients) ^ ledger.Fingerprint(t.reading.weights)<<1
}

// honestError bounds how far the mean of honest gradients, none longer than longest, is from the true
// gradient at the query point: through rounding, of the parameters and of themselves, and through their age.
func (v *prover) honestError(t taken, gradients []Gradient, longest float64) (rounding, staleness float64) {
	l, rootSize := v.plan.Optimizer.L, math.Sqrt(float64(len(t.params)))
	relative, absolute := float32Relative, float32Absolute
	paramsError := relative*simd.Norm(t.params) + absolute*rootSize
	if slices.ContainsFunc(gradients, func(g Gradient) bool { return g.Coarse }) {
		relative, absolute = coarseRelative, coarseAbsolute
	}
	rounding = l*paramsError + relative*longest + absolute*rootSize

	var ages uint64 // a bit for each age from 1
	for _, g := range gradients {
		age := t.round - g.Round
		if age > uint64(len(v.state.Moves)) {
			return rounding, math.Inf(1)
		}
		if age > 0 {
			ages |= 1 << (age - 1)
		}
	}
	// L is the smoothness of the mean loss, and one client's can be far larger. But no group of convex
	// losses has more curvature than all together, so the clients of each age cost at most L times their lag.
	var path float64
	for i, move := range v.state.Moves {
		if path += move; ages>>i&1 == 1 {
			staleness += l * (path*(1+float32Relative) + paramsError)
		}
	}
	return rounding, staleness
}

// advance takes a track through a step, and starts it if need be.
func (v *prover) advance(track *Track, course bound.Course, t taken, seen view) {
	if math.IsInf(seen.distance, 0) {
		track.stop(reasonTooOld)
		return
	}
	corruption := course.ToEuclidean * t.budget
	if track.Running && course.Sigma == 0 {
		// No gradient is longer than √(2L·gap). The margins leave room for the clients' own arithmetic.
		steepest := math.Sqrt(2*course.L*track.Certificate.Gap(course.Problem, t.budget)) + course.L*t.motion.Gamma*t.speed
		if seen.length-seen.distance-corruption > 2*steepest+1000*seen.rounding {
			track.void(reasonDisproved)
		}
	}
	if track.Void {
		return
	}
	// Every gradient bounds the gap by itself. With no budget and no noise, the lower of the two bounds can go on.
	fresh := course.Start(t.step, course.StartGap(seen.length, seen.distance+corruption, v.halfTail()), t.speed)
	if !track.Running || course.ToEuclidean == 0 && fresh.Gap(course.Problem, 0) < track.Certificate.Gap(course.Problem, 0) {
		*track = Track{Certificate: fresh, Running: true}
	}
	// A projection counts as the gradient error that would have had the same effect.
	course.Advance(&track.Certificate, t.step, seen.distance+seen.offset+t.motion.Displaced/t.motion.Eta, t.budget)
}

// stop ends a track until the next step that it can account for.
func (t *Track) stop(reason string) {
	if !t.Void {
		*t = Track{Reason: reason}
	}
}

// void ends a track until an operator resets the budget.
func (t *Track) void(reason string) {
	t.stop(reason)
	t.Void = true
}
