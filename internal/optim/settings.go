package optim

import (
	"math"
	"slices"
	"strings"

	"github.com/robustgd/robustgd/internal/setting"
)

// The values of [Settings.Method].
const (
	AdvGD     = "advgd"
	RATMM     = "ra-tmm"
	RAAGD     = "ra-agd"
	GD        = "gd"
	HeavyBall = "heavy-ball"
	AGD       = "agd"
	TMM       = "tmm"
	SAPD      = "sapd"
)

// Methods lists the values of [Settings.Method].
func Methods() []string { return []string{AdvGD, RATMM, RAAGD, GD, HeavyBall, AGD, TMM, SAPD} }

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

	Smoothness float64  `toml:"smoothness"`  // L
	Convexity  float64  `toml:"convexity"`   // μ
	Step       float64  `toml:"step"`        // stands for L = 1/Step, without error bounds
	DecayAfter *float64 `toml:"decay_after"` // with Step, stands for μ = Omega·L/DecayAfter

	Omega   *float64 `toml:"omega"`    // Adv-GD's late steps are about Omega/(μk)
	Hold    int64    `toml:"hold"`     // full steps before Adv-GD's schedule starts
	MinStep *float64 `toml:"min_step"` // Adv-GD's floor; default Step/10

	Slack    *float64 `toml:"slack"`     // the share of extra steps that buys a risk-averse method its quiet
	SwitchAt int64    `toml:"switch_at"` // the last step of risk-averse momentum, before Adv-GD; 0 is never

	Eta   *float64 `toml:"eta"` // these three override the tuning of GD, HeavyBall, AGD and TMM
	Beta  *float64 `toml:"beta"`
	Gamma *float64 `toml:"gamma"`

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

// key is one numeric setting: the values that it takes, and whether the chosen method reads it.
type key struct {
	name    string
	value   *float64
	valid   interval
	applies bool
	needs   string
}

type interval struct {
	low, high float64
	text      string
}

func (s Settings) keys() []key {
	var (
		positive    = interval{smallest, largest, "above 0 (from 1e-60 to 1e60)"}
		nonNegative = interval{0, largest, "0 or more (up to 1e60)"}
		fromOne     = interval{1, largest, "1 or more (up to 1e60)"}
		belowOne    = interval{0, math.Nextafter(1, 0), "0 or more, and below 1"}
		fraction    = interval{math.SmallestNonzeroFloat64, belowOne.high, "above 0 and below 1"}

		decays     = s.Method == AdvGD || s.SwitchAt > 0
		riskAverse = s.Method == RATMM || s.Method == RAAGD
		classic    = slices.Contains([]string{GD, HeavyBall, AGD, TMM}, s.Method)
		saddle     = s.Method == SAPD
	)
	const (
		needsDecay      = `method "advgd", or switch_at`
		needsRiskAverse = `method "ra-tmm" or "ra-agd"`
		needsClassic    = `method "gd", "heavy-ball", "agd" or "tmm"`
		needsSaddle     = `method "sapd"`
	)
	return []key{
		{"smoothness", unlessZero(s.Smoothness), positive, true, ""},
		{"convexity", unlessZero(s.Convexity), positive, true, ""},
		{"step", unlessZero(s.Step), positive, true, ""},
		{"decay_after", s.DecayAfter, fromOne, true, ""},
		{"switch_at", unlessZero(float64(s.SwitchAt)), nonNegative, riskAverse, needsRiskAverse + ", which runs until that step"},
		{"omega", s.Omega, fromOne, decays || s.Smoothness == 0, needsDecay},
		{"hold", unlessZero(float64(s.Hold)), nonNegative, decays, needsDecay},
		{"min_step", s.MinStep, nonNegative, decays, needsDecay},
		{"slack", s.Slack, interval{0, 1e6, "from 0 to 1e6"}, riskAverse, needsRiskAverse},
		{"eta", s.Eta, positive, classic, needsClassic},
		{"beta", s.Beta, belowOne, classic, needsClassic},
		{"gamma", s.Gamma, nonNegative, classic, needsClassic},
		{"kl_radius", s.KLRadius, nonNegative, saddle, needsSaddle},
		{"ridge", s.Ridge, positive, saddle, needsSaddle},
		{"dual_ridge", s.DualRidge, positive, saddle, needsSaddle},
		{"coupling", s.Coupling, nonNegative, saddle, needsSaddle},
		{"theta", s.Theta, fraction, saddle, needsSaddle},
		{"noise", s.Noise, nonNegative, true, ""},
		{"tail", s.Tail, fraction, true, ""},
		{"radius", s.Radius, positive, true, ""},
	}
}

func unlessZero(v float64) *float64 {
	if v == 0 {
		return nil
	}
	return &v
}

// checkKeys judges each setting by itself.
func (s Settings) checkKeys() error {
	if !slices.Contains(Methods(), s.Method) {
		return setting.Errorf("method", "must be one of %s, not %q", strings.Join(Methods(), ", "), s.Method)
	}
	for _, k := range s.keys() {
		switch {
		case k.value == nil:
		case !(*k.value >= k.valid.low && *k.value <= k.valid.high):
			return setting.Errorf(k.name, "must be %s, not %v", k.valid.text, *k.value)
		case !k.applies:
			return setting.Errorf(k.name, "does not apply to method %q: it needs %s", s.Method, k.needs)
		}
	}
	return nil
}
