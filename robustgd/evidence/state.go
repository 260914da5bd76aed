package evidence

import (
	"cmp"
	"slices"
	"strings"
)

// State is all that an [Examiner] remembers. Its size does not grow with the model or with the names ever seen.
type State struct {
	Rounds  uint64    `cbor:"rounds"`
	Spread  float64   `cbor:"spread"` // running mean of the honest distance from the centre
	Peak    float64   `cbor:"peak"`   // the largest typical norm so far
	Params  Sketch    `cbor:"params"` // running mean
	Norms   Sketch    `cbor:"norms"`  // of the last gradients in rounds without a centre, oldest first
	Passed  float64   `cbor:"passed"` // the last of them that was not flagged
	Records []*Record `cbor:"records"`
}

// Record is what is remembered of one client.
type Record struct {
	Client string  `cbor:"client"`
	Seen   uint64  `cbor:"seen"`  // the value of Rounds at its last gradient
	Count  uint64  `cbor:"count"` // gradients compared with their peers
	Far    float64 `cbor:"far"`
	Twin   uint64  `cbor:"twin,omitempty"` // rounds running
	Mean   Sketch  `cbor:"mean"`           // running mean; empty until its second gradient
	Slope  Trend   `cbor:"slope"`
}

// Trend is a running mean that knows its own error.
type Trend struct {
	Count  uint64  `cbor:"n"`
	Mean   float64 `cbor:"m"`
	Square float64 `cbor:"s"`
}

// State returns the examiner's memory, which stays valid until the next round.
func (e *Examiner) State() State { return e.state }

// Restore returns an Examiner that goes on from state.
func Restore(s Settings, state State) *Examiner {
	e := New(s)
	e.state = state
	e.state.Params = e.restoreSketch(state.Params)
	e.state.Norms = slices.Clone(state.Norms[max(0, len(state.Norms)-streamLength):])
	e.state.Records = nil
	for _, saved := range state.Records {
		if saved != nil {
			r := e.record(saved.Client)
			*r = *saved
			r.Mean = e.restoreSketch(saved.Mean)
		}
	}
	return e
}

func (e *Examiner) restoreSketch(saved Sketch) Sketch {
	if len(saved) != e.sketcher.width {
		return nil
	}
	return slices.Clone(saved)
}

func (e *Examiner) find(client string) (int, bool) {
	return slices.BinarySearchFunc(e.state.Records, client, func(r *Record, name string) int { return strings.Compare(r.Client, name) })
}

func (e *Examiner) record(client string) *Record {
	i, known := e.find(client)
	if !known {
		e.state.Records = slices.Insert(e.state.Records, i, &Record{Client: client})
	}
	return e.state.Records[i]
}

// Forget drops what is known of client, so that only its future gradients can count against it.
func (e *Examiner) Forget(client string) {
	if i, known := e.find(client); known {
		e.state.Records[i] = &Record{Client: client, Seen: e.state.Records[i].Seen}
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
