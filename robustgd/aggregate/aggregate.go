// Package aggregate combines a round's gradients into one.
package aggregate

import (
	"fmt"
	"slices"

	"github.com/robustgd/robustgd/internal/simd"
	"github.com/robustgd/robustgd/robustgd/setting"
)

// Settings choose a rule.
type Settings struct {
	Rule                      string
	Before                    []string
	Tolerate, Size, MaxInputs int
	Seed                      uint64
}

// Minimum validates the settings and returns the fewest inputs that the rule takes.
func (s Settings) Minimum() (int, error) {
	switch s.Rule {
	case "mean":
		return 1, nil
	case "", "auto", "median", "trimmed-mean":
		return 2*s.Tolerate + 1, nil
	}
	return 0, setting.Errorf("aggregator", "is %q, but must be auto, mean, median or trimmed-mean", s.Rule)
}

// NeedsReference reports whether the rule needs a trusted gradient.
func (s Settings) NeedsReference() bool { return s.Rule == "fltrust" }

// Memory returns the bytes that New allocates.
func (s Settings) Memory() int64 { return 16 * int64(s.MaxInputs) }

// Aggregator applies one rule.
type Aggregator struct {
	settings Settings
	minimum  int
	column   []float64
}

// State is what an Aggregator remembers between rounds.
type State struct {
	Rule string `cbor:"rule"`
}

// New returns an Aggregator.
func New(s Settings) (*Aggregator, error) {
	minimum, err := s.Minimum()
	if err != nil {
		return nil, err
	}
	return &Aggregator{s, minimum, make([]float64, s.MaxInputs)}, nil
}

// State returns what the rule remembers.
func (a *Aggregator) State(_ map[string][]float64) State { return State{a.settings.Rule} }

// Restore continues from a State.
func (a *Aggregator) Restore(State, map[string][]float64) {}

// Aggregate writes the combination of rows to dst.
func (a *Aggregator) Aggregate(dst []float64, rows [][]float32, _ []float32, _ uint64) error {
	n, f := len(rows), a.settings.Tolerate
	if n < a.minimum || n > len(a.column) {
		return fmt.Errorf("got %d gradients, but the rule takes %d to %d", n, a.minimum, len(a.column))
	}
	var near [][]int
	trim := f
	switch a.settings.Rule {
	case "mean":
		trim = 0
	case "median":
		trim = (n - 1) / 2
	case "", "auto":
		for _, row := range rows {
			order, distance := make([]int, n), make([]float64, n)
			for j := range order {
				order[j], distance[j] = j, simd.Distance(row, rows[j])
			}
			slices.SortStableFunc(order, func(p, q int) int { return slices.Compare(distance[p:p+1], distance[q:q+1]) })
			near = append(near, order[:n-f])
		}
	}
	column := a.column[:n]
	for k := range dst {
		for i, row := range rows {
			column[i] = float64(row[k])
			if near != nil {
				column[i] = 0
				for _, j := range near[i] {
					column[i] += float64(rows[j][k]) / float64(n-f)
				}
			}
		}
		slices.Sort(column)
		var sum float64
		for _, x := range column[trim : n-trim] {
			sum += x
		}
		dst[k] = sum / float64(n-2*trim)
	}
	return nil
}
