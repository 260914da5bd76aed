package optim

import (
	"math"
	"slices"

	"github.com/tphakala/simd/f64"
	"gonum.org/v1/gonum/floats"
)

const previousKey = "previous"

// Linear is a [Method] whose every step is a [Momentum] update. Error bounds exist only for these.
type Linear interface {
	Method
	// At returns the coefficients of the k-th step, counted from 1.
	At(k uint64) Momentum
}

// linear is a run of a [Linear] method.
type linear struct {
	*run
	method   Linear
	retain   float64   // the share of the model that a step keeps; below 1 under a ridge
	previous []float64 // nil without momentum
	lengths  struct{ model, previous float64 }
}

func startLinear(method Linear, r *run, saved *memory) *linear {
	l := &linear{run: r, method: method, retain: 1}
	l.lengths.model = r.length(r.model)
	m := method.At(r.steps + 1)
	if m.remembers() {
		l.previous = saved.vector(previousKey, r.model)
		l.lengths.previous = r.length(l.previous)
	}
	if m.Gamma != 0 {
		r.query = lookAhead(make([]float64, len(r.model)), r.model, l.previous, m.Gamma)
	}
	return l
}

func (l *linear) save(m *memory) {
	if l.previous != nil {
		m.vectors[previousKey] = l.previous
	}
}

func (l *linear) nextStepSize() float64 { return l.scale * l.method.StepSize(l.steps+1) }

// course is promoted to every stepper that is built on a linear one.
func (l *linear) course() *linear { return l }

// Linear returns the method as the run has settled it so far, or nil if it is not linear.
func (o *Optimizer) Linear() Linear {
	if l, is := o.stepper.(interface{ course() *linear }); is {
		return l.course().method
	}
	return nil
}

// Speed returns the length of the model's last move under linear momentum, and otherwise 0.
func (o *Optimizer) Speed() float64 {
	l, is := o.stepper.(interface{ course() *linear })
	if !is || l.course().previous == nil {
		return 0
	}
	var squares float64
	for _, b := range o.blocks {
		squares += squaredDistance(b.of(o.model), b.of(l.course().previous))
	}
	return math.Sqrt(squares)
}

// update is a step that has yet to be applied.
type update struct {
	Momentum
	gradient  []float64
	shrink    float64 // the projection on the ball
	lookAhead float64 // Gamma of the step after this one
}

func (l *linear) step(g []float64) (Motion, bool) { return l.stepAlong(g, l.length(g)) }

// stepAlong is step for a gradient whose length is known. It makes one pass over memory, and
// another before that only under a radius or close to overflow.
func (l *linear) stepAlong(g []float64, length float64) (Motion, bool) {
	following := l.method.At(l.steps + 2)
	u := update{Momentum: l.method.At(l.steps + 1), gradient: g, shrink: 1, lookAhead: following.Gamma}
	u.Eta *= l.scale

	var displaced float64
	reach := (1+u.Beta)*l.lengths.model + u.Beta*l.lengths.previous + u.Eta*length
	if l.radius > 0 {
		if reach = l.proposedLength(u); reach > l.radius {
			u.shrink, displaced = ClipFactor(reach, l.radius), reach-l.radius
		}
	}
	surelyFits := (1+u.lookAhead)*u.shrink*reach+u.lookAhead*l.lengths.model < math.MaxFloat32/2
	if !surelyFits && (math.IsInf(reach, 0) || !l.fitsFloat32(u)) {
		return Motion{}, false
	}
	moved := l.commit(u)
	if !following.remembers() {
		l.previous, l.query, l.lengths.previous = nil, l.model, 0
	}
	return Motion{Momentum: u.Momentum, Moved: moved, Displaced: displaced}, true
}

// propose computes a block of the next model. It also returns a spare vector of that length.
func (l *linear) propose(u update, b block) (next, spare []float64) {
	next, spare = l.temporary(b)
	base := next
	switch {
	case l.previous != nil:
		lookAhead(next, b.of(l.model), b.of(l.previous), u.Beta)
	case l.retain != 1:
		f64.Scale(next, b.of(l.model), l.retain)
	default:
		base = b.of(l.model)
	}
	floats.AddScaledTo(next, base, -u.Eta, b.of(u.gradient))
	if u.shrink != 1 {
		f64.Scale(next, next, u.shrink)
	}
	return next, spare
}

func (l *linear) proposedLength(u update) float64 {
	var squares float64
	for _, b := range l.blocks {
		next, _ := l.propose(u, b)
		squares += floats.Dot(next, next)
	}
	return math.Sqrt(squares)
}

// fitsFloat32 checks value by value, for the rare step whose length alone does not settle the matter.
func (l *linear) fitsFloat32(u update) bool {
	for _, b := range l.blocks {
		next, ahead := l.propose(u, b)
		if slices.ContainsFunc(next, overflows) || slices.ContainsFunc(lookAhead(ahead, next, b.of(l.model), u.lookAhead), overflows) {
			return false
		}
	}
	return true
}

// commit applies u and returns how far the query point moved.
func (l *linear) commit(u update) float64 {
	var moved, squares float64
	looksAhead := &l.query[0] != &l.model[0]
	for _, b := range l.blocks {
		next, ahead := l.propose(u, b)
		model := b.of(l.model)
		if looksAhead {
			moved += squaredDistance(b.of(l.query), lookAhead(ahead, next, model, u.lookAhead))
			copy(b.of(l.query), ahead)
		} else {
			moved += squaredDistance(model, next)
		}
		if l.previous != nil {
			copy(b.of(l.previous), model)
		}
		squares += f64.SumOfSquares(next)
		copy(model, next)
	}
	l.lengths.previous, l.lengths.model = l.lengths.model, math.Sqrt(squares)
	return math.Sqrt(moved)
}

func squaredDistance(a, b []float64) float64 {
	distance := f64.EuclideanDistance(a, b)
	return distance * distance
}

// lookAhead sets dst to x + by·(x − previous).
func lookAhead(dst, x, previous []float64, by float64) []float64 {
	f64.Sub(dst, x, previous)
	return floats.AddScaledTo(dst, x, by, dst)
}
