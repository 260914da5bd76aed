package store

// Experiment is the part of a snapshot that tells one run of a model from another, and says how good it is.
type Experiment struct {
	Number     int        `cbor:"number,omitempty"` // 0 for the first; see [Experiment.ID]
	Init       string     `cbor:"init,omitempty"`   // stands for the starting model; "" if that is unknown
	Evaluation Evaluation `cbor:"evaluation,omitempty"`
	Journal    Journal    `cbor:"journal,omitempty"`
	Lineages   []Lineage  `cbor:"lineages,omitempty"` // the latest last
}

// Lineage is one that has led to the state, and how far. A report on one of its rounds is still of use after a restart.
type Lineage struct {
	Name string `cbor:"name"`
	Last uint64 `cbor:"last"`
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
	// The latest rollback undid the rounds after UndoneAfter and before UndoneBefore, so none of them may become the best.
	UndoneAfter  uint64 `cbor:"undone_after,omitempty" json:"-"`
	UndoneBefore uint64 `cbor:"undone_before,omitempty" json:"-"`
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
