package aggregate

import (
	"github.com/tphakala/simd/f64"

	"github.com/robustgd/robustgd/internal/simd"

	"github.com/robustgd/robustgd/robustgd/internal/rank"
)

// Shares sets dst to each row's part in the last result. They add up to 1, unless the result is nothing of any row's.
// A rule that works coordinate by coordinate looks at a few, which change with the round.
func (a *Aggregator) Shares(dst []float64, round uint64) {
	shares := a.rule.shares(a.shares[0], round)
	for i := range a.stages {
		shares = a.stages[len(a.stages)-1-i].sharesBefore(a.shares[(i+1)%2], shares)
	}
	copy(dst, shares)
	if f64.Sum(dst) > 0 {
		f64.Scale(dst, dst, 1/f64.Sum(dst))
	}
}

func (f *forgetfulAuto) shares([]float64, uint64) []float64   { return f.coefficients }
func (c *clippedMean) shares([]float64, uint64) []float64     { return c.walker.weights }
func (w *weightedMean) shares([]float64, uint64) []float64    { return w.walker.weights }
func (g *geometricMedian) shares([]float64, uint64) []float64 { return g.walker.weights }
func (c *centredClipping) shares([]float64, uint64) []float64 { return c.walker.weights }
func (t *flTrust) shares([]float64, uint64) []float64         { return t.walker.weights }

func (k *krum) shares(dst []float64, _ uint64) []float64 {
	best := k.best()
	for i, score := range k.scores {
		dst[i] = float64(count(best.admits(score)))
	}
	return dst[:len(k.scores)]
}

func (b *bulyan) shares(dst []float64, _ uint64) []float64 {
	for i, c := range b.candidates {
		dst[i] = float64(count(c.picked))
	}
	return dst[:len(b.candidates)]
}

// shares counts how often each row's value is kept, in the first of a few tiles where the rows differ.
func (t *trimmedMean) shares(dst []float64, round uint64) []float64 {
	const tries, stride = 4, 7919 // a prime, so that the rounds spread over the model
	rows := t.tiler.rows
	n, tiles := len(rows), uint64(divideUp(len(rows[0]), simd.Lanes))
	kept, tile := t.kept[:n], t.tiler.tiles[0][:n]
	clear(kept)
	for try := uint64(0); try < tries && t.trim > 0 && f64.Sum(kept) == 0; try++ {
		simd.Gather(tile, rows, simd.Lanes*int((round*tries+try)*stride%tiles))
		if t.mixer != nil {
			t.mixer.mix(tile, 0)
		}
		for lane := range simd.Lanes {
			for i := range tile {
				dst[i] = float64(tile[i][lane])
			}
			t.countKept(kept, dst[:n])
		}
	}
	if f64.Sum(kept) == 0 {
		f64.AddScalar(kept, kept, 1)
	}
	if t.mixer != nil {
		return t.mixer.sharesBefore(dst, kept)
	}
	return kept
}

// countKept adds 1 to kept for each of the values that survives the trim, unless all are equal. Equal values share their places.
func (t *trimmedMean) countKept(kept, values []float64) {
	n, trim := len(values), t.trimOf(len(values))
	ranked := t.ranked[:copy(t.ranked, values)]
	high := rank.Select(ranked, n-1-trim)
	low := rank.Select(ranked[:n-trim], trim)
	var below, atLow, atHigh, above int
	for _, x := range values {
		below, atLow, atHigh, above = below+count(x < low), atLow+count(x == low), atHigh+count(x == high), above+count(x > high)
	}
	for i, x := range values {
		switch {
		case atLow == n:
		case x == low:
			kept[i] += float64(min(below+atLow, n-trim)-trim) / float64(atLow)
		case x == high:
			kept[i] += float64(above+atHigh-trim) / float64(atHigh)
		case x > low && x < high:
			kept[i]++
		}
	}
}

func (m *mixer) sharesBefore(dst, shares []float64) []float64 {
	dst = dst[:len(shares)]
	clear(dst)
	for i, share := range shares {
		for j := range dst {
			dst[j] += share * float64(^m.far[i][j/64]>>(j%64)&1)
		}
	}
	return dst
}

func (s *mixingStage) sharesBefore(dst, shares []float64) []float64 {
	return s.mixer.sharesBefore(dst, shares)
}

func (c *adaptiveClipping) sharesBefore(dst, shares []float64) []float64 {
	for i, share := range shares {
		dst[i] = share
		if c.norms[i] > c.limit {
			dst[i] *= c.limit / c.norms[i]
		}
	}
	return dst[:len(shares)]
}

func (s *bucketing) sharesBefore(dst, shares []float64) []float64 {
	for place, row := range s.order {
		dst[row] = shares[place/2] / float64(min(2, len(s.order)-place&^1))
	}
	return dst[:len(s.order)]
}
