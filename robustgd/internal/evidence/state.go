package evidence

import (
	"slices"
	"strings"

	"github.com/robustgd/robustgd/robustgd/internal/history"
)

// State is all that an [Examiner] remembers, beside the history. Its size does not grow with the model or with the names
// ever seen. Vectors are sketches, and most figures are running means.
type State struct {
	Rounds uint64  `cbor:"rounds"`
	Peak   float64 `cbor:"peak"`   // the largest typical norm so far
	Recent float64 `cbor:"recent"` // the same, quickly forgotten
	Spread float64 `cbor:"spread"` // honest distance from the centre
	Bias   float64 `cbor:"bias"`   // the largest honest distance so far between running means of a client and the centre
	Jitter float64 `cbor:"jitter"` // honest distance from one's last gradient
	Pace   float64 `cbor:"pace"`   // the centre's largest move in a round, quickly forgotten

	PeakJitter  float64 `cbor:"peak_jitter"`  // the largest Jitter so far
	HighNorm    float64 `cbor:"high_norm"`    // the largest honest norm, slowly forgotten
	GroupRounds uint64  `cbor:"group_rounds"` // running, in which a group has been excluded

	LastParams history.Floats `cbor:"last_params"`
	LastCentre history.Floats `cbor:"last_centre"`
	Centre     history.Floats `cbor:"centre"`

	// The rounds until which four of the tests are skipped.
	RepeatsCommonUntil uint64 `cbor:"repeats_usual_until"`
	TwinsCommonUntil   uint64 `cbor:"twins_usual_until"`
	LeapsCommonUntil   uint64 `cbor:"leaps_usual_until"`
	FrozenCommonUntil  uint64 `cbor:"frozen_usual_until"`

	Norms  history.Floats `cbor:"norms"`  // of the last gradients in rounds without a centre, oldest first
	Passed float64        `cbor:"passed"` // the last of them that was not flagged

	Opened  uint64    `cbor:"opened"`  // records so far
	Records []*Record `cbor:"records"` // sorted by client
}

// Record is what the tests remember of one client, beside its [history.Record].
// Its keys are numbers because there are many of them in every save. Those missing below 31 were used by format 1.
type Record struct {
	Client string `cbor:"1,keyasint"`
	Slot   uint64 `cbor:"2,keyasint,omitempty"` // its place in the others' Peers
	Count  uint64 `cbor:"4,keyasint,omitempty"` // gradients in rounds with a centre

	HighNorm float64    `cbor:"31,keyasint,omitempty"` // its largest ordinary norm, slowly forgotten
	Group    Membership `cbor:"32,keyasint,omitzero"`

	Habit    Habit   `cbor:"33,keyasint,omitzero"`
	Reach    float64 `cbor:"5,keyasint,omitempty"`  // its largest distance from the centre
	Bursts   uint64  `cbor:"34,keyasint,omitempty"` // gradients running
	Far      Excess  `cbor:"6,keyasint"`
	Restless Excess  `cbor:"7,keyasint"`

	Last     history.Floats `cbor:"10,keyasint,omitempty"`
	LastNorm float64        `cbor:"11,keyasint,omitempty"`
	Repeats  uint64         `cbor:"8,keyasint,omitempty"`  // gradients running that equal the last
	Swings   uint64         `cbor:"35,keyasint,omitempty"` // gradients in Swing
	Swing    float64        `cbor:"36,keyasint,omitempty"`
	Frozen   uint64         `cbor:"37,keyasint,omitempty"` // gradients running with far less than that
	Lulls    uint64         `cbor:"41,keyasint,omitempty"` // the longest such run that ended unflagged

	Twin    uint64   `cbor:"9,keyasint,omitempty"` // gradients running that equal another client's
	TwinRun *TwinRun `cbor:"38,keyasint,omitempty"`

	Moves      uint64  `cbor:"13,keyasint,omitempty"` // gradients compared with its running mean, since its last long absence
	Away       float64 `cbor:"14,keyasint,omitempty"`
	HasRisen   bool    `cbor:"39,keyasint,omitempty"` // its gradient has clearly risen along the parameters' way
	Falls      uint64  `cbor:"40,keyasint,omitempty"` // gradients since it began to fall along the parameters' way
	LossChange float64 `cbor:"19,keyasint,omitempty"`

	Turned  uint64         `cbor:"20,keyasint,omitempty"` // gradients since it reversed
	Reverse history.Floats `cbor:"21,keyasint,omitempty"` // the opposite of its running mean then
	Leeway  float64        `cbor:"22,keyasint,omitempty"` // how near to that they must be

	Compared   uint64         `cbor:"23,keyasint,omitempty"` // jitters compared with its peers'
	Peers      history.Floats `cbor:"24,keyasint,omitempty"` // the cosine with each
	Echo       float64        `cbor:"25,keyasint,omitempty"` // their sum
	EchoSquare float64        `cbor:"26,keyasint,omitempty"`
	EchoOdds   float64        `cbor:"27,keyasint,omitempty"`
}

