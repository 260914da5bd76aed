package evidence

import (
	"math"

	"github.com/robustgd/robustgd/robustgd/internal/history"
	"github.com/robustgd/robustgd/robustgd/internal/rank"
)

const (
	grossExcess = 10 // times max_gradient

	// Running means forget over this many values.
	shortSpan = 10
	meanSpan  = 30
	longSpan  = 50
)

type sketch = history.Floats

// Settings describe the model whose rounds are examined.
type Settings struct {
	history.Settings
	MaxGradient float64 // 0 if none is declared
}

// Memory is the most bytes that an [Examiner] holds.
func (s Settings) Memory() int64 {
	const fixed, perRecord = 32 << 10, 512 + 4*peerSlots
	return fixed + int64(s.MaxRecords()+2*s.Clients)*int64(perRecord+2*4*s.Width())
}

// Round is what an [Examiner] looks at. Its slices have an entry for each gradient, and there is at least one.
type Round struct {
	Samples     []history.Sample // after [Examiner.Screen]
	Ages        []uint64         // rounds by which each gradient is stale
	CodecErrors []float64        // how far compression has moved each, by its sender's word; may be nil
	Distances   []float64        // Euclidean, from the robust centre; nil if the round has no honest majority, and so no centre
	Centre      history.Floats   // the sketch of that centre
}

// Examiner applies every test to one model's rounds. In each round its owner calls Screen, and then Examine.
type Examiner struct {
	settings Settings
	history  *history.History
	state    State

	// The round in hand.
	screened []*Record
	findings []Finding
	rows     []*row  // without those that Screen has excluded
	typical  float64 // median norm
	unit     float64 // the length of the sketch of a vector of length 1
	spread   float64 // the distance from the centre that honest clients reach
	centre   sketch
	step     sketch // the parameters less the last round's

	order   []*row
	values  []float64
	scratch sketch
	sum     sketch
	cosines [peerSlots][peerSlots]float32
	peers   [peerSlots]peer
}

// row is one gradient of the round in hand.
type row struct {
	*Record
	*Finding
	motion
	past       *history.Record
	sketch     sketch
	gap        uint64  // rounds since the client's last gradient
	age        float64 // rounds by which this one is stale
	codecError float64

	offset   float64 // its distance from the centre, less what staleness explains
	ownReach float64 // the offset that its habit explains

	bias               float64 // distance between the running means of it and of the centre
	echo, expectedEcho float64
	twinOf             *row // the first of its twins, or nil
}

// New returns an Examiner that has seen nothing, and that reads the given history.
func New(s Settings, h *history.History) *Examiner {
	blank := func() sketch { return make(sketch, s.Width()) }
	e := &Examiner{
		settings: s, history: h,
		findings: make([]Finding, s.Clients),
		order:    make([]*row, s.Clients),
		values:   make([]float64, 0, max(s.Clients, streamLength)),
		step:     blank(), scratch: blank(), sum: blank(),
	}
	e.rows = make([]*row, s.Clients)
	for i := range e.rows {
		e.rows[i] = &row{motion: motion{heading: blank()}}
	}
	return e
}

// Screen marks the samples that the default rule is to leave out, or to give no weight, before it runs.
func (e *Examiner) Screen(samples []history.Sample) {
	e.screened = e.screened[:0]
	for i := range samples {
		r := e.record(samples[i].Client)
		e.screened = append(e.screened, r)
		samples[i].Suspect = r.TwinRun != nil && r.TwinRun.Surplus
	}
	if f := e.settings.Tolerate; f > 0 && len(samples) > 2*f {
		e.screenGroup(samples)
	}
}

// Examine returns a finding for each gradient, valid until the next call.
func (e *Examiner) Examine(r Round) []Finding {
	e.state.Rounds++
	e.findings, e.rows = e.findings[:len(r.Samples)], e.rows[:0]
	for i, s := range r.Samples {
		f, record := &e.findings[i], e.screened[i]
		*f = Finding{Norm: s.Norm, Distance: s.Norm}
		if r.Distances != nil {
			f.Distance = r.Distances[i]
		}
		if s.Excluded {
			e.testGroup(record, f)
			continue
		}
		e.rows = e.rows[:len(e.rows)+1]
		next := e.rows[len(e.rows)-1]
		*next = row{
			Record: record, Finding: f, past: s.Record, sketch: s.Sketch, gap: s.Gap, age: float64(r.Ages[i]),
			motion: motion{heading: next.heading},
		}
		if r.CodecErrors != nil {
			next.codecError = r.CodecErrors[i]
		}
	}
	e.typical = e.median(func(r *row) float64 { return r.Norm })
	e.centre = r.Centre
	if r.Distances == nil {
		e.testStream()
		e.testLength()
	} else {
		e.examineFleet()
	}
	e.dropForgotten()
	return e.findings
}

func (e *Examiner) examineFleet() {
	e.followFleet()
	for _, r := range e.rows {
		r.Count++
		e.measureJitter(r)
	}
	s := e.measureScales()
	e.learnHabits(s)
	e.testBurst(s)
	e.testLength()
	e.testFar(s)

	for _, r := range e.rows {
		e.measureMotion(r)
	}
	e.testStuck()
	e.testFrozen()
	e.testRestless(s)
	e.testTurn()
	e.testUphill()
	e.testContrary(s)
	e.testEcho()
	e.testTwins(s)
	for _, r := range e.rows {
		r.remember()
	}
}

func (e *Examiner) testLength() {
	limit := e.settings.MaxGradient
	for _, r := range e.rows {
		// A client may clip, and then round or compress. A codec's error is at right angles to the gradient.
		if limit > 0 && r.Norm > math.Hypot(limit, r.codecError)*(1+coarseSlack) {
			r.flag(Proof, r.Norm > grossExcess*limit)
		}
	}
}

// ranked returns the n-th lowest, from 0, of a figure of the rows.
func (e *Examiner) ranked(n int, of func(*row) float64) float64 {
	e.values = e.values[:0]
	for _, r := range e.rows {
		e.values = append(e.values, of(r))
	}
	return rank.Select(e.values, n)
}

func (e *Examiner) median(of func(*row) float64) float64 { return e.ranked((len(e.rows)-1)/2, of) }

// liars is how many of the rows may lie.
func (e *Examiner) liars() int { return min(e.settings.Tolerate, (len(e.rows)-1)/2) }

// honest is how many of the rows are sure to be honest.
func (e *Examiner) honest() int { return len(e.rows) - e.liars() }

// honestMax is the largest figure that some honest client is sure to reach.
func (e *Examiner) honestMax(of func(*row) float64) float64 { return e.ranked(e.honest()-1, of) }

// honestMin is the smallest such figure.
func (e *Examiner) honestMin(of func(*row) float64) float64 { return e.ranked(e.liars(), of) }

// isCommon reports whether more than limit clients have lately shown some behaviour at once, so that some of them are
// honest, and the test for it is to be skipped. Coarse sensors and flat losses make honest clients repeat themselves and each other.
func (e *Examiner) isCommon(clients, limit int, until *uint64) bool {
	const skippedRounds = 100
	if clients > limit {
		*until = e.state.Rounds + skippedRounds
	}
	return e.state.Rounds < *until
}

// blend adds the count-th value to a running mean that forgets over span values.
func blend(mean *float64, value float64, count uint64, span float64) {
	*mean += (value - *mean) / min(float64(max(count, 1)), span)
}
