package params

import (
	"bytes"
	"fmt"
	"slices"
	"testing"

	"github.com/robustgd/robustgd/transport"
)

func publish(s *Store, number uint64) {
	s.Publish(number, []float32{float32(number), 2, 3}, nil, false, 4)
}

func numbers(s *Store) (held []uint64) {
	for _, r := range s.rounds {
		held = append(held, r.Number)
	}
	return held
}

func read(s *Store, client string, number uint64) {
	r := s.Find(number)
	s.Reading(client, r)
	r.Release()
}

func TestEveryRunEncodesAsItsFrame(t *testing.T) {
	var s Store
	var scratch []byte
	values := []float32{1, 2, 3, 4, 5}
	for _, finished := range []bool{false, true} {
		s.Publish(1, values, nil, finished, 3)
		r := s.Open()
		for offset := range values {
			for count := 1; count <= 6; count++ {
				want := transport.Frame{Round: 1, Total: 5, Offset: offset, Loss: transport.NoLoss(), Finished: finished, Values: values[offset:min(offset+count, 5)]}
				if got := r.Frame(&scratch, offset, count); !bytes.Equal(got, want.Append(nil)) {
					t.Fatalf("got %x for %+v", got, want)
				}
			}
		}
		r.Release()
	}
}

func TestALineageLastsWhileNumbersKeepTheirValues(t *testing.T) {
	var s Store
	var before string
	for i, c := range []struct {
		number uint64
		value  float32
		anew   bool
	}{{5, 1, true}, {6, 2, false}, {6, 2, false}, {9, 2, false}, {9, 3, true}, {10, 1, false}, {6, 2, true}} {
		s.Publish(c.number, []float32{c.value}, nil, false, 3)
		r := s.Open()
		if anew := r.Lineage != before; anew != c.anew || anew && len(s.rounds) != 1 {
			t.Errorf("step %d: a new lineage is %v, and rounds %v are held", i, anew, numbers(&s))
		}
		before = r.Lineage
		r.Release()
	}
}

func TestASlowDownloadOutlastsAnyNumberOfRounds(t *testing.T) {
	var s Store
	publish(&s, 0)
	read(&s, "slow", 0)
	for number := uint64(1); number <= 100; number++ {
		publish(&s, number)
		read(&s, "quick", number)
	}
	if held := numbers(&s); !slices.Equal(held, []uint64{0, 99, 100}) || s.rounds[0].Values[0] != 0 {
		t.Fatalf("rounds %v are held, the first with %v", held, s.rounds[0].Values)
	}
	s.Reading("slow", nil)
	publish(&s, 101)
	if held := numbers(&s); !slices.Equal(held, []uint64{100, 101}) {
		t.Fatalf("rounds %v are held after the download", held)
	}
}

func TestReadersThatHaveStoppedGiveWayAndKeepTheirValues(t *testing.T) {
	var s Store
	var stopped []*Round
	for number := range uint64(20) {
		publish(&s, number)
		read(&s, fmt.Sprint("stopped-", number), number)
		read(&s, "moving", 0)
		stopped = append(stopped, s.Open())
	}
	if held := numbers(&s); !slices.Equal(held, []uint64{0, 17, 18, 19}) {
		t.Fatalf("rounds %v are held", held)
	}
	for i, r := range stopped {
		if dropped := r.Dropped().Err() != nil; dropped != (i > 0 && i < 17) || r.Values[0] != float32(i) {
			t.Errorf("round %d: dropped is %v, and it has %v", i, dropped, r.Values)
		}
	}
}

func TestRoundsReuseTwoBuffers(t *testing.T) {
	var s Store
	buffers := map[*float32]bool{}
	for number := range uint64(10) {
		publish(&s, number)
		buffers[&s.open().Values[0]] = true
	}
	if len(buffers) != 2 {
		t.Fatalf("%d buffers were used", len(buffers))
	}
}
