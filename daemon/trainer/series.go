package trainer

import (
	"slices"

	"github.com/robustgd/robustgd/robustgd"
)

// seriesPoints bounds each half of a [Series]. It is even.
const seriesPoints = 300

// Series is a model's course since the process started, oldest first.
type Series struct {
	Recent []robustgd.Vitals `json:"recent"` // each of the last rounds
	// Whole has a point for each of some equal stretches of rounds: the one that spent most of its budget,
	// so that thinning hides no episode. The latest round ends it. It is empty while Recent holds every round.
	Whole []robustgd.Vitals `json:"whole"`
}

type series struct {
	added  uint64
	recent [seriesPoints]robustgd.Vitals // a ring
	whole  [seriesPoints]robustgd.Vitals
	halved uint // each point of whole stands for 2^halved rounds
}

func (s *series) add(v robustgd.Vitals) {
	s.recent[s.added%seriesPoints] = v
	if s.added>>s.halved == seriesPoints {
		for i := range seriesPoints / 2 {
			s.whole[i] = worse(s.whole[2*i], s.whole[2*i+1])
		}
		s.halved++
	}
	at := s.added >> s.halved
	if s.added > at<<s.halved {
		v = worse(s.whole[at], v)
	}
	s.whole[at] = v
	s.added++
}

func worse(earlier, later robustgd.Vitals) robustgd.Vitals {
	if later.Spent/later.Budget > earlier.Spent/earlier.Budget {
		return later
	}
	return earlier
}

func (s *series) snapshot() Series {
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
