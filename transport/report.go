package transport

import (
	"strings"
	"unicode"

	"github.com/go-json-experiment/json"

	"github.com/robustgd/robustgd/refusal"
)

const (
	// MaxMetrics bounds the names that are reported for one experiment.
	MaxMetrics = 32
	// MaxReportBytes bounds a [Figures] in JSON.
	MaxReportBytes = 16 << 10
	// MetricRule says in words what [ValidMetric] checks.
	MetricRule = "1 to 64 bytes of printable text"
)

// Figures is an evaluator's report on the model of one round.
type Figures struct {
	Round   uint64             `json:"round"`
	Lineage string             `json:"lineage,omitzero"` // in which the model was fetched; the present one by default
	Metrics map[string]float64 `json:"metrics"`
}

// ValidMetric reports whether a figure may have this name.
func ValidMetric(name string) bool {
	return name != "" && len(name) <= 64 && !strings.ContainsFunc(name, func(r rune) bool { return !unicode.IsPrint(r) })
}

// ParseFigures reads a message on a report subject.
func ParseFigures(data []byte) (Figures, *refusal.Error) {
	if len(data) > MaxReportBytes {
		return Figures{}, refusal.New(refusal.TooLarge, "a report may have %d bytes", MaxReportBytes)
	}
	var given struct {
		Round   *uint64             `json:"round"`
		Lineage string              `json:"lineage"`
		Metrics map[string]*float64 `json:"metrics"`
	}
	if json.Unmarshal(standardJSON(data), &given) != nil || given.Round == nil || len(given.Metrics) == 0 {
		return Figures{}, refusal.New(refusal.Malformed, `the report %s is not JSON such as {"round": 7, "metrics": {"accuracy": 0.91}}`, excerpt(data))
	}
	f := Figures{Round: *given.Round, Lineage: given.Lineage, Metrics: map[string]float64{}}
	for name, value := range given.Metrics {
		switch {
		case !ValidMetric(name):
			return f, refusal.New(refusal.Malformed, "a figure's name is %s, not %.80q", MetricRule, name)
		case value == nil:
			return f, refusal.New(refusal.NonFinite, "the figure %q is no finite number", name)
		}
		f.Metrics[name] = *value
	}
	return f, nil
}
