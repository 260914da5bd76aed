package fleet

import (
	"maps"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/tphakala/simd/f32"
	"gonum.org/v1/gonum/stat/distuv"

	"github.com/robustgd/robustgd/internal/simd"
)

// Attacks with a name in the code. [Attacks] lists them all.
const (
	None      = "none"
	LabelFlip = "label-flip"
	mimic     = "mimic"
)

// view is what the attackers know in a round.
type view struct {
	honest          [][]float32
	mean, deviation []float32 // of honest, value by value
	factor          float64
	random          *rand.Rand
	// harm is how far the defence ends up from the honest mean if every attacker sends forged.
	harm func(forged []float32) float64
}

type attack struct {
	factor func(n, f int) float64 // the default strength; nil if the attack has none
	// One of these two makes the gradient: alone from each attacker's own, together once for all of them.
	alone    func(own []float32, v *view)
	together func(dst []float32, v *view)
	repeats  bool // an attacker keeps sending its first gradient
}

func fixed(factor float64) func(int, int) float64 { return func(int, int) float64 { return factor } }

var attacks = map[string]attack{
	// Allen-Zhu et al. 2020, "Byzantine-Resilient Non-Convex Stochastic Gradient Descent".
	"sign-flip": {factor: fixed(1), together: opposeMean},
	"own-flip":  {factor: fixed(1), alone: func(own []float32, v *view) { simd.Scale(own, own, -v.factor) }},
	LabelFlip:   {},
	"scale":     {factor: fixed(100), alone: func(own []float32, v *view) { simd.Scale(own, own, v.factor) }},
	"gaussian":  {factor: fixed(1), alone: func(own []float32, v *view) { clear(own); addNoise(own, v.factor, v.random) }},
	"noise":     {factor: fixed(1), alone: noiseOfHonestSize},
	"garbage":   {alone: randomBits},
	"stuck":     {repeats: true},
	"zero":      {alone: func(own []float32, _ *view) { clear(own) }},
	// Baruch et al. 2019, "A Little Is Enough", and Xie et al. 2020, "Fall of Empires".
	"alie": {factor: alieFactor, together: func(dst []float32, v *view) { v.shift(dst, -v.factor) }},
	"ipm":  {factor: fixed(2), together: opposeMean},
	// Allouah et al. 2023, "Fixing by Mixing".
	"alie-search": {together: func(dst []float32, v *view) { v.search(dst, v.shift, 1, -1) }},
	"ipm-search": {together: func(dst []float32, v *view) {
		v.search(dst, func(dst []float32, t float64) { simd.Scale(dst, v.mean, t) }, -1)
	}},
	// Karimireddy et al. 2022, "Byzantine-Robust Learning on Heterogeneous Datasets via Bucketing".
	mimic: {together: func(dst []float32, v *view) { copy(dst, v.honest[0]) }},
	// Shejwalkar and Houmansadr 2021, "Manipulating the Byzantine".
	"min-max": {together: func(dst []float32, v *view) { v.stayWithin(dst, math.Max) }},
	"min-sum": {together: func(dst []float32, v *view) { v.stayWithin(dst, math.Hypot) }},
}

// Attacks lists the names that [Scenario.Attack] takes.
func Attacks() []string { return append([]string{None}, slices.Sorted(maps.Keys(attacks))...) }

func opposeMean(dst []float32, v *view) { simd.Scale(dst, v.mean, -v.factor) }

func noiseOfHonestSize(own []float32, v *view) {
	deviation := v.factor * simd.Norm(own) / math.Sqrt(float64(len(own)))
	clear(own)
	addNoise(own, deviation, v.random)
}

// randomBits sends any finite float32. The others would be refused before the engine could be put to the test.
func randomBits(own []float32, v *view) {
	for j := range own {
		for own[j] = float32(math.NaN()); simd.FirstNonFinite(own[j:j+1]) >= 0; {
			own[j] = math.Float32frombits(v.random.Uint32())
		}
	}
}

// alieFactor is the paper's z. Where that is no attack at all, as in small fleets, it is 1.
func alieFactor(n, f int) float64 {
	supporters := n/2 + 1 - f
	if p := float64(n-f-supporters) / float64(n-f); p > 0.5 && p < 1 {
		return distuv.UnitNormal.Quantile(p)
	}
	return 1
}

// observe takes in a round's honest gradients, of which there must be one at least.
func (v *view) observe(honest [][]float32, scratch []float32) {
	v.honest = honest
	average(v.mean, honest)
	clear(v.deviation)
	for _, row := range honest {
		f32.Sub(scratch, row, v.mean)
		f32.MulAdd(v.deviation, scratch, scratch)
	}
	f32.Scale(v.deviation, v.deviation, 1/float32(max(1, len(honest)-1)))
	f32.Sqrt(v.deviation, v.deviation)
}

func average(dst []float32, rows [][]float32) {
	clear(dst)
	for _, row := range rows {
		f32.AddScaled(dst, 1/float32(len(rows)), row)
	}
}

// shift sets dst to the honest mean plus t deviations.
func (v *view) shift(dst []float32, t float64) {
	copy(dst, v.mean)
	f32.AddScaled(dst, float32(t), v.deviation)
}

// search sets dst to the most harmful forge(t) that a line search finds, in each of the given directions from t = 0.
func (v *view) search(dst []float32, forge func(dst []float32, t float64), directions ...float64) {
	const trials, firstStep = 20, 10
	try := func(t float64) float64 {
		forge(dst, t)
		if simd.FirstNonFinite(dst) >= 0 {
			return 0
		}
		return v.harm(dst)
	}
	atZero := try(0)
	best, most := 0.0, atZero
	for _, direction := range directions {
		t, harm, step, failed := 0.0, atZero, direction*firstStep, false
		for range trials - 1 {
			if got := try(t + step); got > harm {
				t, harm = t+step, got
			} else {
				failed = true
			}
			if failed {
				step *= 0.8
			} else {
				step *= 2
			}
		}
		if harm > most {
			best, most = t, harm
		}
	}
	forge(dst, best)
}

// stayWithin shifts dst as far down the deviations as it can while its distances to the honest gradients,
// folded by combine, stay within those of some honest one.
func (v *view) stayWithin(dst []float32, combine func(a, b float64) float64) {
	extent := func(from []float32) (total float64) {
		for _, row := range v.honest {
			total = combine(total, simd.Distance(from, row))
		}
		return total
	}
	var limit float64
	for _, row := range v.honest {
		limit = max(limit, extent(row))
	}
	// No two honest gradients are further apart than this many deviations.
	low, high := 0.0, math.Sqrt(2*float64(len(v.honest)))
	for range 24 {
		middle := (low + high) / 2
		v.shift(dst, -middle)
		if extent(dst) <= limit {
			low = middle
		} else {
			high = middle
		}
	}
	v.shift(dst, -low)
}
