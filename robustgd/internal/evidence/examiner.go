package evidence

import (
	"slices"

	"github.com/robustgd/robustgd/internal/simd"
	"github.com/robustgd/robustgd/robustgd/round"
)

const (
	minRecords  = 256 // clients remembered, however small the rounds
	grossExcess = 10  // times max_gradient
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
	const fixed, perRecord = 64 << 10, 512 + 4*peerSlots
	sketch := int64(4 * min(s.Size, sketchWidth))
	return fixed + int64(s.maxRecords()+2*s.Clients)*(perRecord+3*sketch)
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
	findings  []Finding
	rows      []*row
	typical   float64 // median norm
	centre    Floats  // sketched, like the next two
	step      Floats  // the parameters less the last round's
	moved     Floats  // the parameters less their running mean
	movedBy   float64
	centreSum float64

	order   []*row
	values  []float64
	scratch Floats
	cosines [peerSlots][peerSlots]float32
	peers   [peerSlots]peer
}

// row is one gradient of the round in hand.
type row struct {
	*Record
	*Finding
	motion
	sketch Floats
	sum    float64 // of the values that were sketched
	gap    uint64  // rounds since the client's last gradient

	bias               float64 // distance between the running means of it and of the centre
	echo, expectedEcho float64
	group              *row // the first of its twins, or nil
	spared             bool // on the first of some twins: one of them has been taken for the original
}

// New returns an Examiner that has seen nothing.
func New(s Settings) *Examiner {
	e := &Examiner{
		settings: s,
		sketcher: newSketcher(s.Size, s.Seed),
		findings: make([]Finding, s.Clients),
		order:    make([]*row, s.Clients),
		values:   make([]float64, 0, max(s.Clients, streamLength)),
	}
	blank := func() Floats { return make(Floats, e.sketcher.width) }
	e.centre, e.step, e.moved, e.scratch = blank(), blank(), blank(), blank()
	for range s.Clients {
		e.rows = append(e.rows, &row{sketch: blank(), motion: motion{heading: blank()}})
	}
	return e
}

// Examine returns a finding for each gradient, valid until the next call.
func (e *Examiner) Examine(r Round) []Finding {
	e.state.Rounds++
	e.findings, e.rows = e.findings[:len(r.Gradients)], e.rows[:len(r.Gradients)]
	for i, g := range r.Gradients {
		e.findings[i] = Finding{Norm: r.Norms[i], Distance: r.Norms[i]}
		record, next := e.record(g.Client), e.rows[i]
		*next = row{Record: record, Finding: &e.findings[i], gap: e.state.Rounds - record.Seen, sketch: next.sketch, motion: motion{heading: next.heading}}
		record.Seen = e.state.Rounds
	}
	e.typical = e.median(func(r *row) float64 { return r.Norm })
	if r.Centre == nil {
		e.testStream()
		e.testLength()
	} else {
		e.examineFleet(r)
	}
	e.forgetOldest()
	return e.findings
}

func (e *Examiner) examineFleet(r Round) {
	stale := false
	for i, g := range r.Gradients {
		row := e.rows[i]
		row.Count++
		row.Distance = simd.Distance(g.Values, r.Centre)
		row.sum = e.sketcher.sketch(row.sketch, g.Values)
		stale = stale || g.Round < r.Number
	}
	y := e.measure(stale)
	e.testBurst(y)
	e.testLength()
	e.testFar(y)

	e.followFleet(r.Params, r.Centre)
	for _, row := range e.rows {
		e.followClient(row)
	}
	e.testStuck()
	e.testRestless(y)
	e.testTurn()
	e.testUphill()
	e.testContrary(y)
	e.testNoise()
	e.testTwins(y)
	for _, row := range e.rows {
		e.remember(row)
	}
}

// TypicalNorm is the median length of the last round's gradients.
func (e *Examiner) TypicalNorm() float64 { return e.typical }

func (e *Examiner) testLength() {
	limit := e.settings.MaxGradient
	for _, r := range e.rows {
		if limit > 0 && r.Norm > limit*(1+coarseSlack) { // a client may clip, and then round
			r.flag(Proof, r.Norm > grossExcess*limit)
		}
	}
}

// sorted returns a figure of each row, in ascending order.
func (e *Examiner) sorted(of func(*row) float64) []float64 {
	e.values = e.values[:0]
	for _, r := range e.rows {
		e.values = append(e.values, of(r))
	}
	slices.Sort(e.values)
	return e.values
}

func (e *Examiner) median(of func(*row) float64) float64 { return e.sorted(of)[(len(e.rows)-1)/2] }

// honest is how many of the round's clients are sure to be honest.
func (e *Examiner) honest() int { return len(e.rows) - e.settings.Tolerate }

// honestMax is the largest figure that some honest client is sure to reach.
func (e *Examiner) honestMax(of func(*row) float64) float64 { return e.sorted(of)[e.honest()-1] }

// honestMin is the smallest such figure.
func (e *Examiner) honestMin(of func(*row) float64) float64 { return e.sorted(of)[e.settings.Tolerate] }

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
