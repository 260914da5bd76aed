package evidence

import (
	"cmp"
	"slices"

	"github.com/robustgd/robustgd/internal/simd"
	"github.com/robustgd/robustgd/robustgd/round"
)

const (
	minRecords = 256 // clients remembered, however small the rounds
	// roundingSlack lets a client clip to max_gradient itself and then round to bfloat16.
	roundingSlack = 1 + 1.0/256
	grossExcess   = 10 // times max_gradient
)

// Settings describe the model whose rounds are examined.
type Settings struct {
	Size, Clients, Tolerate int
	MaxGradient             float64 // 0 if none is declared
	Seed                    uint64  // secret, so that no client can aim at what the sketches leave out
}

func (s Settings) maxRecords() int { return max(minRecords, 2*s.Clients) }

// Memory is the most bytes that an [Examiner] holds.
func (s Settings) Memory() int64 {
	const perRecord = 256 // a name and the running figures
	sketch := int64(4 * min(s.Size, sketchWidth))
	return 4*signCount + int64(s.maxRecords()+2*s.Clients)*(perRecord+sketch)
}

// Round is what an [Examiner] looks at.
type Round struct {
	Number    uint64
	Gradients []round.Gradient // as they were sent, sorted by client, at least one
	Norms     []float64        // Euclidean, of each of Gradients
	Centre    []float32        // their robust centre; nil if they are too few to have an honest majority
	Params    []float32        // published for this round
}

// Examiner applies every test to one model's rounds.
type Examiner struct {
	settings Settings
	sketcher sketcher
	state    State

	// The round in hand.
	findings []Finding
	rows     []row
	typical  float64
	values   []float64
	order    []int
	params   Sketch
	moved    Sketch
	change   Sketch
}

// row is one gradient of the round in hand.
type row struct {
	*Record
	sketch Sketch
	gap    uint64 // rounds since the client's last gradient
	stale  bool
}

// New returns an Examiner that has seen nothing.
func New(s Settings) *Examiner {
	e := &Examiner{
		settings: s,
		sketcher: newSketcher(s.Size, s.Seed),
		findings: make([]Finding, s.Clients),
		rows:     make([]row, s.Clients),
		values:   make([]float64, 0, max(s.Clients, streamLength)),
		order:    make([]int, 0, s.Clients),
	}
	e.params, e.moved, e.change = e.newSketch(), e.newSketch(), e.newSketch()
	for i := range e.rows {
		e.rows[i].sketch = e.newSketch()
	}
	return e
}

func (e *Examiner) newSketch() Sketch { return make(Sketch, e.sketcher.width) }

// Examine returns a finding for each gradient, valid until the next call.
func (e *Examiner) Examine(r Round) []Finding {
	e.state.Rounds++
	e.findings, e.rows = e.findings[:len(r.Gradients)], e.rows[:len(r.Gradients)]
	e.values = e.values[:0]
	for i, g := range r.Gradients {
		f, row := &e.findings[i], &e.rows[i]
		*f = Finding{Norm: r.Norms[i], Distance: r.Norms[i]}
		if r.Centre != nil {
			f.Distance = simd.Distance(g.Values, r.Centre)
			e.sketcher.sketch(row.sketch, g.Values)
		}
		row.Record = e.record(g.Client)
		row.gap, row.Seen, row.stale = e.state.Rounds-row.Seen, e.state.Rounds, g.Round < r.Number
		e.values = append(e.values, f.Norm)
	}
	e.typical = Median(e.values)

	if r.Centre == nil {
		e.testStream()
		e.testLength()
	} else {
		spread := e.testBurst()
		e.testLength()
		e.testFar(spread)
		e.testUphill(r.Params)
		e.testTwins(spread)
	}
	e.forgetOldest()
	return e.findings
}

// TypicalNorm is the median length of the last round's gradients.
func (e *Examiner) TypicalNorm() float64 { return e.typical }

// flag notes the evidence against row i, unless a stronger test has flagged it.
func (e *Examiner) flag(i int, test Test, gross bool) {
	f := &e.findings[i]
	f.Test, f.Gross = cmp.Or(f.Test, test), f.Gross || gross
}

func (e *Examiner) testLength() {
	limit := e.settings.MaxGradient
	for i, f := range e.findings {
		if limit > 0 && f.Norm > limit*roundingSlack {
			e.flag(i, Proof, f.Norm > grossExcess*limit)
		}
	}
}

// Median sorts values, which must not be empty, and returns the middle one. Of two it takes the lower,
// which a liar cannot raise.
func Median(values []float64) float64 {
	slices.Sort(values)
	return values[(len(values)-1)/2]
}

// blend adds the count-th value to a running mean that forgets over span values.
func blend(mean *float64, value float64, count uint64, span float64) {
	*mean += (value - *mean) / min(float64(max(count, 1)), span)
}
