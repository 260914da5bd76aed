package evidence

import (
	"cmp"
	"slices"
	"strings"
)

// State is all that an [Examiner] remembers. Its size does not grow with the model or with the names ever seen.
// Vectors are sketches, and most figures are running means.
type State struct {
	Rounds uint64  `cbor:"rounds"`
	Peak   float64 `cbor:"peak"`   // the largest typical norm so far
	Recent float64 `cbor:"recent"` // the same, quickly forgotten
	Spread float64 `cbor:"spread"` // honest distance from the centre
	Bias   float64 `cbor:"bias"`   // the largest honest distance so far between running means of a client and the centre
	Jitter float64 `cbor:"jitter"` // honest distance from one's last gradient

	PeakJitter float64 `cbor:"peak_jitter"` // the largest Jitter so far

	LastParams  Floats  `cbor:"last_params"`
	Params      Floats  `cbor:"params"`
	Centre      Floats  `cbor:"centre"`
	CentreSlope float64 `cbor:"centre_slope"`

	// The rounds until which three of the tests rest.
	RepeatsUsualUntil uint64 `cbor:"repeats_usual_until"`
	TwinsUsualUntil   uint64 `cbor:"twins_usual_until"`
	LeapsUsualUntil   uint64 `cbor:"leaps_usual_until"`

	Norms  Floats  `cbor:"norms"`  // of the last gradients in rounds without a centre, oldest first
	Passed float64 `cbor:"passed"` // the last of them that was not flagged

	Opened  uint64    `cbor:"opened"`  // records so far
	Records []*Record `cbor:"records"` // sorted by client
}

// Record is what is remembered of one client. Its keys are numbers because there are many of them in every save.
type Record struct {
	Client string `cbor:"1,keyasint"`
	Slot   uint64 `cbor:"2,keyasint,omitempty"` // its place in the others' Peers
	Seen   uint64 `cbor:"3,keyasint,omitempty"` // the value of Rounds at its last gradient
	Count  uint64 `cbor:"4,keyasint,omitempty"` // gradients in rounds with a centre

	Reach    float64 `cbor:"5,keyasint,omitempty"` // its largest distance from the centre
	Far      Leash   `cbor:"6,keyasint"`
	Restless Leash   `cbor:"7,keyasint"`
	Repeats  uint64  `cbor:"8,keyasint,omitempty"` // gradients running
	Twin     uint64  `cbor:"9,keyasint,omitempty"` // likewise

	// These are empty until its second gradient, so that a name used once costs little.
	Last     Floats  `cbor:"10,keyasint,omitempty"`
	LastNorm float64 `cbor:"11,keyasint,omitempty"`
	Mean     Floats  `cbor:"12,keyasint,omitempty"`

	Moves      uint64  `cbor:"13,keyasint,omitempty"` // gradients compared with Mean
	Away       float64 `cbor:"14,keyasint,omitempty"`
	Slope      float64 `cbor:"15,keyasint,omitempty"`
	SlopeNoise float64 `cbor:"16,keyasint,omitempty"` // a variance
	Credit     float64 `cbor:"17,keyasint,omitempty"` // its slope over a longer time, weighted by the parameters' move
	Uphill     Wager   `cbor:"18,keyasint,omitempty"`
	LossChange float64 `cbor:"19,keyasint,omitempty"`

	Turned  uint64  `cbor:"20,keyasint,omitempty"` // gradients since it reversed
	Reverse Floats  `cbor:"21,keyasint,omitempty"` // the opposite of what Mean was then
	Leeway  float64 `cbor:"22,keyasint,omitempty"` // how near to that they must be

	Compared     uint64  `cbor:"23,keyasint,omitempty"` // jitters compared with its peers'
	Peers        Floats  `cbor:"24,keyasint,omitempty"` // the cosine with each
	Echo         float64 `cbor:"25,keyasint,omitempty"` // their sum
	EchoSquare   float64 `cbor:"26,keyasint,omitempty"`
	Mirror       Wager   `cbor:"27,keyasint,omitempty"`
	Likeness     float64 `cbor:"28,keyasint,omitempty"` // their variance, where white noise has 1
	SelfLikeness float64 `cbor:"29,keyasint,omitempty"` // the same with its own Mean
	Lean         float64 `cbor:"30,keyasint,omitempty"`
}

