package evidence

import (
	"github.com/tphakala/simd/f32"

	"github.com/robustgd/robustgd/internal/simd"
	"github.com/robustgd/robustgd/robustgd/internal/history"
)

// Pull measures what the flagged gradients of the round just examined did to its step, whose gradient has the sketch applied.
// pull is how far that lies from the others' mean, towards the flagged ones. leeway is the pull that as many honest
// clients, and the rule's own noise, can have. ok is false if the round has no centre or no flag.
func (e *Examiner) Pull(r Round, applied history.Floats) (pull, leeway float64, ok bool) {
	const ruleNoise = 0.25 // spreads
	var flagged, others, spread float64
	for i, f := range e.findings {
		if f.Test != "" || r.Samples[i].Excluded {
			flagged++
		} else {
			others, spread = others+1, spread+f.Distance
		}
	}
	if r.Distances == nil || flagged == 0 || others == 0 {
		return 0, 0, false
	}
	toward, mean := e.scratch, e.sum
	clear(toward)
	clear(mean)
	for i, f := range e.findings {
		if s := r.Samples[i]; f.Test != "" || s.Excluded {
			f32.AddScaled(toward, float32(1/flagged), s.Sketch)
		} else {
			f32.AddScaled(mean, float32(1/others), s.Sketch)
		}
	}
	f32.Sub(toward, toward, mean)
	f32.Sub(mean, applied, mean)
	pull = simd.Norm(mean) * cosine(mean, toward) / e.unit
	return pull, max(e.spread, spread/others) * (ruleNoise + 2*flagged/(flagged+others)), true
}
