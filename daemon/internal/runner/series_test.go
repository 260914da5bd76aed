package runner

import (
	"slices"
	"testing"
	"time"
)

func TestTheSeriesIsBoundedAndKeepsAnEpisode(t *testing.T) {
	const episode = 777
	var s series
	if got := s.snapshot(0); len(got.Recent)+len(got.Whole) > 0 {
		t.Errorf("it begins with %v", got)
	}
	for round := uint64(1); round <= 100_000; round++ {
		v := Point{Vitals: Vitals{Round: round, Budget: 1}, at: time.Duration(round) * time.Minute}
		if round == episode {
			v.Spent = 5
		}
		if s.add(v); round > 5*seriesPoints && round%997 != 0 {
			continue
		}

		got := s.snapshot(time.Duration(round) * time.Minute)
		for i, p := range got.Recent {
			if want := round - min(round, seriesPoints) + 1 + uint64(i); p.Round != want {
				t.Fatalf("after round %d, recent point %d is of round %d, want %d", round, i, p.Round, want)
			}
		}
		if n := uint64(len(got.Recent)); n != min(round, seriesPoints) || (round <= seriesPoints) != (got.Whole == nil) {
			t.Fatalf("after round %d there are %d recent points and %d others", round, n, len(got.Whole))
		}
		if got.Whole == nil {
			continue
		}
		n := len(got.Whole)
		if n < seriesPoints/2 || n > seriesPoints+1 || got.Whole[n-1].Round != round {
			t.Fatalf("after round %d there are %d points, up to round %d", round, n, got.Whole[n-1].Round)
		}
		var before uint64
		for _, p := range got.Whole {
			if p.Round <= before || p.Round-before > 4*round/seriesPoints {
				t.Fatalf("after round %d, a point of round %d follows one of %d", round, p.Round, before)
			}
			before = p.Round
		}
		if round >= episode && !slices.ContainsFunc(got.Whole, func(p Point) bool { return p.Spent == 5 && p.Age == 60*float64(round-episode) }) {
			t.Fatalf("after round %d the episode is gone", round)
		}
	}
}

func BenchmarkSeries(b *testing.B) {
	var s series
	for round := uint64(0); b.Loop(); round++ {
		s.add(Point{Vitals: Vitals{Round: round, Budget: 1}})
	}
}
