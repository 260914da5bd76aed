package optim

import (
	"cmp"
	"fmt"
	"math"

	"github.com/robustgd/robustgd/internal/setting"
)

// MaxCondition is the largest L/μ that is accepted. Beyond it, float64 cannot tell a method's rate from 1.
const MaxCondition = 1e15

// Plan is validated [Settings] with every default filled in.
type Plan struct {
	Method   string
	L, Mu    float64
	Declared bool // L and Mu are the user's claim about the objective, so error bounds can rest on them

	Schedule Schedule // for AdvGD, and after SwitchAt
	Momentum Momentum // for every other method; SAPD has only its Eta
	Slack    float64  // of RATMM and RAAGD
	SwitchAt uint64
	Robust   Robust // for SAPD

	Noise  *float64 // nil if undeclared
	Tail   float64
	Radius float64 // 0 is none

	Statistics []Statistic // sorted by offset
}

// Resolve validates the settings and fills in their defaults. Its errors are [setting.Error] values.
func (s Settings) Resolve() (Plan, error) {
	if s.SwitchAt != 0 {
		s.Method = cmp.Or(s.Method, RATMM)
	}
	s.Method = cmp.Or(s.Method, AdvGD)
	if err := s.checkKeys(); err != nil {
		return Plan{}, err
	}
	p := Plan{
		Method:   s.Method,
		Declared: s.Smoothness != 0,
		SwitchAt: uint64(s.SwitchAt),
		Noise:    s.Noise,
		Tail:     setting.Or(s.Tail, DefaultTail),
		Radius:   setting.Or(s.Radius, 0),
	}
	var err error
	if p.L, p.Mu, err = s.constants(); err != nil {
		return Plan{}, err
	}
	if p.Statistics, err = sortStatistics(s.Statistics); err != nil {
		return Plan{}, err
	}
	switch s.Method {
	case AdvGD:
	case RATMM, RAAGD:
		p.Slack = setting.Or(s.Slack, DefaultSlack)
		p.Momentum = RiskAverse(s.Method, p.L, p.Mu, p.Slack).Momentum
	case SAPD:
		p.Robust, err = s.robust(p.L, p.Mu)
		p.Momentum.Eta = (1 - p.Robust.Theta) / p.Robust.MuX
	default:
		p.Momentum, err = s.override(Tuning(s.Method, p.L, p.Mu))
	}
	if s.Method == AdvGD || s.SwitchAt > 0 {
		p.Schedule, err = s.schedule(p.L, p.Mu)
	}
	if err != nil {
		return Plan{}, err
	}
	return p, nil
}

// constants returns L and μ, as declared or as the step implies.
func (s Settings) constants() (l, mu float64, err error) {
	if s.Smoothness == 0 && s.Convexity == 0 {
		step := cmp.Or(s.Step, setting.Or(s.Eta, 0))
		omega, decayAfter := setting.Or(s.Omega, DefaultOmega), setting.Or(s.DecayAfter, DefaultDecayAfter)
		switch {
		case step == 0:
			err = setting.Errorf("step", "is needed, and must be above 0; or give smoothness with convexity")
		case decayAfter < omega || decayAfter > MaxCondition:
			err = setting.Errorf("decay_after", "must be from omega (%v) to %v, not %v", omega, MaxCondition, decayAfter)
		}
		return 1 / step, omega / (step * decayAfter), err
	}
	switch {
	case s.Step != 0:
		err = setting.Errorf("step", "contradicts smoothness and convexity, which set the step themselves: give one or the other")
	case s.Smoothness == 0:
		err = setting.Errorf("smoothness", "is needed with convexity, and must be above 0")
	case s.Convexity == 0:
		err = setting.Errorf("convexity", "is needed with smoothness, and must be above 0")
	case s.Convexity > s.Smoothness:
		err = setting.Errorf("convexity", "must not exceed the smoothness, but %v is above %v", s.Convexity, s.Smoothness)
	case s.Smoothness/s.Convexity > MaxCondition:
		err = setting.Errorf("convexity", "must be at least the smoothness divided by %v, not %v", MaxCondition, s.Convexity)
	case s.DecayAfter != nil:
		err = setting.Errorf("decay_after", "goes with step: with smoothness and convexity, their ratio sets the decay")
	}
	return s.Smoothness, s.Convexity, err
}

