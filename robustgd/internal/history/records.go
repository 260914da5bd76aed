package history

import (
	"cmp"
	"math"
	"slices"
	"strings"
)

// minRecords is how many clients are remembered, however small the rounds.
const minRecords = 256

// State is all that a [History] remembers. Its size does not grow with the model or with the names ever seen.
type State struct {
	Rounds  uint64    `cbor:"rounds"`
	Points  []Point   `cbor:"points,omitempty"` // of the last rounds, newest first
	Records []*Record `cbor:"records"`          // sorted by client
	Origin  Floats    `cbor:"origin,omitempty"` // the sketch of the first parameters
	Loss    Loss      `cbor:"loss"`

	// The values of Rounds at the last judgement with a client on probation, and from which the next probation may begin.
	LastProbation uint64 `cbor:"last_probation,omitempty"`
	NextProbation uint64 `cbor:"next_probation,omitempty"`
	// BlindUntil is the value of Rounds before which nobody is on probation, because a round had too few losses.
	BlindUntil uint64 `cbor:"blind_until,omitempty"`

	// HonestLength is the length of mean that some honest client was sure to reach at the last judgement.
	HonestLength float64 `cbor:"honest_length,omitempty"`
	// Slowly fading peaks: of the median client's descent, and of HonestLength.
	PeakDescent float64 `cbor:"accord,omitempty"`
	PeakLength  float64 `cbor:"longest,omitempty"`

	// The value of Rounds at the last report of ignored clients, and the rounds that must pass before the next.
	Reported uint64 `cbor:"reported,omitempty"`
	Pause    uint64 `cbor:"pause,omitempty"`
}

// Point is the sketch of one round's parameters.
type Point struct {
	_      struct{} `cbor:",toarray"`
	Round  uint64
	Sketch Floats
}

// Record is what is remembered of one client. Its keys are numbers because there are many of them in every save.
type Record struct {
	Client string `cbor:"1,keyasint"`
	Seen   uint64 `cbor:"2,keyasint,omitempty"` // the value of Rounds at its last gradient
	Count  uint64 `cbor:"3,keyasint,omitempty"` // gradients in Mean

	Mean       Floats `cbor:"4,keyasint,omitempty"` // running mean of its clipped sketches
	MeanParams Floats `cbor:"5,keyasint,omitempty"` // running mean of the parameters that they were taken at

	// Running means of the cosine between the moves from Mean and from MeanParams, and of its square.
	Cosine       float64 `cbor:"6,keyasint,omitempty"`
	CosineSquare float64 `cbor:"7,keyasint,omitempty"`

	// Distrust is the part of its weight, from 0 to 1, that the default rule takes away.
	Distrust float64 `cbor:"8,keyasint,omitempty"`

	Deviation float64 `cbor:"9,keyasint,omitempty"`  // running mean of a sketch's distance from Mean
	Gain      float64 `cbor:"10,keyasint,omitempty"` // how far its loss has fallen: the sum of −Mean·(the move of MeanParams), slowly fading
	Path      float64 `cbor:"11,keyasint,omitempty"` // the most that Gain could be: the same sum of their lengths' products

	WithParams float64 `cbor:"16,keyasint,omitempty"` // the inner product of Mean and MeanParams, without the sketches' error
	Shortest   float64 `cbor:"17,keyasint,omitempty"` // the least length of Mean at a judgement

	// Agreement is the mean cosine between its Mean and each other client's.
	Agreement float64 `cbor:"13,keyasint,omitempty"`
	// Stature is how many times longer than honest ones its gradients have been, while its Agreement was positive.
	Stature float64 `cbor:"14,keyasint,omitempty"`

	Part      `cbor:"12,keyasint,omitzero"`
	Probation `cbor:"15,keyasint,omitzero"`
}

// Slope is how surely the client's gradient rises along the way that the parameters move, in standard deviations.
// That of a convex loss rises whatever the data, and a flipped one falls.
func (r *Record) Slope() float64 {
	if r.CosineSquare <= 0 {
		return 0
	}
	return r.Cosine / math.Sqrt(r.CosineSquare*slopeRate/2)
}

// State returns the history's memory, which stays valid until the next round.
func (h *History) State() State { return h.state }

