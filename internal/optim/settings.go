package optim

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/robustgd/robustgd/internal/setting"
)

// Auto, as [Settings.Step] or [Settings.SwitchAt], leaves that choice to the run.
const Auto = setting.Auto

// MaxCondition is the largest L/μ that is accepted. Beyond it, float64 cannot tell a method's rate from 1.
const MaxCondition = 1e15

// Defaults of the [Settings] that have a fixed one.
const (
	DefaultDecayAfter = 1000.0
	DefaultOmega      = 2.0
	DefaultSlack      = 0.25
	DefaultTail       = 0.05
	DefaultKLRadius   = 0.1
	DefaultDualRidge  = 0.1
)

// Settings choose and tune a method. They need either Step, or Smoothness with Convexity.
type Settings struct {
	Method string `toml:"method"` // default AdvGD, or RATMM with SwitchAt

	Smoothness float64  `toml:"smoothness"`       // L
	Convexity  float64  `toml:"convexity"`        // μ
	Step       float64  `toml:"step" auto:"true"` // stands for L = 1/Step, without error bounds; or [Auto]
	DecayAfter *float64 `toml:"decay_after"`      // with Step, stands for μ = Omega·L/DecayAfter

	Omega   *float64 `toml:"omega"`    // Adv-GD's late steps are about Omega/(μk)
	Hold    int64    `toml:"hold"`     // full steps before Adv-GD's schedule starts
	MinStep *float64 `toml:"min_step"` // Adv-GD's floor; default Step/10

	Slack    *float64 `toml:"slack"`                 // the share of extra steps that buys a risk-averse method its quiet
	SwitchAt int64    `toml:"switch_at" auto:"true"` // the last step of risk-averse momentum, before Adv-GD; 0 is never; or [Auto]

	Eta   *float64 `toml:"eta"` // these three override the tuning of GD, HeavyBall, AGD and TMM
	Beta  *float64 `toml:"beta"`
	Gamma *float64 `toml:"gamma"`

	Beta1   *float64 `toml:"beta1"`   // Adam: the decay of the mean gradient
	Beta2   *float64 `toml:"beta2"`   // Adam: the decay of the mean square
	Epsilon *float64 `toml:"epsilon"` // Adam: added to the root of the mean square

	KLRadius  *float64 `toml:"kl_radius"`  // SAPD: how far the clients' weights may be from equal
	Ridge     *float64 `toml:"ridge"`      // SAPD: Ridge·‖x‖²/2 joins the loss; default μ
	DualRidge *float64 `toml:"dual_ridge"` // SAPD: pulls the weights towards equal
	Coupling  *float64 `toml:"coupling"`   // SAPD: bounds √(Σ‖gradient‖²) over the clients; default √(2L·Clients)
	Theta     *float64 `toml:"theta"`      // SAPD's momentum; default the least that converges
	Clients   int      `toml:"-"`          // SAPD: gradients in a full round; the engine fills it in

	Noise  *float64 `toml:"noise"`  // deviation of each coordinate of the aggregated gradient; 0 declares it exact
	Tail   *float64 `toml:"tail"`   // the chance that a bound under noise may fail
	Radius *float64 `toml:"radius"` // keep the model inside this ball about the origin

	Statistics []Statistic `toml:"-"` // the parts of the model that are averaged, not trained
}

// Constants stay within these limits so that their squares and ratios are finite.
const (
	smallest = 1e-60
	largest  = 1e60
)

// key is one numeric setting, with the values that it takes.
type key struct {
	name  string
	value *float64 // nil if it is not set
	valid interval
}

type interval struct {
	low, high float64
	text      string
}

var (
	positive    = interval{smallest, largest, "above 0 (from 1e-60 to 1e60)"}
	nonNegative = interval{0, largest, "0 or more (up to 1e60)"}
	fromOne     = interval{1, largest, "1 or more (up to 1e60)"}
	belowOne    = interval{0, math.Nextafter(1, 0), "0 or more, and below 1"}
	fraction    = interval{math.SmallestNonzeroFloat64, belowOne.high, "above 0 and below 1"}
)

