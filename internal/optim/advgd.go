package optim

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/robustgd/robustgd/internal/setting"
)

var scheduleKeys = slices.Concat(curvatureKeys, []string{"hold", "min_step"})

func resolveAdvGD(s Settings) (Method, error) {
	if s.Step == Auto {
		return resolveAuto(s)
	}
	l, mu, err := s.constants()
	if err != nil {
		return nil, err
	}
	return s.schedule(l, mu)
}

func (s Settings) schedule(l, mu float64) (Schedule, error) {
	first, floor := cmp.Or(s.Step, 1/l), setting.Or(s.MinStep, s.Step/10)
	if floor > first {
		return Schedule{}, setting.Errorf("min_step", "must not exceed the first step, but %v is above %v: lower it too, or leave it out", floor, first)
	}
	return Schedule{Max: first, Min: floor, Mu: mu, Omega: setting.Or(s.Omega, DefaultOmega), Hold: uint64(s.Hold)}, nil
}

// Schedule is Adv-GD: gradient descent with the step-size rule of Chang et al., "Gradient Descent: Robustness to Adversarial
// Corruption". Its steps shrink just fast enough to outgrow a growing amount of corruption.
// Hold and Min are our additions.
type Schedule struct {
	Max, Min  float64 // Max is 1/L
	Mu, Omega float64
	Hold      uint64 // steps at Max before the schedule starts
}

// StepSize returns the size of the k-th step, counted from 1: (1 − (k/(k+1))^ω)/μ, kept between Min and Max.
func (s Schedule) StepSize(k uint64) float64 {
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

// At implements [Linear].
func (s Schedule) At(k uint64) Momentum { return Momentum{Eta: s.StepSize(k)} }

// Proof implements [Method].
func (Schedule) Proof(_, _ float64) (Proof, error) { return Proof{Share: 1}, nil }

func (s Schedule) describe() string {
	return fmt.Sprintf("(step %.4g, shrinking from step %.0f)", s.Max, s.Knee()+float64(s.Hold))
}

func (s Schedule) tuning() Numbers {
	return Numbers{{"max_step", s.Max}, {"min_step", s.Min}, {"convexity", s.Mu}, {"omega", s.Omega}, {"hold", float64(s.Hold)}}
}

func (Schedule) values(int) int { return 0 }

func (s Schedule) start(r *run, saved *memory) stepper { return startLinear(s, r, saved) }
