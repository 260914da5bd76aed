package optim

import (
	"cmp"
	"slices"

	"github.com/robustgd/robustgd/internal/setting"
)

// Statistic is a run of values that clients measure and do not train, such as BatchNorm's running mean.
// In place of a gradient, a client sends the published value minus its own. The optimizer subtracts that
// whole, with no schedule, momentum, look-ahead or projection, so the value becomes the fleet's aggregate.
// A statistic must lie within the model.
type Statistic struct {
	Offset, Length int
	NonNegative    bool // as a variance is
}

func (s Statistic) end() int { return s.Offset + s.Length }

func sortStatistics(given []Statistic) ([]Statistic, error) {
	sorted := slices.SortedFunc(slices.Values(given), func(a, b Statistic) int {
		return cmp.Or(cmp.Compare(a.Offset, b.Offset), cmp.Compare(a.Length, b.Length))
	})
	free := 0
	for _, s := range sorted {
		if s.Offset < free || s.end() < s.Offset {
			return nil, setting.Errorf("statistics", "must be separate runs of values, but %d values at offset %d are not", s.Length, s.Offset)
		}
		free = s.end()
	}
	return sorted, nil
}

func (p Plan) statisticsLength() (length int) {
	for _, s := range p.Statistics {
		length += s.Length
	}
	return length
}

// clearStatistics zeroes the statistics in the block that starts at from, so that they add nothing to its length.
func (o *Optimizer) clearStatistics(block []float64, from int) {
	all, to := o.plan.Statistics, from+len(block)
	i, _ := slices.BinarySearchFunc(all, from, func(s Statistic, from int) int { return cmp.Compare(s.end(), from) })
	for ; i < len(all) && all[i].Offset < to; i++ {
		clear(block[max(all[i].Offset, from)-from : min(all[i].end(), to)-from])
	}
}

// proposeStatistics computes their next values, and reports whether those fit in float32.
func (o *Optimizer) proposeStatistics(g []float64) bool {
	o.statistics = o.statistics[:0]
	for _, s := range o.plan.Statistics {
		for i := s.Offset; i < s.end(); i++ {
			value := o.model[i] - g[i]
			if s.NonNegative {
				value = max(value, 0)
			}
			o.statistics = append(o.statistics, value)
		}
	}
	return !slices.ContainsFunc(o.statistics, overflows)
}

func (o *Optimizer) commitStatistics() {
	values := o.statistics
	for _, s := range o.plan.Statistics {
		values = values[copy(o.model[s.Offset:s.end()], values):]
	}
	o.queryStatistics()
}

// queryStatistics takes the look-ahead off the statistics.
func (o *Optimizer) queryStatistics() {
	for _, s := range o.plan.Statistics {
		copy(o.Query()[s.Offset:s.end()], o.model[s.Offset:])
	}
}
