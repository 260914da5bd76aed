package transport

import (
	"github.com/go-json-experiment/json"

	"github.com/robustgd/robustgd/refusal"
)

const (
	// MaxCohortBytes bounds a [CohortList] in JSON.
	MaxCohortBytes = 512 << 10
	maxCohort      = 4096 // the most gradients in a round
)

// CohortList is a relay's list of the clients whose gradients it is about to hand over for one round.
type CohortList struct {
	Round   *uint64  `json:"round"`
	Lineage string   `json:"lineage"` // the present one by default
	Clients []string `json:"clients"`
}

// ParseCohortList reads a message on a cohort subject.
func ParseCohortList(data []byte) (a CohortList, why *refusal.Error) {
	if len(data) > MaxCohortBytes {
		return a, refusal.New(refusal.TooLarge, "a cohort may have %d bytes", MaxCohortBytes)
	}
	if json.Unmarshal(standardJSON(data), &a) != nil || a.Round == nil || a.Clients == nil {
		return CohortList{}, refusal.New(refusal.Malformed, `the cohort %s is not JSON such as {"round": 7, "clients": ["a", "b"]}`, excerpt(data))
	}
	if len(a.Clients) > maxCohort {
		return CohortList{}, refusal.New(refusal.TooLarge, "a cohort may have %d clients, not %d", maxCohort, len(a.Clients))
	}
	for _, name := range a.Clients {
		if !ValidName(name) {
			return CohortList{}, refusal.New(refusal.Malformed, "a client's name is %s, not %.80q", NameRule, name)
		}
	}
	return a, nil
}
