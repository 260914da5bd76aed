package fleet

import (
	"cmp"
	"math"
	"slices"

	"github.com/tphakala/simd/f32"

	"github.com/robustgd/robustgd/internal/simd"
)

// Site is how an honest device makes its update under federated averaging: it trains on its own data, and sends
// the global weights less its local ones.
type Site struct {
	Steps    int     // of local training; an epoch takes more of them where there is more data
	StepSize float64 // of each
	Keep     float64 // the share of the update's values, the largest, that are sent; 0 is all
	Noise    float64 // added to every update for privacy, in lengths of the first
}

// trainLocally sets a device's gradient to its site's update, and returns its last loss.
func (s *simulation) trainLocally(d *device, params []float32, r Request) (loss float64) {
	site, update := s.Sites[d.index], d.gradient
	local := slices.Clone(params)
	for range site.Steps {
		loss = s.problem.Gradient(update, local, r)
		f32.AddScaled(local, -float32(site.StepSize), update)
	}
	f32.Sub(update, params, local)
	if site.Keep > 0 {
		keepLargest(update, int(math.Ceil(site.Keep*float64(len(update)))), local)
	}
	if site.Noise > 0 {
		d.deviation = cmp.Or(d.deviation, site.Noise*simd.Norm(update)/math.Sqrt(float64(len(update))))
		addNoise(update, d.deviation, s.random)
	}
	return loss
}

// keepLargest sets all but the count largest values of v to zero.
func keepLargest(v []float32, count int, scratch []float32) {
	f32.Abs(scratch, v)
	slices.Sort(scratch)
	least := scratch[len(v)-count]
	for j, value := range v {
		if max(value, -value) < least {
			v[j] = 0
		}
	}
}
