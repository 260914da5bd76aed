package fleet

import (
	"slices"

	"github.com/robustgd/robustgd/internal/simd"
	"github.com/robustgd/robustgd/robustgd"
	"github.com/robustgd/robustgd/robustgd/alert"
)

// Result is the outcome of a scenario.
type Result struct {
	Point
	Size        int                 `json:"size"`
	Stopped     string              `json:"stopped,omitzero"` // why it ended early
	Tolerate    int                 `json:"tolerate"`
	Attackers   []string            `json:"attackers"`
	Suspects    []string            `json:"suspects"`           // everyone who was ever named
	Identical   []string            `json:"identical,omitzero"` // reported as twins, without blame
	Quarantined []string            `json:"quarantined"`
	Named       map[string]Naming   `json:"named"`
	Alerts      map[alert.Event]int `json:"alerts"`
	Trace       []Point             `json:"trace,omitzero"`
}

// Point is the state of training after some rounds.
type Point struct {
	Rounds   uint64  `json:"rounds"`
	Accuracy float64 `json:"accuracy"`
	Spent    float64 `json:"spent"`
	Budget   float64 `json:"budget"`
}

// Naming is the first time that a client became a suspect.
type Naming struct {
	Round  uint64 `json:"round"`
	Reason string `json:"reason"`
}

func (s *simulation) newResult() Result {
	r := Result{Size: s.Model.Size, Tolerate: s.engine.Plan().Round.Tolerate, Named: map[string]Naming{}, Alerts: map[alert.Event]int{}}
	for _, d := range s.devices {
		if d.hostile {
			r.Attackers = append(r.Attackers, d.name)
		}
	}
	return r
}

func (s *simulation) point() Point {
	simd.Narrow(s.scratch, s.engine.Model())
	status := s.engine.Status()
	return Point{Rounds: status.Round, Accuracy: s.problem.Accuracy(s.scratch, s.drift()), Spent: status.Spent, Budget: status.Budget}
}

// note takes in what a round has brought. The verdicts name every suspect at once, which alerts on a large incident do not.
func (r *Result) note(round uint64, alerts []alert.Alert, verdicts map[string]robustgd.Verdict) {
	for _, a := range alerts {
		r.Alerts[a.Event]++
		if a.Event == alert.ClientsIdentical {
			r.Identical = append(r.Identical, a.Clients...)
		}
	}
	for client, verdict := range verdicts {
		if _, known := r.Named[client]; verdict.Suspect && !known {
			r.Named[client] = Naming{Round: round, Reason: verdict.Reason}
			r.Suspects = append(r.Suspects, client)
		}
	}
}

func (s *simulation) finish(r *Result, traced bool) {
	r.Point, r.Quarantined = s.point(), s.engine.Quarantined()
	slices.Sort(r.Suspects)
	slices.Sort(r.Identical)
	r.Identical = slices.Compact(r.Identical)
	if traced {
		r.Trace = append(r.Trace, r.Point)
	}
}
