package aggregate

import (
	"slices"
	"unsafe"
)

// A stage turns rows into other rows, which stay valid until its next call.
type stage interface {
	apply(rows [][]float32, round uint64) ([][]float32, error)
	// sharesBefore turns the shares of the rows that it made into those of the rows that it was given. It may use dst.
	sharesBefore(dst, shares []float64) []float64
}

// A rule combines rows into dst.
type rule interface {
	combine(dst []float64, rows [][]float32, reference []float32) error
	// shares returns figures in proportion to each row's part in the last result. It may use dst.
	shares(dst []float64, round uint64) []float64
}

// A weighedRule also takes a weight for each row.
type weighedRule interface{ weigh(weights []float64) }

// builder makes the parts of an Aggregator. In a dry run it only counts their memory, so
// Settings.Memory cannot drift from what New allocates.
type builder struct {
	Settings
	inputs int // most rows that reach the part being built
	team   *team
	dry    bool
	bytes  int64
}

func newBuilder(s Settings, dry bool) *builder {
	return &builder{Settings: s, inputs: s.MaxInputs, team: newTeam(pairsCost(s.MaxInputs, s.Size)), dry: dry}
}

func (b *builder) pipeline() (stages []stage, last rule) {
	name, before := b.rule(), b.Before
	switch {
	case name == "auto" && b.Tolerate == 0:
		return nil, newClippedMean(b)
	case name == "auto":
		return nil, newForgetfulAuto(b)
	case b.Weighted:
		return nil, &weightedMean{walker: newWalker(b)}
	}
	// A rule that works coordinate by coordinate mixes as it goes, and stores no mixed rows.
	mixes := slices.Contains([]string{"mean", "median", "trimmed-mean"}, name) &&
		len(before) > 0 && before[len(before)-1] == "nnm"
	if mixes {
		before = before[:len(before)-1]
	}
	for _, name := range before {
		stages = append(stages, b.newStage(name))
	}
	return stages, b.newRule(name, mixes)
}

func (b *builder) newStage(name string) stage {
	switch name {
	case "arc":
		return newAdaptiveClipping(b)
	case "nnm":
		return newMixingStage(b)
	default:
		return newBucketing(b)
	}
}

func (b *builder) newRule(name string, mixes bool) rule {
	switch name {
	case "mean":
		return newTrimmedMean(b, 0, mixes)
	case "median":
		return newTrimmedMean(b, allButTheMiddle, mixes)
	case "trimmed-mean":
		return newTrimmedMean(b, b.Tolerate, mixes)
	case "krum", "multi-krum":
		return newKrum(b, name == "multi-krum")
	case "bulyan":
		return newBulyan(b)
	case "geometric-median":
		return newGeometricMedian(b)
	case "centered-clipping":
		return newCentredClipping(b)
	default:
		return newFLTrust(b)
	}
}

// reserve allocates count values, unless this is a dry run.
func reserve[T any](b *builder, count int) []T {
	var value T
	b.bytes += int64(count) * int64(unsafe.Sizeof(value))
	if b.dry {
		return nil
	}
	return make([]T, count)
}

// reserveRows allocates rows slices of count values each.
func reserveRows[T any](b *builder, rows, count int) [][]T {
	all := reserve[[]T](b, rows)
	for i := range rows {
		if row := reserve[T](b, count); !b.dry {
			all[i] = row
		}
	}
	return all
}

// reserveScratch allocates count values for each worker.
func reserveScratch[T any](b *builder, count int) [][]T {
	return reserveRows[T](b, len(b.team.workers), count)
}
