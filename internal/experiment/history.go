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

	// journalBytes is the size of a journal at which the whole history is due to be written.
	journalBytes = 2048
	// maxRepeats bounds the bytes by which repeated reports on the same rounds may lengthen a journal that is not written.
	maxRepeats = 64 << 10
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

	attached bool // the attachment has it as it is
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
// All of it is an attachment, which is written seldom. What has changed since goes with each save of the state, in a
// journal, and so costs no write of its own.
type History struct {
	id   int
	rows []Row // by rising round

	generation uint64
	attached   []uint64 // the rounds that the attachment has,
	dropped    []uint64 // and those of them that have been thinned out
	changed    []byte   // the encoded rows that it lacks; a later one replaces an earlier
	rewritten  int      // the length of changed after the last rewriteJournal

	spacing time.Duration // in place of writeInterval, if it is longer
	paidAt  time.Duration // when the writes so far will have been due, at one in each writeInterval
	restsTo time.Duration // no write follows a save before then
}

// LoadHistory returns the history that leads to a snapshot. If its attachment cannot be read, that error comes
// with the rows that the snapshot itself has.
func LoadHistory(m store.Model, s *store.Snapshot) (*History, error) {
	h, journal := &History{id: s.Experiment.ID()}, s.Experiment.Journal
	whole, err := historyPart.read(m, h.id)
	if whole != nil {
		h.replay(whole.Experiment.Journal.Rows)
		h.markAttached()
		if generation := whole.Experiment.Journal.Generation; generation > journal.Generation {
			journal = store.Journal{Generation: generation}
		}
	}
	h.generation = journal.Generation
	h.rows = slices.DeleteFunc(h.rows, func(r Row) bool { return slices.Contains(journal.Dropped, r.Round) })
	h.replay(journal.Rows)
	at, _ := h.find(s.Round + 1) // a power cut may have undone rounds
	h.rows = h.rows[:at]
	h.rewriteJournal()
	return h, err
}

// NewHistory returns that of a model's first experiment, before its first round.
func NewHistory() *History { return &History{id: 1} }

func (h *History) replay(encoded [][]byte) {
	for rest := slices.Concat(encoded...); len(rest) > 0; {
		var row Row
		var err error
		if rest, err = cbor.UnmarshalFirst(rest, &row); err != nil { // it has passed a checksum
			return
		}
		h.apply(row)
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

// Put adds or replaces the row of a round.
func (h *History) Put(row Row) {
	row.attached = false
	h.apply(row)
	if len(h.rows) > MaxRows {
		h.rows = thin(h.rows)
		h.rewriteJournal()
		return
	}
	h.changed = appendRow(h.changed, row)
	if len(h.changed) > 2*h.rewritten+maxRepeats {
		h.rewriteJournal()
	}
}

// rewriteJournal makes the shortest one that leads from the attachment to the rows.
func (h *History) rewriteJournal() {
	h.changed = h.changed[:0]
	for _, row := range h.rows {
		if !row.attached {
			h.changed = appendRow(h.changed, row)
		}
	}
	h.rewritten = len(h.changed)
	h.dropped = slices.DeleteFunc(slices.Clone(h.attached), func(round uint64) bool {
		row, kept := h.Row(round)
		return kept && row.attached
	})
}

func (h *History) markAttached() {
	h.attached = h.attached[:0]
	for i, row := range h.rows {
		h.rows[i].attached, h.attached = true, append(h.attached, row.Round)
	}
}

func appendRow(encoded []byte, row Row) []byte {
	data, _ := cbor.Marshal(row) // its type has a CBOR form
	return append(encoded, data...)
}

func (h *History) apply(row Row) {
	if at, found := h.find(row.Round); found {
		h.rows[at] = row
	} else {
		h.rows = slices.Insert(h.rows, at, row)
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

// Journal returns what the next save of the state must carry. It is valid until the history changes.
func (h *History) Journal() store.Journal {
	return store.Journal{Generation: h.generation, Rows: [][]byte{h.changed}, Dropped: h.dropped}
}

// Allow spaces the writes so that they take about 3 % of so many bytes a day.
func (h *History) Allow(daily int64) {
	const wholeBytes = 50e3
	h.spacing = time.Duration(float64(24*time.Hour) * wholeBytes / (0.03 * float64(daily)))
}

// WriteIfDue follows a save of the state.
func (h *History) WriteIfDue(m store.Model, now time.Duration) error {
	interval := max(writeInterval, h.spacing)
	if len(h.changed) < journalBytes || now < h.restsTo || h.paidAt-now >= writeBurst*interval {
		return nil
	}
	h.restsTo, h.paidAt = now+burstInterval, max(h.paidAt, now)+interval
	var encoded []byte
	for _, row := range h.rows {
		encoded = appendRow(encoded, row)
	}
	whole := &store.Snapshot{}
	whole.Experiment.Journal = store.Journal{Generation: h.generation + 1, Rows: [][]byte{encoded}}
	if err := m.Attach(historyPart.of(h.id), whole); err != nil {
		return err
	}
	h.generation++
	h.markAttached()
	h.rewriteJournal()
	return nil
}
