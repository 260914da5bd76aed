package experiment

import (
	"cmp"
	"math/bits"
	"slices"
	"time"

	"github.com/fxamacker/cbor/v2"

	"github.com/robustgd/robustgd/internal/logs"
	"github.com/robustgd/robustgd/internal/store"
)

const (
	// MaxRows bounds a history.
	MaxRows = 1000
	// RecentRows counts the latest, which are never thinned.
	RecentRows = 300
	// stretches bounds the equal runs of rounds into which the older rows fall. Each keeps two rows at most.
	stretches = 256

	// journalBytes bounds the rows that each save of the state carries.
	journalBytes = 2048
	// The whole history is written once in writeInterval, after a burst of writeBurst.
	writeInterval, writeBurst = 15 * time.Second, 24
	// burstInterval spaces the writes of that burst. Each is synced, which takes as long as many small rounds.
	burstInterval = time.Second
)

// Row is how a model stood when a round opened. What is not known is NaN.
type Row struct {
	_            struct{}           `cbor:",toarray"`
	Round        uint64             `json:"round"`
	Time         Moment             `json:"ts"`
	Loss         float64            `json:"loss"`
	Spent        float64            `json:"spent"`
	Budget       float64            `json:"budget"`
	GradientNorm float64            `json:"gradient_norm"`
	Metrics      map[string]float64 `json:"metrics,omitempty"`
	Improved     bool               `cbor:"improved" json:"-"` // its model became the best
}

// Moment is a Unix time in milliseconds.
type Moment int64

func (m Moment) String() string { return time.UnixMilli(int64(m)).UTC().Format(logs.TimeLayout) }

// MarshalText writes the time as the log does.
func (m Moment) MarshalText() ([]byte, error) { return []byte(m.String()), nil }

// UnmarshalText reads what MarshalText wrote.
func (m *Moment) UnmarshalText(text []byte) error {
	t, err := time.Parse(time.RFC3339, string(text))
	*m = Moment(t.UnixMilli())
	return err
}

// History is an experiment's rounds, thinned to [MaxRows].
//
// All of it is an attachment, which is written seldom. The rows since then go with each save of the state, in a
// journal, and so cost no write of their own. If rounds come too fast for the journal, it is thinned, and a kill loses detail.
type History struct {
	id      int
	rows    []Row // by rising round
	journal store.Journal
	bytes   int           // of the journal's rows
	lossy   bool          // the journal has been thinned
	spacing time.Duration // in place of writeInterval, if it is longer
	paidAt  time.Duration // when the writes so far will have been due, at one in each writeInterval
	restsTo time.Duration // no write follows a save before then
}

// LoadHistory returns the history that leads to a snapshot. If its attachment cannot be read, that error comes
// with the rows that the snapshot itself has.
func LoadHistory(m store.Model, s *store.Snapshot) (*History, error) {
	h := &History{id: s.Experiment.ID(), journal: s.Experiment.Journal}
	whole, err := historyPart.read(m, h.id)
	if whole != nil {
		h.replay(whole.Experiment.Journal.Rows)
		if generation := whole.Experiment.Journal.Generation; generation > h.journal.Generation {
			h.journal = store.Journal{Generation: generation}
		}
	}
	h.replay(h.journal.Rows)
	for _, row := range h.journal.Rows {
		h.bytes += len(row)
	}
	at, _ := h.find(s.Round + 1) // a power cut may have undone rounds
	h.rows = h.rows[:at]
	return h, err
}

// NewHistory returns that of a model's first experiment, before its first round.
func NewHistory() *History { return &History{id: 1} }

func (h *History) replay(encoded [][]byte) {
	for _, data := range encoded {
		var row Row
		if cbor.Unmarshal(data, &row) == nil { // it has passed a checksum
			h.apply(row)
		}
	}
}

func (h *History) find(round uint64) (int, bool) {
	return slices.BinarySearchFunc(h.rows, round, func(r Row, round uint64) int { return cmp.Compare(r.Round, round) })
}

// Row returns that of a round, if it is kept.
func (h *History) Row(round uint64) (Row, bool) {
	if at, found := h.find(round); found {
		return h.rows[at], true
	}
	return Row{}, false
}

