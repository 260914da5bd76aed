package experiment

import (
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/robustgd/robustgd/internal/store"
)

type countingStore struct {
	store.Model
	writes int
	whole  *store.Snapshot
}

func (c *countingStore) Attach(_ string, s *store.Snapshot) error {
	c.writes, c.whole = c.writes+1, s
	return nil
}

func (c *countingStore) Attachment(string) (*store.Snapshot, error) { return c.whole, nil }

// play has an episode in round 777 and the best model in round 1230.
func play(t *testing.T, rounds uint64, pace time.Duration) (*History, *countingStore) {
	h, m := NewHistory(), &countingStore{}
	for round := uint64(1); round <= rounds; round++ {
		row := Row{Round: round, Budget: 1}
		if round == 777 {
			row.Spent = 2
		}
		if h.Put(row); round%10 == 0 {
			row.Metrics, row.Improved = map[string]float64{"accuracy": 0.5}, round <= 1230
			h.Put(row)
		}
		if err := h.WriteIfDue(m, time.Duration(round)*pace); err != nil || len(h.rows) > MaxRows || len(h.changed) > 100*MaxRows {
			t.Fatalf("round %d: %d rows and a journal of %d bytes: %v", round, len(h.rows), len(h.changed), err)
		}
	}
	return h, m
}

func reload(t *testing.T, h *History, m store.Model, round uint64) []Row {
	loaded, err := LoadHistory(m, &store.Snapshot{Round: round, Experiment: store.Experiment{Journal: h.Journal()}})
	if err != nil {
		t.Fatal(err)
	}
	return loaded.rows
}

func TestAKillLosesNothingAtAnOrdinaryPace(t *testing.T) {
	h, m := play(t, 2999, time.Second)
	if !reflect.DeepEqual(reload(t, h, m, 2999), h.rows) {
		t.Error("the rows differ")
	}
	if rows := reload(t, NewHistory(), m, 2800); rows[len(rows)-1].Round != 2800 {
		t.Errorf("after a power cut back to round 2800, the last row is %+v", rows[len(rows)-1])
	}
}

func TestFastRoundsWaitForOneWriteASecond(t *testing.T) {
	if _, m := play(t, 2500, time.Millisecond); m.writes != 3 {
		t.Errorf("%d writes in 2.5 s", m.writes)
	}
}

func TestAFastRunIsBoundedAndHidesNeitherAnEpisodeNorTheBest(t *testing.T) {
	const rounds = 100_000
	h, m := play(t, rounds, time.Millisecond)
	if m.writes > writeBurst+8 {
		t.Errorf("%d writes in 100 s", m.writes)
	}
	for _, rows := range [][]Row{h.rows, reload(t, h, m, rounds)} {
		for _, round := range []uint64{777, 1230, rounds} {
			if !slices.ContainsFunc(rows, func(r Row) bool { return r.Round == round }) {
				t.Errorf("round %d is gone", round)
			}
		}
	}
}

func TestAKillLosesNothingOfAFastRun(t *testing.T) {
	for _, rounds := range []uint64{100, 999, 1001, 1700, 40_000} {
		h, m := play(t, rounds, time.Millisecond)
		late, _ := h.Row(h.rows[3].Round)
		late.Metrics = map[string]float64{"late": 1}
		for range 5000 {
			h.Put(late)
		}
		if !reflect.DeepEqual(reload(t, h, m, rounds), h.rows) || len(h.changed) > 200*MaxRows {
			t.Errorf("after %d rounds the rows differ, or the journal has grown to %d bytes", rounds, len(h.changed))
		}
	}
}
