package store

// Experiment is the part of a snapshot that tells one run of a model from another, and says how good it is.
type Experiment struct {
	Number     int        `cbor:"number,omitempty"` // 0 for the first; see [Experiment.ID]
	Init       string     `cbor:"init,omitempty"`   // stands for the starting model; "" if that is unknown
	Evaluation Evaluation `cbor:"evaluation,omitempty"`
	Journal    Journal    `cbor:"journal,omitempty"`
}

// ID counts a model's experiments from 1.
func (e Experiment) ID() int { return max(e.Number, 1) }

// Evaluation is what evaluators have reported.
type Evaluation struct {
	Metrics map[string]float64 `cbor:"metrics,omitempty" json:"metrics"` // the newest figure of each name,
	Rounds  map[string]uint64  `cbor:"rounds,omitempty" json:"rounds"`   // and the round that it is for
	Best    *Score             `cbor:"best,omitempty" json:"best,omitzero"`
	// Unimproved counts the rounds that were scored since the best.
	Unimproved int `cbor:"unimproved,omitempty" json:"unimproved"`
}

// Score is the figure by which a round's model is judged.
type Score struct {
	Metric string  `cbor:"metric" json:"metric"`
	Value  float64 `cbor:"value" json:"value"`
	Round  uint64  `cbor:"round" json:"round"`
}

// Journal holds encoded rows of the history. In a model's state they are those that its attachment lacks.
type Journal struct {
	Generation uint64   `cbor:"generation,omitempty"` // counts the writes of that attachment
	Rows       [][]byte `cbor:"rows,omitempty"`       // each a sequence of them
	Dropped    []uint64 `cbor:"dropped,omitempty"`    // the rounds of that attachment that have been thinned out
}
