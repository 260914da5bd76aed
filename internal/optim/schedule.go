package optim

import "math"

// Schedule is the step-size rule of Chang et al., "Gradient Descent: Robustness to Adversarial
// Corruption". Its steps shrink just fast enough to outgrow a growing amount of corruption.
// Hold and Min are our additions.
type Schedule struct {
	Max, Min  float64 // Max is 1/L
	Mu, Omega float64
	Hold      uint64 // steps at Max before the schedule starts
}

// At returns the size of the k-th step, counted from 1: (1 − (k/(k+1))^ω)/μ, kept between Min and Max.
func (s Schedule) At(k uint64) float64 {
	if k <= s.Hold {
		return s.Max
	}
	decayed := -math.Expm1(-s.Omega*math.Log1p(1/float64(k-s.Hold))) / s.Mu
	return max(s.Min, min(decayed, s.Max))
}

// Knee returns the first step, not counting Hold, at which the decay takes over from Max. It is about ωκ.
func (s Schedule) Knee() float64 {
	const rounding = 1e-9 // an exact tie belongs to the decay
	return max(1, math.Ceil(1/math.Expm1(-math.Log1p(-min(1, s.Mu*s.Max))/s.Omega)-rounding))
}