// orAuto is the interval of a key that also takes [Auto].
func (i interval) orAuto(value float64) interval {
	if value == Auto {
		return interval{low: Auto, high: Auto}
	}
	return interval{i.low, i.high, i.text + `, or "auto"`}
}

func (s Settings) keys() []key {
	return []key{
		{"smoothness", unlessZero(s.Smoothness), positive},
		{"convexity", unlessZero(s.Convexity), positive},
		{"step", unlessZero(s.Step), positive.orAuto(s.Step)},
		{"decay_after", s.DecayAfter, fromOne},
		{"switch_at", unlessZero(float64(s.SwitchAt)), nonNegative.orAuto(float64(s.SwitchAt))},
		{"omega", s.Omega, fromOne},
		{"hold", unlessZero(float64(s.Hold)), nonNegative},
		{"min_step", s.MinStep, nonNegative},
		{"slack", s.Slack, interval{0, 1e6, "from 0 to 1e6"}},
		{"eta", s.Eta, positive},
		{"beta", s.Beta, belowOne},
		{"gamma", s.Gamma, nonNegative},
		{"beta1", s.Beta1, belowOne},
		{"beta2", s.Beta2, belowOne},
		{"epsilon", s.Epsilon, positive},
		{"kl_radius", s.KLRadius, nonNegative},
		{"ridge", s.Ridge, positive},
		{"dual_ridge", s.DualRidge, positive},
		{"coupling", s.Coupling, nonNegative},
		{"theta", s.Theta, fraction},
		{"noise", s.Noise, nonNegative},
		{"tail", s.Tail, fraction},
		{"radius", s.Radius, positive},
	}
}

func unlessZero(v float64) *float64 {
	if v == 0 {
		return nil
	}
	return &v
}

var (
	commonKeys    = []string{"step", "noise", "tail", "radius"}
	curvatureKeys = []string{"smoothness", "convexity", "decay_after", "omega"} // what [Settings.constants] reads
)

// checkKeys judges each setting by itself, and refuses those that the chosen method would ignore.
func (s Settings) checkKeys(chosen registration) error {
	for _, k := range s.keys() {
		switch {
		case k.value == nil:
		case !(*k.value >= k.valid.low && *k.value <= k.valid.high):
			return setting.Errorf(k.name, "must be %s, not %v", k.valid.text, *k.value)
		case !slices.Contains(commonKeys, k.name) && !slices.Contains(chosen.keys, k.name):
			return setting.Errorf(k.name, "does not apply to method %q: it needs method %s", s.Method, readersOf(k.name))
		}
	}
	return nil
}

// readersOf lists the methods that read a key.
func readersOf(key string) string {
	var names []string
	for _, m := range methods {
		if slices.Contains(m.keys, key) {
			names = append(names, fmt.Sprintf("%q", m.name))
		}
	}
	return strings.Join(names, " or ")
}

// refuse returns an error for the first of the named keys that is set.
func (s Settings) refuse(problem string, names ...string) error {
	for _, k := range s.keys() {
		if k.value != nil && slices.Contains(names, k.name) {
			return setting.Errorf(k.name, "%s", problem)
		}
	}
	return nil
}

// refuseSchedule is for a method whose step stays the same.
func (s Settings) refuseSchedule() error {
	unread := []string{"hold", "min_step"}
	if s.Smoothness != 0 {
		unread = append(unread, "omega")
	}
	return s.refuse(fmt.Sprintf(`does not apply to method %q: it needs method "advgd", or switch_at`, s.Method), unread...)
}

// constants returns L and μ, as declared or as the step implies.
func (s Settings) constants() (l, mu float64, err error) {
	if s.Step == Auto {
		return 0, 0, setting.Errorf("step", `cannot be "auto" with method %q: give a number, or leave the method out`, s.Method)
	}
	if s.Smoothness == 0 && s.Convexity == 0 {
		step := cmp.Or(s.Step, setting.Or(s.Eta, 0))
		omega, decayAfter := setting.Or(s.Omega, DefaultOmega), setting.Or(s.DecayAfter, DefaultDecayAfter)
		switch {
		case step == 0:
			err = setting.Errorf("step", `is needed: "auto", or a number above 0; or give smoothness with convexity`)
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