// State returns the examiner's memory, which stays valid until the next round.
func (e *Examiner) State() State { return e.state }

// Restore returns an Examiner that goes on from state.
func Restore(s Settings, state State) *Examiner {
	e := New(s)
	e.state = state
	width := e.sketcher.width
	e.state.LastParams, e.state.Params, e.state.Centre = state.LastParams.cloneIf(width), state.Params.cloneIf(width), state.Centre.cloneIf(width)
	e.state.Norms = slices.Clone(state.Norms[max(0, len(state.Norms)-streamLength):])
	e.state.Records = nil
	for _, saved := range state.Records {
		if saved != nil {
			r := e.record(saved.Client)
			*r = *saved
			r.Mean, r.Last = saved.Mean.cloneIf(width), saved.Last.cloneIf(width)
			r.Peers = slices.Clone(saved.Peers[:min(len(saved.Peers), peerSlots)])
			if r.Reverse = saved.Reverse.cloneIf(width); r.Reverse == nil {
				r.Turned = 0
			}
		}
	}
	e.state.Opened = max(state.Opened, uint64(len(e.state.Records)))
	return e
}

// Rewind lowers the yardsticks to those of an earlier state, whose model is in use again. Left at the heights of
// a run that diverged, they would excuse any attack for ever. The evidence against each client stays.
func (e *Examiner) Rewind(to State) {
	s := &e.state
	s.Peak, s.Recent, s.Spread, s.Bias = min(s.Peak, to.Peak), min(s.Recent, to.Recent), min(s.Spread, to.Spread), min(s.Bias, to.Bias)
	s.Jitter, s.PeakJitter = min(s.Jitter, to.Jitter), min(s.PeakJitter, to.PeakJitter)
	s.Norms, s.Passed = slices.Clone(to.Norms), to.Passed
	reach := make(map[string]float64, len(to.Records))
	for _, r := range to.Records {
		if r != nil {
			reach[r.Client] = r.Reach
		}
	}
	for _, r := range s.Records {
		r.Reach = min(r.Reach, reach[r.Client])
	}
}

func (e *Examiner) find(client string) (int, bool) {
	return slices.BinarySearchFunc(e.state.Records, client, func(r *Record, name string) int { return strings.Compare(r.Client, name) })
}

func (e *Examiner) record(client string) *Record {
	i, known := e.find(client)
	if !known {
		e.state.Records = slices.Insert(e.state.Records, i, &Record{Client: client, Slot: e.state.Opened % peerSlots})
		e.state.Opened++
	}
	return e.state.Records[i]
}

// Forget drops what is known of client, so that only its future gradients can count against it.
func (e *Examiner) Forget(client string) {
	if i, known := e.find(client); known {
		r := e.state.Records[i]
		*r = Record{Client: client, Slot: r.Slot, Seen: r.Seen}
	}
}

// Recent counts the clients that sent a gradient in the given number of last rounds, apart from the excluded ones.
func (e *Examiner) Recent(rounds uint64, excluded func(client string) bool) (count int) {
	for _, r := range e.state.Records {
		if e.state.Rounds-r.Seen < rounds && !excluded(r.Client) {
			count++
		}
	}
	return count
}

// forgetOldest makes room when there are too many records. Clients that came only once go first,
// so that a stream of new names cannot wipe out the evidence against a regular.
func (e *Examiner) forgetOldest() {
	records, limit := e.state.Records, e.settings.maxRecords()
	if len(records) <= limit {
		return
	}
	slices.SortStableFunc(records, func(a, b *Record) int {
		return cmp.Or(cmp.Compare(e.worth(b), e.worth(a)), cmp.Compare(b.Seen, a.Seen))
	})
	records = slices.Delete(records, limit*7/8, len(records))
	slices.SortFunc(records, func(a, b *Record) int { return strings.Compare(a.Client, b.Client) })
	e.state.Records = records
}

// worth is 1 for a regular that has not been away for long, and otherwise 0.
func (e *Examiner) worth(r *Record) int {
	if r.Count > 1 && e.state.Rounds-r.Seen < minRecords {
		return 1
	}
	return 0
}
