package optim

import (
	"math"
	"slices"
)

// The tuner's constants were chosen by experiment; bench/compare/optimizers checks them.
const (
	firstStep  = 1e-5
	maxStep    = 1e6
	sampleSize = 8192
	tiny       = 1e-60 // keeps 0/0 at 0, and is far below any gradient in float32

	searchRate = 0.7 // the first search doubles the step in every round
	setbacks   = 3   // end the search
	shock      = 16  // a rise of the squared gradient by this factor begins a new one
	persistent = 0.2 // a persistence at which a poor alignment is only noise, and no setback

	gain     = 0.15 // of the step's logarithm, for each unit of alignment
	boldness = 0.15 // the misalignment that a young run accepts, since a larger step pays off only later
	youth    = 100  // steps, after which boldness fades

	// At rest, a step moves every value by its full size, with no average to smooth it. So after a restart it begins small.
	warmupSteps, warmupRate = averagingSteps, 0.125

	oscillating = -0.05
	holdSteps   = 20 // without a new peak, after oscillation was seen

	ceilingShare = 0.25  // of the median magnitude of the starting model
	ceilingRise  = 0.003 // in a calm step
	collapse     = 25    // a fall of the squared gradient during a search, which no network shows
	coherent     = 0.9   // an alignment that only a distant minimum explains
)

// tuner finds the step of [auto] from a fixed sample of the model's values.
//
// Its signal is the alignment: the cosine between the way downhill and the lead of the iterate over its average. The step
// grows while that is positive, and shrinks while it is negative, which means that noise or overshoot make up the lead.
// Where few values matter, the noise of the others drowns the alignment, so the search also heeds the persistence.
//
// A steady bias along which the loss is flat keeps the alignment positive at any step, so two limits hold growth back.
// The step sets no new peak while gradients oscillate. And it passes a share of the starting model's typical
// magnitude, beyond which a network is wrecked, only slowly.
type tuner struct {
	tunerState
	sample []int32
	last   []float64 // the sample of the last gradient, and then of its change from the one before
}

type tunerState struct {
	step, peak, ceiling float64

	age         float64 // gradients seen since the optimizer was last at rest
	setbacks    float64 // in the present search
	alignment   float64 // a running mean, like the next three
	steep       float64
	oscillation float64 // below 0 if gradients swing back and forth
	squares     float64 // of the gradient
	hold        float64 // steps before the next peak
	warmup      float64 // steps before the full step is taken again
	scale       float64 // the run's, to tell when the step has been cut
}

func (s *tunerState) fields() []field {
	return []field{
		{"step", &s.step}, {"peak", &s.peak}, {"ceiling", &s.ceiling}, {"age", &s.age}, {"setbacks", &s.setbacks},
		{"alignment", &s.alignment}, {"steep", &s.steep}, {"oscillation", &s.oscillation}, {"squares", &s.squares},
		{"hold", &s.hold}, {"warmup", &s.warmup}, {"scale", &s.scale},
	}
}

func tunerValues(size int) int { return 3 * min(size, sampleSize) }

func startTuner(r *run, saved *memory) *tuner {
	t := &tuner{sample: drawSample(r.blocks)}
	t.last = saved.zeros("sampled_gradients", 2*len(t.sample))
	saved.numbers.load(t.fields())
	if !(t.step > 0 && t.scale > 0) {
		t.tunerState = tunerState{step: firstStep, peak: firstStep, ceiling: t.firstCeiling(r.model), scale: 1}
	} else if saved.lost {
		t.age, t.alignment, t.steep, t.oscillation, t.warmup = 0, 0, 0, 0, warmupSteps
	}
	if cut := r.scale / t.scale; cut < 1 {
		t.step *= cut
		t.peak, t.ceiling, t.setbacks = t.step, t.step, setbacks
	}
	t.scale = r.scale
	return t
}

// size is the step to take.
func (t *tuner) size() float64 { return t.step * math.Exp(-warmupRate*t.warmup) }

func (t *tuner) save(m *memory) {
	m.vectors["sampled_gradients"], m.numbers = t.last, numbersOf(t.fields())
}

// drawSample returns the indices of at most sampleSize trained values, one from each of so many equal parts.
// Its place in the part varies, or the sample could keep to one column of a matrix.
func drawSample(blocks []block) []int32 {
	var trained int64
	for _, b := range blocks {
		trained += int64(b.to - b.from)
	}
	sample := make([]int32, min(trained, sampleSize))
	var passed int64 // values in the blocks that were dropped
	for i := range sample {
		_, within := math.Modf(float64(i) * math.Phi)
		from, to := int64(i)*trained/int64(len(sample)), int64(i+1)*trained/int64(len(sample))
		rank := from + int64(within*float64(to-from))
		for ; rank-passed >= int64(blocks[0].to-blocks[0].from); blocks = blocks[1:] {
			passed += int64(blocks[0].to - blocks[0].from)
		}
		sample[i] = int32(blocks[0].from + int(rank-passed))
	}
	return sample
}