// Restore returns a History that goes on from a copy of state. A record that no History could have saved starts afresh.
func Restore(s Settings, state State) *History {
	h := New(s)
	h.state.Rounds, h.state.Reported, h.state.Pause = state.Rounds, state.Reported, state.Pause
	if math.Abs(state.PeakDescent)+math.Abs(state.PeakLength)+math.Abs(state.HonestLength) <= math.MaxFloat64 {
		h.state.PeakDescent, h.state.PeakLength, h.state.HonestLength = state.PeakDescent, state.PeakLength, state.HonestLength
	}
	h.state.Origin = state.Origin.CloneIf(s.Width())
	h.state.LastProbation, h.state.NextProbation, h.state.BlindUntil = state.LastProbation, state.NextProbation, state.BlindUntil
	if l := state.Loss; math.Abs(l.First+l.Recent+l.Noise+l.Best+l.Average) <= math.MaxFloat64 {
		h.state.Loss = l
	}
	for _, p := range state.Points[:min(len(state.Points), s.points())] {
		p.Sketch = p.Sketch.CloneIf(s.Width())
		if p.Sketch != nil {
			h.state.Points = append(h.state.Points, p)
		}
	}
	for _, saved := range state.Records {
		if saved == nil {
			continue
		}
		r := h.record(saved.Client)
		*r = *saved
		r.Mean, r.MeanParams = saved.Mean.CloneIf(s.Width()), saved.MeanParams.CloneIf(s.Width())
		inRange := r.Distrust >= 0 && r.Distrust <= 1 && r.Benefit >= 0 && r.Benefit <= 1 && math.Abs(r.Cosine) <= 2 && r.CosineSquare <= 2 &&
			math.Abs(r.Deviation+r.Gain+r.Path+r.WithParams+r.Shortest+r.Agreement+r.Stature+r.Share+r.Kept) <= math.MaxFloat64
		if (r.Mean == nil || r.MeanParams == nil) != (r.Count == 0) || !inRange {
			r.reset()
		}
	}
	return h
}

// Records returns the clients that are remembered, sorted by name.
func (h *History) Records() []*Record { return h.state.Records }

// Find returns the client's record, or nil.
func (h *History) Find(client string) *Record {
	if i, known := h.search(client); known {
		return h.state.Records[i]
	}
	return nil
}

// Forget drops what is known of client, so that only its future gradients can count against it.
func (h *History) Forget(client string) {
	if r := h.Find(client); r != nil {
		r.reset()
	}
}

// Rewind forgets the running means, after the model has gone back from a run whose gradients may have been absurd.
// The slopes stay, and so does the distrust until the next judgement.
func (h *History) Rewind() {
	h.state.PeakLength, h.state.HonestLength = 0, 0
	if h.state.Loss.Count > 0 {
		h.state.Loss = lossFrom(h.state.Loss.First)
	}
	for _, r := range h.state.Records {
		r.Began, r.Benefit, r.WithParams, r.Shortest = 0, 0, 0, 0
		r.Count, r.Mean, r.MeanParams, r.Deviation, r.Gain, r.Path = 0, nil, nil, 0, 0, 0
	}
}

// reset leaves an alert that the client is ignored for [History.Review] to end.
func (r *Record) reset() { *r = Record{Client: r.Client, Seen: r.Seen, Part: Part{Ignored: r.Ignored}} }

func (h *History) search(client string) (int, bool) {
	return slices.BinarySearchFunc(h.state.Records, client, func(r *Record, name string) int { return strings.Compare(r.Client, name) })
}

// record returns the client's record, which it opens if need be.
func (h *History) record(client string) *Record {
	i, known := h.search(client)
	if !known {
		h.state.Records = slices.Insert(h.state.Records, i, &Record{Client: client})
	}
	return h.state.Records[i]
}

// forgetOldest makes room when there are too many records. Clients that came only once go first,
// so that a stream of new names cannot wipe out what is known of a regular.
func (h *History) forgetOldest() {
	records, limit := h.state.Records, h.settings.MaxRecords()
	if len(records) <= limit {
		return
	}
	regular := func(r *Record) int {
		if r.Count > 1 && h.state.Rounds-r.Seen < minRecords {
			return 1
		}
		return 0
	}
	slices.SortStableFunc(records, func(a, b *Record) int {
		return cmp.Or(cmp.Compare(regular(b), regular(a)), cmp.Compare(b.Seen, a.Seen))
	})
	records = slices.Delete(records, limit*7/8, len(records))
	slices.SortFunc(records, func(a, b *Record) int { return strings.Compare(a.Client, b.Client) })
	h.state.Records = records
}