// State returns the examiner's memory, which stays valid until the next round.
func (e *Examiner) State() State { return e.state }

// Restore returns an Examiner that goes on from a copy of state.
func Restore(s Settings, h *history.History, state State) *Examiner {
	e, width := New(s, h), s.Width()
	e.state = state
	e.state.LastParams, e.state.LastCentre, e.state.Centre = state.LastParams.CloneIf(width), state.LastCentre.CloneIf(width), state.Centre.CloneIf(width)
	e.state.Norms = slices.Clone(state.Norms[max(0, len(state.Norms)-streamLength):])
	e.state.Records = nil
	for _, saved := range state.Records {
		if saved == nil {
			continue
		}
		r := e.record(saved.Client)
		*r = *saved
		r.Last, r.Peers = saved.Last.CloneIf(width), slices.Clone(saved.Peers[:min(len(saved.Peers), peerSlots)])
		r.Reverse = saved.Reverse.CloneIf(width)
		if r.Reverse == nil {
			r.Turned = 0
		}
		if saved.TwinRun != nil {
			r.TwinRun = new(*saved.TwinRun)
		}
	}
	e.state.Opened = max(state.Opened, uint64(len(e.state.Records)))
	return e
}

// Rewind lowers the scales to those of an earlier state, whose model is in use again. Left at the heights of
// a run that diverged, they would excuse any attack for ever. The evidence against each client stays.
func (e *Examiner) Rewind(to State) {
	s := &e.state
	s.Peak, s.Recent, s.Spread, s.Bias = min(s.Peak, to.Peak), min(s.Recent, to.Recent), min(s.Spread, to.Spread), min(s.Bias, to.Bias)
	s.Jitter, s.PeakJitter, s.Pace = min(s.Jitter, to.Jitter), min(s.PeakJitter, to.PeakJitter), min(s.Pace, to.Pace)
	s.HighNorm, s.LastCentre = to.HighNorm, nil
	s.Norms, s.Passed = slices.Clone(to.Norms), to.Passed
	earlier := make(map[string]*Record, len(to.Records))
	for _, r := range to.Records {
		if r != nil {
			earlier[r.Client] = r
		}
	}
	for _, r := range s.Records {
		then := earlier[r.Client]
		if then == nil { // it has no habit yet for this model
			then, r.Count = &Record{}, 0
		}
		r.Reach, r.HighNorm, r.Habit = min(r.Reach, then.Reach), then.HighNorm, then.Habit
	}
}

func (e *Examiner) search(client string) (int, bool) {
	return slices.BinarySearchFunc(e.state.Records, client, func(r *Record, name string) int { return strings.Compare(r.Client, name) })
}

// record returns the client's record, which it opens if need be.
func (e *Examiner) record(client string) *Record {
	i, known := e.search(client)
	if !known {
		e.state.Records = slices.Insert(e.state.Records, i, &Record{Client: client, Slot: e.state.Opened % peerSlots})
		e.state.Opened++
	}
	return e.state.Records[i]
}

// Forget drops what the tests and the history know of client, so that only its future gradients can count against it.
func (e *Examiner) Forget(client string) {
	e.history.Forget(client)
	if i, known := e.search(client); known {
		r := e.state.Records[i]
		*r = Record{Client: client, Slot: r.Slot}
	}
}

// dropForgotten makes room when there are too many records, by dropping those of the clients that the history has let go.
func (e *Examiner) dropForgotten() {
	if len(e.state.Records) > e.settings.MaxRecords()+e.settings.Clients {
		e.state.Records = slices.DeleteFunc(e.state.Records, func(r *Record) bool { return e.history.Find(r.Client) == nil })
	}
}
