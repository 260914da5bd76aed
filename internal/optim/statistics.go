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

func statisticsLength(all []Statistic) (length int) {
	for _, s := range all {
		length += s.Length
	}
	return length
}

// trainedBlocks cuts a model, less its statistics, into blocks.
func trainedBlocks(size int, statistics []Statistic) []block {
	blocks, from := make([]block, 0, size/blockSize+1+len(statistics)), 0
	for _, s := range append(slices.Clip(statistics), Statistic{Offset: size}) {
		for ; from < s.Offset; from += blockSize {
			blocks = append(blocks, block{from, min(from+blockSize, s.Offset)})
		}
		from = s.end()
	}
	return blocks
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
		copy(o.query[s.Offset:s.end()], o.model[s.Offset:])
	}
}
