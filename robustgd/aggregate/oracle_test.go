package aggregate

import (
	"cmp"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
)

// This file states each definition as directly as it can, in float64 and with no regard for speed.

type matrix = [][]float64

func widened(rows [][]float32) (x matrix) {
	for _, row := range rows {
		wide := make([]float64, len(row))
		for k, value := range row {
			wide[k] = float64(value)
		}
		x = append(x, wide)
	}
	return x
}

// rounded is what a stage passes on.
func rounded(v []float64) []float64 {
	for k := range v {
		v[k] = float64(float32(v[k]))
	}
	return v
}

func squaredDistance(a, b []float64) (sum float64) {
	for k := range a {
		sum += (a[k] - b[k]) * (a[k] - b[k])
	}
	return sum
}

// ranked returns 0..n-1 by rising key, with ties in their own order.
func ranked(n int, key func(int) float64) []int {
	order, keys := make([]int, n), make([]float64, n)
	for i := range order {
		order[i], keys[i] = i, key(i)
	}
	slices.SortStableFunc(order, func(i, j int) int { return cmp.Compare(keys[i], keys[j]) })
	return order
}

func subset[T any](all []T, indices []int) (some []T) {
	for _, i := range indices {
		some = append(some, all[i])
	}
	return some
}

func byCoordinate(x matrix, reduce func(column []float64) float64) []float64 {
	result := make([]float64, len(x[0]))
	for k := range result {
		column := make([]float64, len(x))
		for i := range x {
			column[i] = x[i][k]
		}
		result[k] = reduce(column)
	}
	return result
}

func average(v []float64) (sum float64) {
	for _, x := range v {
		sum += x
	}
	return sum / float64(len(v))
}

func middle(v []float64) float64 {
	v = slices.Sorted(slices.Values(v))
	return (v[(len(v)-1)/2] + v[len(v)/2]) / 2
}

func oracleTrimmedMean(x matrix, f int) []float64 {
	return byCoordinate(x, func(v []float64) float64 {
		slices.Sort(v)
		return average(v[f : len(v)-f])
	})
}

// byKrumScore returns the rows' numbers, best first.
func byKrumScore(x matrix, f int) []int {
	return ranked(len(x), func(i int) (score float64) {
		order := ranked(len(x), func(j int) float64 { return squaredDistance(x[i], x[j]) })
		for _, j := range order[:min(len(x), 1+max(1, len(x)-f-2))] {
			score += squaredDistance(x[i], x[j])
		}
		return score
	})
}

func oracleBulyan(x matrix, f int) []float64 {
	var picked []int
	for left := ranked(len(x), func(int) float64 { return 0 }); len(left) > 2*f; {
		winner := byKrumScore(subset(x, left), f)[0]
		picked = append(picked, left[winner])
		left = slices.Delete(left, winner, winner+1)
	}
	slices.Sort(picked)
	return byCoordinate(subset(x, picked), func(v []float64) float64 {
		median := middle(v)
		order := ranked(len(v), func(i int) float64 { return math.Abs(v[i] - median) })
		return average(subset(v, order[:len(v)-2*f]))
	})
}

func oracleCentredClipping(x matrix) []float64 {
	centre, before := make([]float64, len(x[0])), math.Inf(1)
	for range mostSteps {
		distance := func(i int) float64 { return floats.Distance(x[i], centre, 2) }
		radius := distance(ranked(len(x), distance)[len(x)/2])
		if radius >= shrinkage*before {
			break
		}
		var ways matrix
		for _, row := range x {
			ways = append(ways, clip(floats.SubTo(slices.Clone(row), row, centre), radius))
		}
		floats.Add(centre, byCoordinate(ways, average))
		before = radius
	}
	return centre
}

func clip(v []float64, radius float64) []float64 {
	v = slices.Clone(v)
	if norm := floats.Norm(v, 2); norm > radius {
		floats.Scale(radius/norm, v)
	}
	return v
}

func oracleTrust(x matrix, reference []float64) []float64 {
	sum, total := make([]float64, len(reference)), 0.0
	for _, row := range x {
		if dot := floats.Dot(row, reference); dot > 0 {
			cosine := dot / floats.Norm(row, 2) / floats.Norm(reference, 2)
			floats.AddScaled(sum, cosine*floats.Norm(reference, 2)/floats.Norm(row, 2), row)
			total += cosine
		}
	}
	floats.Scale(1/total, sum)
	return sum
}

func oracleMixing(x matrix, f int) (mixed matrix) {
	for i := range x {
		order := ranked(len(x), func(j int) float64 { return squaredDistance(x[i], x[j]) })
		mixed = append(mixed, rounded(byCoordinate(subset(x, order[:len(x)-f]), average)))
	}
	return mixed
}

func oracleARC(x matrix, f int) (clipped matrix) {
	n := len(x)
	longest := ranked(n, func(i int) float64 { return -floats.Norm(x[i], 2) })
	for _, row := range x {
		clipped = append(clipped, rounded(clip(row, floats.Norm(x[longest[2*f*(n-f)/n]], 2))))
	}
	return clipped
}

// oracleAuto is auto for clients of equal weight that have no past.
func oracleAuto(x matrix, f int) []float64 {
	n := len(x)
	var core matrix
	least := math.Inf(1)
	for _, anchor := range x {
		near := subset(x, ranked(n, func(j int) float64 { return floats.Distance(anchor, x[j], 2) })[:n-f])
		if cost := meanSquareFrom(anchor, near); cost < least {
			core, least = near, cost
		}
	}
	centre := byCoordinate(core, average)

	longest := 2 * f * (n - f) / n
	level := floats.Norm(x[ranked(n, func(i int) float64 { return -floats.Norm(x[i], 2) })[longest]], 2)
	level *= min(mostSlack, 1+slackGrowth*math.Log(float64(1+longest)))
	mean, total := make([]float64, len(centre)), 0.0
	for _, row := range x {
		weight := 1.0
		if norm := floats.Norm(row, 2); norm > fadeBeyond*level {
			fade := fadeBeyond * level / norm
			weight = fade * fade
		}
		floats.AddScaled(mean, weight, clip(row, level))
		total += weight
	}
	floats.Scale(1/total, mean)
	floats.Sub(mean, centre)
	radius := (strayReach*math.Sqrt(float64(f)) + droppedReach*min(float64(n)-total, float64(f))) / float64(n) * math.Sqrt(meanSquareFrom(centre, core))
	floats.Add(centre, clip(mean, radius))
	return centre
}

func meanSquareFrom(point []float64, x matrix) (mean float64) {
	for _, row := range x {
		mean += math.Pow(floats.Distance(point, row, 2), 2) / float64(len(x))
	}
	return mean
}

// oracleRule is the first round's result of any rule but the geometric median.
func oracleRule(name string, x matrix, reference []float64, f int) []float64 {
	switch name {
	case "auto":
		return oracleAuto(x, f)
	case "mean":
		return byCoordinate(x, average)
	case "median":
		return byCoordinate(x, middle)
	case "trimmed-mean":
		return oracleTrimmedMean(x, f)
	case "krum":
		return x[byKrumScore(x, f)[0]]
	case "multi-krum":
		return byCoordinate(subset(x, byKrumScore(x, f)[:len(x)-f]), average)
	case "bulyan":
		return oracleBulyan(x, f)
	case "centered-clipping":
		return oracleCentredClipping(x)
	default:
		return oracleTrust(x, reference)
	}
}