func (s Settings) schedule(l, mu float64) (Schedule, error) {
	first, floor := cmp.Or(s.Step, 1/l), setting.Or(s.MinStep, s.Step/10)
	if floor > first {
		return Schedule{}, setting.Errorf("min_step", "must not exceed the first step, but %v is above %v", floor, first)
	}
	return Schedule{Max: first, Min: floor, Mu: mu, Omega: setting.Or(s.Omega, DefaultOmega), Hold: uint64(s.Hold)}, nil
}

// override applies eta, beta and gamma to a standard tuning, as long as the method stays what its name says.
func (s Settings) override(m Momentum) (Momentum, error) {
	m.Eta, m.Beta = setting.Or(s.Eta, m.Eta), setting.Or(s.Beta, m.Beta)
	if s.Method == AGD {
		m.Gamma = m.Beta
	}
	switch gamma := setting.Or(s.Gamma, m.Gamma); {
	case s.Method == GD && m.Beta != 0:
		return m, setting.Errorf("beta", `must be 0 for method "gd": "heavy-ball", "agd" and "tmm" have momentum`)
	case s.Method == TMM:
		m.Gamma = gamma
	case gamma != m.Gamma:
		return m, setting.Errorf("gamma", `must be %v for method %q: only "tmm" leaves it free`, m.Gamma, s.Method)
	}
	return m, nil
}

func (s Settings) robust(l, mu float64) (Robust, error) {
	r := Robust{KLRadius: setting.Or(s.KLRadius, DefaultKLRadius), Clients: max(s.Clients, 1)}
	r.MuX, r.MuY = setting.Or(s.Ridge, mu), setting.Or(s.DualRidge, DefaultDualRidge)
	// A smooth, non-negative loss has ‖gradient‖² ≤ 2L·loss, so the default holds while the mean loss is below 1.
	coupling := setting.Or(s.Coupling, math.Sqrt(2*l*float64(r.Clients)))
	least := LeastTheta(r.MuX, r.MuY, l, coupling, 0)
	r.Theta = setting.Or(s.Theta, least)
	switch {
	case least > 1-1/MaxCondition/2:
		return r, setting.Errorf("ridge", "is so small beside the smoothness and the coupling that the model would never move")
	case r.Theta < least:
		return r, setting.Errorf("theta", "must be at least %v to converge with these constants, not %v", least, r.Theta)
	}
	return r, nil
}

// Decays reports whether the k-th step, counted from 1, follows the Adv-GD schedule.
func (p Plan) Decays(k uint64) bool {
	return p.Method == AdvGD || p.SwitchAt > 0 && k > p.SwitchAt
}

// At returns the coefficients of the k-th step, counted from 1.
func (p Plan) At(k uint64) Momentum {
	if p.Decays(k) {
		return Momentum{Eta: p.Schedule.At(k - p.SwitchAt)}
	}
	return p.Momentum
}

// StepSize returns the size of the k-th step, counted from 1.
func (p Plan) StepSize(k uint64) float64 { return p.At(k).Eta }

// NeedsLoss reports whether every gradient must come with its client's loss.
func (p Plan) NeedsLoss() bool { return p.Method == SAPD }

// Memory returns the bytes that an [Optimizer] holds for a model of size values.
func (p Plan) Memory(size int) int64 {
	vectors := int64(1)
	if p.Momentum.remembers() {
		vectors++
	}
	if p.Momentum.Gamma != 0 {
		vectors++
	}
	return 8 * (vectors*int64(size) + int64(2*min(size, blockSize)+p.statisticsLength()))
}

// String names the method with its main coefficients.
func (p Plan) String() string {
	switch p.Method {
	case AdvGD:
		return fmt.Sprintf("%s (step %.4g, shrinking from step %.0f)", p.Method, p.Schedule.Max, p.Schedule.Knee()+float64(p.Schedule.Hold))
	case SAPD:
		return fmt.Sprintf("%s (step %.4g, ridge %.4g, kl_radius %.4g)", p.Method, p.Momentum.Eta, p.Robust.MuX, p.Robust.KLRadius)
	}
	text := fmt.Sprintf("%s (eta %.4g, beta %.4g, gamma %.4g)", p.Method, p.Momentum.Eta, p.Momentum.Beta, p.Momentum.Gamma)
	if p.SwitchAt > 0 {
		text += fmt.Sprintf(", then %s after step %d", AdvGD, p.SwitchAt)
	}
	return text
}