// From returns a copy of the rows from a round on. Their metrics are shared, and never change.
func (h *History) From(round uint64) []Row {
	at, _ := h.find(round)
	return slices.Clone(h.rows[at:])
}

// Put replaces the row of a round. One without metrics is a step's, and ends the history.
func (h *History) Put(row Row) {
	h.apply(row)
	if h.bytes >= journalBytes { // the write that was due has not come
		rows := h.journal.Rows
		h.journal.Rows, h.bytes, h.lossy = nil, 0, true
		for i := 1; i < len(rows); i += 2 {
			h.note(rows[i])
		}
	}
	h.note(encode(row))
}

func (h *History) note(encoded []byte) {
	h.journal.Rows, h.bytes = append(h.journal.Rows, encoded), h.bytes+len(encoded)
}

func encode(row Row) []byte {
	data, _ := cbor.Marshal(row) // its type has a CBOR form
	return data
}

func (h *History) apply(row Row) {
	switch at, found := h.find(row.Round); {
	case row.Metrics == nil:
		h.rows = append(h.rows[:at], row)
	case found:
		h.rows[at] = row
	default:
		h.rows = slices.Insert(h.rows, at, row)
	}
	if len(h.rows) > MaxRows {
		h.rows = thin(h.rows)
	}
}

// thin keeps two rows of each stretch: the one that spent most of its budget, so that no episode is hidden, and one
// with figures, by choice that of a best model.
func thin(rows []Row) (kept []Row) {
	older, recent := rows[:len(rows)-RecentRows], rows[len(rows)-RecentRows:]
	shift := bits.Len64((older[len(older)-1].Round - older[0].Round) / stretches)
	for len(older) > 0 {
		end, worst, scored := 0, 0, -1
		for ; end < len(older) && older[end].Round>>shift == older[0].Round>>shift; end++ {
			row := older[end]
			if row.overspent() > older[worst].overspent() {
				worst = end
			}
			if row.Metrics != nil && (scored < 0 || row.Improved) {
				scored = end
			}
		}
		for i, row := range older[:end] {
			if i == worst || i == scored {
				kept = append(kept, row)
			}
		}
		older = older[end:]
	}
	return append(kept, recent...)
}

func (r Row) overspent() float64 {
	if share := r.Spent / r.Budget; share > 0 { // and so not NaN
		return share
	}
	return 0
}

// Journal returns what the next save of the state must carry.
func (h *History) Journal() store.Journal { return h.journal }

// WriteIfDue follows a save of the state.
func (h *History) WriteIfDue(m store.Model, now time.Duration) error {
	if h.bytes < journalBytes && !h.lossy || now < h.restsTo {
		return nil
	}
	h.restsTo = now + burstInterval
	return h.writeWithin(writeBurst, m, now)
}

// Secure comes before the history is given to an operator, so that a kill does not take back what was shown.
// It has a burst of its own.
func (h *History) Secure(m store.Model, now time.Duration) error {
	if !h.lossy {
		return nil
	}
	return h.writeWithin(2*writeBurst, m, now)
}

// Allow spaces the writes so that they take about 3 % of so many bytes a day.
func (h *History) Allow(daily int64) {
	const wholeBytes = 50e3
	h.spacing = time.Duration(float64(24*time.Hour) * wholeBytes / (0.03 * float64(daily)))
}

func (h *History) writeWithin(burst int, m store.Model, now time.Duration) error {
	interval := max(writeInterval, h.spacing)
	if h.paidAt-now >= time.Duration(burst)*interval {
		return nil
	}
	h.paidAt = max(h.paidAt, now) + interval
	return h.write(m)
}

// Complete follows the last save before a stop, and writes what the journal had no room for.
func (h *History) Complete(m store.Model) error {
	if !h.lossy {
		return nil
	}
	return h.write(m)
}

func (h *History) write(m store.Model) error {
	whole := &store.Snapshot{}
	journal := &whole.Experiment.Journal
	journal.Generation = h.journal.Generation + 1
	for _, row := range h.rows {
		journal.Rows = append(journal.Rows, encode(row))
	}
	err := m.Attach(historyPart.of(h.id), whole)
	if err == nil {
		h.journal, h.bytes, h.lossy = store.Journal{Generation: journal.Generation}, 0, false
	}
	return err
}
