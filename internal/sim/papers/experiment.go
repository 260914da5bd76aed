package papers

import (
	"errors"
	"math"
	"slices"
	"strings"

	"github.com/robustgd/robustgd/internal/setting"
)

// Progress hears now and then what share of an experiment is done, possibly from several goroutines.
// An error stops the experiment. It may be nil.
type Progress func(share float64) error

func (p Progress) report(done, total int) error {
	if p == nil {
		return nil
	}
	return p(float64(done) / float64(total))
}

// every reports once in a thousand steps.
func (p Progress) every(step, total int) error {
	if step%1000 != 0 {
		return nil
	}
	return p.report(step, total)
}

var errDiverged = errors.New("the run diverged: its model left the range of float32")

// MaxRounds is the length of the longest run.
const MaxRounds = 10_000_000

// checkpoints returns about count rounds from 1 to last, evenly spread on a logarithmic scale.
func checkpoints(last, count int) []int {
	rounds := make([]int, count)
	for i := range rounds {
		rounds[i] = int(math.Round(math.Pow(float64(last), float64(i+1)/float64(count))))
	}
	return slices.Compact(append([]int{1}, rounds...))
}

// within refuses a value outside [low, high], and NaN.
func within[T int | float64](key string, value, low, high T) error {
	if value >= low && value <= high {
		return nil
	}
	return setting.Errorf(key, "must be from %v to %v, not %v", low, high, value)
}

func oneOf(key, value string, choices ...string) error {
	if slices.Contains(choices, value) {
		return nil
	}
	return setting.Errorf(key, "must be one of %s, not %q", strings.Join(choices, ", "), value)
}
