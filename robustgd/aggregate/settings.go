package aggregate

import (
	"cmp"
	"slices"
	"strings"

	"github.com/robustgd/robustgd/internal/setting"
)

// mostInputs keeps row numbers within a uint16, and n² within a 32-bit int.
const mostInputs = 1 << 15

// Settings choose a rule and size its memory.
type Settings struct {
	Rule      string   // one of [Rules]; "" is "auto"
	Before    []string // any of [Stages], applied in this order before a rule other than auto
	Tolerate  int      // liars to withstand
	Size      int      // values in a gradient
	MaxInputs int      // most gradients in a round
	Weighted  bool     // each round has [Aggregator.Weigh]; only for auto, and for mean without stages
	Seed      uint64   // for bucketing, whose shuffles clients must not foresee
}

// Rules returns the names that Settings.Rule takes.
func Rules() []string {
	return []string{
		"auto", "mean", "median", "trimmed-mean", "krum", "multi-krum", "bulyan",
		"geometric-median", "centered-clipping", "fltrust",
	}
}

// Stages returns the names that Settings.Before takes.
func Stages() []string { return []string{"arc", "nnm", "bucketing"} }

func (s Settings) rule() string { return cmp.Or(s.Rule, "auto") }

// NeedsReference reports whether the rule needs a trusted gradient in every round.
func (s Settings) NeedsReference() bool { return s.Rule == "fltrust" }

// Minimum validates the choice of rule and stages, and returns the fewest gradients that they take.
func (s Settings) Minimum() (int, error) {
	if err := s.validateChoice(); err != nil {
		return 0, err
	}
	f := s.Tolerate
	minimum := 2*f + 1
	switch s.Rule {
	case "mean", "fltrust":
		minimum = 1
	case "krum", "multi-krum":
		minimum = 2*f + 3
	case "bulyan":
		minimum = 4*f + 3
	}
	for _, stage := range slices.Backward(s.Before) {
		if stage == "bucketing" {
			minimum = 2*minimum - 1
		} else {
			minimum = max(minimum, 2*f+1)
		}
	}
	return minimum, nil
}

func (s Settings) validateChoice() error {
	if !slices.Contains(Rules(), s.rule()) {
		return setting.Errorf("aggregator", "is %q, but must be one of %s", s.Rule, strings.Join(Rules(), ", "))
	}
	if s.Tolerate < 0 || s.Tolerate > mostInputs {
		return setting.Errorf("tolerate", "is %d, but must be from 0 to %d", s.Tolerate, mostInputs)
	}
	for i, stage := range s.Before {
		if !slices.Contains(Stages(), stage) {
			return setting.Errorf("before", "has %q, but the stages are %s", stage, strings.Join(Stages(), ", "))
		}
		if slices.Contains(s.Before[:i], stage) {
			return setting.Errorf("before", "has %q twice", stage)
		}
	}
	if len(s.Before) > 0 && s.rule() == "auto" {
		return setting.Errorf("before", `needs a named aggregator, such as "trimmed-mean": auto takes no stages`)
	}
	if s.Weighted && (len(s.Before) > 0 || s.rule() != "auto" && s.Rule != "mean") {
		return setting.Errorf("weights", `need aggregator = "auto", or "mean" with no stages: %s counts clients, and its guarantee does not hold for weights`,
			strings.Join(append(slices.Clone(s.Before), s.Rule), " + "))
	}
	return nil
}

// validate also checks the sizes, and returns the minimum.
func (s Settings) validate() (int, error) {
	minimum, err := s.Minimum()
	switch {
	case err != nil:
		return 0, err
	case s.Size < 1:
		return 0, setting.Errorf("size", "is %d, but must be at least 1", s.Size)
	case s.MaxInputs < minimum || s.MaxInputs > mostInputs:
		return 0, setting.Errorf("clients", "is %d, but %s with tolerate = %d takes from %d to %d",
			s.MaxInputs, s.rule(), s.Tolerate, minimum, mostInputs)
	}
	return minimum, nil
}

// Memory returns the bytes that [New] allocates, which is none for invalid settings.
func (s Settings) Memory() int64 {
	if _, err := s.validate(); err != nil {
		return 0
	}
	b := newBuilder(s, true)
	b.aggregator()
	return b.bytes
}
