package runner

import (
	"slices"
	"time"

	"github.com/robustgd/robustgd/robustgd"
)

// seriesPoints bounds each half of a [Series]. It is even.
const seriesPoints = 300

// Vitals are the engine's without their MarshalJSON, which would speak for the whole of a [Point].
type Vitals robustgd.Vitals

// Point is how a model stood after one round.
type Point struct {
	Vitals
	Age float64 `json:"age"` // in seconds, and not a date, since a gateway's clock may be wrong
	at  time.Duration
}

// Series is a model's course since the process started, oldest first.
type Series struct {
	Recent []Point `json:"recent"` // each of the last rounds
	// Whole has a point for each of some equal stretches of rounds: the one that spent most of its budget,
	// so that thinning hides no episode. The latest round ends it. It is empty while Recent holds every round.
	Whole []Point `json:"whole"`
}

type series struct {
	added  uint64
	recent [seriesPoints]Point // a ring
	whole  [seriesPoints]Point
	halved uint // each point of whole stands for 2^halved rounds
}

func (s *series) add(p Point) {
	s.recent[s.added%seriesPoints] = p
	if s.added>>s.halved == seriesPoints {
		for i := range seriesPoints / 2 {
			s.whole[i] = worse(s.whole[2*i], s.whole[2*i+1])
		}
		s.halved++
	}
	at := s.added >> s.halved
	if s.added > at<<s.halved {
		p = worse(s.whole[at], p)
	}
	s.whole[at] = p
	s.added++
}

func worse(earlier, later Point) Point {
	if later.Spent/later.Budget > earlier.Spent/earlier.Budget {
		return later
	}
	return earlier
}

func (s *series) snapshot(now time.Duration) Series {
	copied := s.inOrder()
	for _, points := range [][]Point{copied.Recent, copied.Whole} {
		for i := range points {
			points[i].Age = (now - points[i].at).Round(time.Second).Seconds()
		}
	}
	return copied
}

func (s *series) inOrder() Series {
	if s.added <= seriesPoints {
		return Series{Recent: slices.Clone(s.recent[:s.added])}
	}
	oldest, last := s.added%seriesPoints, s.added-1
	whole := slices.Clone(s.whole[:last>>s.halved+1])
	if latest := s.recent[last%seriesPoints]; whole[len(whole)-1].Round != latest.Round {
		whole = append(whole, latest)
	}
	return Series{Recent: slices.Concat(s.recent[oldest:], s.recent[:oldest]), Whole: whole}
}