// firstCeiling sets no limit for a start from zeros, which is that of a linear model.
func (t *tuner) firstCeiling(model []float64) float64 {
	var magnitudes []float64
	for _, i := range t.sample {
		if model[i] != 0 {
			magnitudes = append(magnitudes, math.Abs(model[i]))
		}
	}
	if len(magnitudes) == 0 {
		return maxStep
	}
	slices.Sort(magnitudes)
	return min(max(ceilingShare*magnitudes[len(magnitudes)/2], firstStep), maxStep)
}

// signs are what one gradient says about the step.
type signs struct {
	alignment   float64 // with every value of the gradient divided by its root mean square
	steep       float64 // the same, where the values with large gradients count most
	persistence float64 // the cosine between the gradient and the earlier ones that make up the lead
	oscillation float64
	squares     float64
}

// read measures g against the state before its step.
func (t *tuner) read(g, average, iterate, square []float64, correction float64) (s signs) {
	var along, directions, leads, steepAlong, steepDirections, steepLeads, pastAlong, pasts, swing, changes float64
	gradients, lastChanges := t.last[:len(t.sample)], t.last[len(t.sample):]
	for j, i := range t.sample {
		gradient, lead := g[i], iterate[i]-average[i]
		rms := correction*math.Sqrt(squareDecay*square[i]+(1-squareDecay)*gradient*gradient) + tiny
		inverse := 1 / rms
		direction, past, change := gradient*inverse, -lead*rms, gradient-gradients[j]

		along -= direction * lead
		directions += direction * direction
		leads += lead * lead
		steepAlong -= gradient * lead
		steepDirections += gradient * direction
		steepLeads += lead * lead * rms
		pastAlong += gradient * past
		pasts += past * past
		swing += change * lastChanges[j] * inverse
		changes += (change*change + lastChanges[j]*lastChanges[j]) * inverse
		s.squares += gradient * gradient
		gradients[j], lastChanges[j] = gradient, change
	}
	s.alignment, s.steep = ratio(along, math.Sqrt(directions*leads)), ratio(steepAlong, math.Sqrt(steepDirections*steepLeads))
	s.persistence = ratio(pastAlong, math.Sqrt(s.squares*pasts))
	if t.age > 2 && changes > 0 {
		// Successive changes of pure noise have a correlation of −½, and a steady bias cancels out of them.
		s.oscillation = min(2*swing/changes+0.5, 0.3)
	}
	return s
}

func ratio(a, b float64) float64 {
	if b == 0 {
		return 0
	}
	return a / b
}

// observe sets the step for gradient g. averaging is the rate at which the average follows the iterate.
// While the run brakes, the step does not grow.
func (t *tuner) observe(g, average, iterate, square []float64, correction, averaging float64, braking bool) {
	t.age++
	s := t.read(g, average, iterate, square, correction)
	if s.squares == 0 {
		return
	}
	if t.age > 50 && s.squares > shock*t.squares {
		t.setbacks = 0
	}
	searching, fall := t.setbacks < setbacks, s.squares/t.squares
	if searching && fall < 1.0/collapse {
		t.ceiling = maxStep
	}
	t.squares += max(0.05, 1/t.age) * (s.squares - t.squares)
	t.alignment += 0.2 * (s.alignment - t.alignment)
	t.steep += 0.1 * (s.steep - t.steep)
	t.oscillation += 0.1 * (s.oscillation - t.oscillation)
	if t.hold = max(0, t.hold-1); t.oscillation < oscillating {
		t.hold = holdSteps
	}

	if t.warmup > 0 {
		t.warmup--
		return
	}

	// The lead keeps its direction until the average has caught up. A step that shrank faster than that would never stop.
	bold := boldness * min(1, youth/t.age)
	growth := max(gain*(max(0, t.alignment+0.3*bold)+min(0, t.alignment+bold)), -averaging/2)
	if t.steep < -0.5 { // the steep directions overshoot wildly, whatever the flat ones gain
		growth = min(growth, -0.01)
	}
	limit := maxStep
	if !searching && t.hold > 0 {
		limit = t.peak
	}
	misaligned, onCourse := s.alignment+bold < 0 || s.steep < 0, max(s.steep, s.persistence)
	switch {
	case fall < 0.6 && onCourse > 0.5: // the gradient is melting away, so a larger step would only overshoot
		growth = min(growth, 0)
	case !searching:
	case misaligned && s.persistence < persistent, t.oscillation < 3*oscillating:
		t.setbacks++
		growth = min(growth, 0)
	default:
		growth = searchRate / (1 + t.setbacks)
	}
	if braking {
		growth, t.setbacks = min(growth, 0), min(t.setbacks+1, setbacks)
	}
	t.step = max(min(t.step*math.Exp(growth), limit), t.peak/1e6)

	switch {
	case t.step <= t.ceiling:
	case onCourse > coherent:
		t.ceiling = t.step
	case t.hold == 0:
		t.ceiling *= 1 + ceilingRise
	}
	t.step = min(t.step, t.ceiling)
	t.peak = max(t.peak, t.step)
}
