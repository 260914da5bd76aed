package history

import (
	"math/rand/v2"
	"slices"

	"github.com/tphakala/simd/f32"

	"github.com/robustgd/robustgd/internal/round"
	"github.com/robustgd/robustgd/internal/simd"
)

const (
	meanRate      = 0.03  // the newest gradient's part in a running mean
	slopeRate     = 0.05  // and in the running cosine
	deviationRate = 0.1   // and in the running distance from the mean
	gainKept      = 0.998 // the part of a client's gain that outlasts a gradient
	maxAge        = 16    // rounds whose parameters are kept, for stale gradients
)

// Settings describe the model whose clients are remembered.
type Settings struct {
	Size, Clients, Tolerate int
	MaxStaleness            uint64
	Seed                    uint64 // secret, so that no client can aim at what the sketches leave out
	Probations              bool   // the rule follows the history, and so can give a lone client its weight on probation
}

// Width is the length of a sketch.
func (s Settings) Width() int { return min(s.Size, sketchWidth) }

// MaxRecords is how many clients are remembered.
func (s Settings) MaxRecords() int { return max(minRecords, 2*s.Clients) }

func (s Settings) points() int { return 1 + int(min(s.MaxStaleness, maxAge)) }

// Memory is the most bytes that a [History] holds.
func (s Settings) Memory() int64 {
	const fixed, perRecord = 192 << 10, 256
	sketch := int64(4 * s.Width())
	return fixed + int64(s.MaxRecords()+2*s.Clients)*(perRecord+2*sketch)
}

// History follows one model's clients. In each round its owner calls Observe, aggregates, and calls Remember.
type History struct {
	settings Settings
	sketcher sketcher
	state    State

	samples              []Sample
	centre, change, move Floats

	known   []*Record
	placed  []placed
	figures []float64
	panel   *panel
	source  rand.PCG
}

// Sample is one gradient of the round in hand. Its Record holds only the earlier ones.
type Sample struct {
	*Record
	Sketch Floats  // of the gradient as it was sent
	Norm   float64 // Euclidean, of that gradient
	Gap    uint64  // rounds since the client's last one
	Trust  float64 // the part of its weight, from 0 to 1, that the history leaves it in this round

	// The ledger sets these before the rule runs.
	Suspect  bool // the evidence has convicted the client, so the default rule gives it no weight
	Excluded bool // the gradient is grossly wrong: the default rule leaves it out even beyond tolerate, and it is not remembered

	loss       float64 // as reported
	withParams float64 // its inner product with the parameters, in the sketches' units
	surprise   float64 // its distance from Mean, over what is usual for the client
	point      Floats  // the sketch of the parameters that it was taken at; nil if they are forgotten
}

// New returns a History that has seen nothing.
func New(s Settings) *History {
	blank := func() Floats { return make(Floats, s.Width()) }
	h := &History{
		settings: s, sketcher: newSketcher(s.Size, s.Seed),
		samples: make([]Sample, s.Clients), centre: blank(), change: blank(), move: blank(), panel: newPanel(s.Width()),
	}
	for i := range h.samples {
		h.samples[i].Sketch = blank()
	}
	return h
}

// Observe sketches a round, whose gradients are finite and whose parameters are params.
// It returns a sample for each gradient, valid until the next call.
func (h *History) Observe(number uint64, gradients []round.Gradient, norms []float64, params []float32) []Sample {
	h.state.Rounds++
	h.notePoint(number, params)
	if h.state.Origin == nil {
		h.state.Origin = slices.Clone(h.Params())
	}
	h.samples = h.samples[:len(gradients)]
	for i, g := range gradients {
		record, s := h.record(g.Client), &h.samples[i]
		*s = Sample{Record: record, Sketch: s.Sketch, Norm: norms[i], Gap: h.state.Rounds - record.Seen, loss: float64(g.Loss), point: h.pointAt(g.Round)}
		record.Seen = h.state.Rounds
		h.sketcher.sketch(s.Sketch, g.Values)
		s.withParams = h.sketcher.dot(g.Values, params)
	}
	h.setTrust()
	return h.samples
}

func (h *History) notePoint(number uint64, params []float32) {
	points := h.state.Points
	if len(points) < h.settings.points() {
		points = append(points, Point{Sketch: make(Floats, h.settings.Width())})
	}
	oldest := points[len(points)-1]
	h.sketcher.sketch(oldest.Sketch, params)
	h.state.Points = slices.Insert(points[:len(points)-1], 0, Point{Round: number, Sketch: oldest.Sketch})
}

func (h *History) pointAt(number uint64) Floats {
	if h.settings.MaxStaleness == 0 {
		return h.Params()
	}
	for _, p := range h.state.Points {
		if p.Round == number {
			return p.Sketch
		}
	}
	return nil
}

// Params is the sketch of the parameters of the round in hand.
func (h *History) Params() Floats { return h.state.Points[0].Sketch }

// Sketch sets dst, which has [Settings.Width] values, to the sketch of v.
func (h *History) Sketch(dst Floats, v []float32) { h.sketcher.sketch(dst, v) }

// SketchWide is Sketch for values in float64.
func (h *History) SketchWide(dst Floats, v []float64) {
	clear(dst)
	for _, b := range h.sketcher {
		values := h.change[:len(b.signs)]
		simd.Narrow(values, v[b.start:][:len(values)])
		f32.MulAdd(dst[:len(values)], b.signs, values)
	}
}

// Blend returns the sketch of the sum of the round's gradients, each times its coefficient. It is valid until the next call.
func (h *History) Blend(coefficients []float64) Floats {
	clear(h.centre)
	for i, s := range h.samples {
		f32.AddScaled(h.centre, float32(coefficients[i]), s.Sketch)
	}
	return h.centre
}

// Remember makes the round part of each client's past, with each gradient scaled by its clip.
func (h *History) Remember(clips []float64) {
	h.creditNewcomers()
	for i := range h.samples {
		if s := &h.samples[i]; !s.Excluded {
			h.follow(s, clips[i])
		}
	}
	h.followStatures()
	h.followLoss()
	if h.settings.Tolerate > 0 && h.state.Rounds%judgeEvery == 2 {
		h.judge()
	}
	h.forgetOldest()
}

func (h *History) follow(s *Sample, clip float64) {
	s.Count++
	rate, point := max(meanRate, 1/float64(s.Count)), s.point
	if point == nil {
		point = h.state.Points[len(h.state.Points)-1].Sketch
	}
	simd.Scale(h.change, s.Sketch, clip)
	s.Mean.Follow(h.change, h.change, rate)
	s.MeanParams.Follow(h.move, point, rate)
	away, moved, along := simd.Norm(h.change), simd.Norm(h.move), simd.Dot(h.change, h.move)
	s.Gain = gainKept*s.Gain - rate*(simd.Dot(s.Mean, h.move)-rate/2*along)    // by the trapezoid rule
	s.WithParams += rate * (clip*s.withParams - s.WithParams - (1-rate)*along) // along is what the swings about the two means add
	s.Path = gainKept*s.Path + rate*simd.Norm(s.Mean)*moved
	if s.Deviation == 0 {
		s.Deviation = away
	} else { // one wild gradient must not excuse the next
		s.Deviation += max(deviationRate, 1/float64(s.Count)) * (min(away, 2*s.Deviation) - s.Deviation)
	}
	if s.point == nil {
		return
	}
	var cosine float64
	if away*moved > 0 {
		cosine = along / (away * moved)
	}
	s.Cosine += slopeRate * (cosine - s.Cosine)
	s.CosineSquare += slopeRate * (cosine*cosine - s.CosineSquare)
}
