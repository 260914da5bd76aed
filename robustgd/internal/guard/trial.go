package guard

import "math"

const (
	maxPairs   = 3
	pairRounds = 2 * maxPairs
	margin     = 2 // by which the suspect model must be worse in every pair
)

// Trial asks the fleet about the good model and the suspect one in turn, without stepping. A change in the data
// makes both look bad, and a bad batch neither.
type Trial struct {
	Rounds   int        `cbor:"rounds"` // so far; an even number while the good model is published
	Loss     Comparison `cbor:"loss"`
	Gradient Comparison `cbor:"gradient"`
	Sparsity Comparison `cbor:"sparsity"`
	Slope    float64    `cbor:"slope"`   // summed over both ends of the way from the good model to the suspect one
	Runaway  bool       `cbor:"runaway"` // the gradients have grown so much that their length alone decides
	Dead     bool       `cbor:"dead"`    // the gradients have become sparse, while the loss is about as high as at first
}

// Comparison holds the ranges of one signal at both models.
type Comparison struct {
	Good    Range `cbor:"good"`    // of the High levels
	Suspect Range `cbor:"suspect"` // of the Low levels
}

// Range is zero until it has a value.
type Range struct {
	Min float64 `cbor:"min"`
	Max float64 `cbor:"max"`
}

func (r *Range) add(v float64) {
	if r.Max == 0 {
		r.Min = v
	}
	r.Min, r.Max = min(r.Min, v), max(r.Max, v)
}

func (c *Comparison) add(l Level, good bool) {
	switch {
	case !l.known():
	case good:
		c.Good.add(l.High)
	default:
		c.Suspect.add(l.Low)
	}
}

// ratio is how many times worse the suspect model is at the least, or NaN if the signal is missing.
func (c Comparison) ratio() float64 {
	if c.Suspect.Max == 0 || c.Good.Max == 0 {
		return math.NaN()
	}
	return c.Suspect.Min / c.Good.Max
}

// usual returns the level to expect after a trial that found no divergence, and ended on l.
func (c Comparison) usual(l Level) Level {
	l.High = min(l.High, max(c.Good.Max, l.High/margin))
	return l
}

// decisive reports whether the ratio stands out from the noise within the ranges, with so many pairs still to be had.
func (c Comparison) decisive(pairsLeft int) bool {
	return c.ratio() > margin*math.Pow(c.Good.Max/c.Good.Min*c.Suspect.Max/c.Suspect.Min, float64(pairsLeft)/2)
}

func (t *Trial) showsGood() bool { return t.Rounds%2 == 0 }

func (t *Trial) add(r Reading, good bool) {
	t.Loss.add(r.Loss, good)
	t.Gradient.add(r.Gradient, good)
	t.Sparsity.add(r.Sparsity, good)
}

// verdict judges after a whole pair.
func (t *Trial) verdict() Verdict {
	// Gradients also lengthen when a network leaves a plateau. The slopes tell that apart: by the trapezoid rule,
	// their sum has the sign of the change in the loss. A loss that stays put, as a placeholder does, says nothing.
	loss, pairsLeft := t.Loss.ratio(), maxPairs-t.Rounds/2
	byGradient := (t.Slope > 0 || t.Runaway) && (math.IsNaN(loss) || loss == 1 || t.Runaway && loss > 1)
	switch {
	case t.Loss.decisive(pairsLeft), byGradient && t.Gradient.decisive(pairsLeft), t.Dead && t.Sparsity.decisive(pairsLeft):
		return GoBack
	case pairsLeft > 0 && (loss > margin || byGradient && t.Gradient.ratio() > margin || t.Dead && t.Sparsity.ratio() > margin):
		return Ask
	}
	return Step
}

// overshoot estimates by what factor the step is too large, as the rise in each of so many steps. That is right for a loss
// that grows linearly, as cross-entropy does. For a quadratic it is about the square, which errs on the safe side.
func (t *Trial) overshoot(steps uint64) float64 {
	rise := 1.0
	for _, c := range []Comparison{t.Loss, t.Gradient} {
		if c.ratio() > rise {
			rise = c.ratio()
		}
	}
	return math.Pow(rise, 1/float64(max(1, steps)))
}

func (g *Guard) beginTrial(now Reading, runaway bool) Verdict {
	t := &Trial{Runaway: runaway, Dead: g.sparsityRise(now) > deadRise}
	t.add(g.state.Good.Reading, true)
	t.add(now, false)
	g.state.Trial = t
	return Ask
}

// try handles a round of the trial.
func (g *Guard) try(r Round, now Reading) (v Verdict, cut float64) {
	s, t := &g.state, g.state.Trial
	t.add(now, t.showsGood())
	t.Slope += g.slope(r)
	t.Rounds++
	if !t.showsGood() {
		return Ask, 0
	}
	v = t.verdict()
	if burst(s.Loss.Last, now.Loss, lossRise) || !now.Loss.known() && burst(s.Gradient.Last, now.Gradient, gradientRise) {
		v = Step
	}
	switch v {
	case Step:
		// A model that is worse than the good one, if not clearly, does not replace it.
		s.High, s.Trial, s.Opening.Over = 0, nil, true
		s.Loss.accept(t.Loss.usual(now.Loss))
		s.Gradient.accept(t.Gradient.usual(now.Gradient))
		if t.Dead {
			s.FirstSparsity = max(s.FirstSparsity, t.Sparsity.usual(now.Sparsity).High)
		}
		g.follow(r, now)
	case GoBack:
		cut = min(max(t.overshoot(r.Steps-s.Good.Steps), minCut), maxCut)
		g.rewind()
	}
	return v, cut
}

// burst reports whether the same model looks far better now than when the trial began, so that the data was at fault.
func burst(then, now Level, rise float64) bool { return now.known() && then.Low > rise*now.High }

// JudgeOverflow is Judge for a round that cannot close, because more clients than can lie answered the last model
// soundly and this one with values that are not finite. Bad data does that too, so it must happen in every pair of a
// trial, unless it follows the very first step and hits several clients. Step means that the model is not at fault.
func (g *Guard) JudgeOverflow(steps uint64) (v Verdict, cut float64) {
	s := &g.state
	switch {
	case !s.HasGood || steps == s.Good.Steps || g.Shows():
		return Step, 0
	case steps == 1 && g.Tolerate > 0: // no trial is needed
	case s.Trial == nil:
		s.High, s.Trial = s.High+1, &Trial{}
		s.Trial.add(s.Good.Reading, true)
		return Ask, 0
	case s.Trial.Rounds+1 < pairRounds:
		s.Trial.Rounds++
		return Ask, 0
	}
	g.rewind()
	return GoBack, maxCut
}
