// Package optim chooses and runs an update rule. docs/optimizers.md says which to choose.
//
// An engine needs only [Settings]. To take steps without one, resolve the settings into a plan, pass that to [New],
// and repeat: take a gradient at the optimizer's Query and pass it to Step. The result is its Model.
package optim

import "github.com/robustgd/robustgd/internal/optim"

// Settings is the [model.NAME.optimizer] table of docs/configuration.md: decay_after is DecayAfter, and so on.
type Settings = optim.Settings

// The values of Settings.Method.
const (
	AdvGD     = optim.AdvGD
	Adam      = optim.Adam
	RATMM     = optim.RATMM
	RAAGD     = optim.RAAGD
	GD        = optim.GD
	HeavyBall = optim.HeavyBall
	AGD       = optim.AGD
	TMM       = optim.TMM
	SAPD      = optim.SAPD
)

// Auto, as Settings.Step or Settings.SwitchAt, leaves that choice to the run.
const Auto = optim.Auto

// DefaultSlack is the default of Settings.Slack.
const DefaultSlack = optim.DefaultSlack

// New returns an optimizer at start, which it takes ownership of.
func New(p optim.Plan, start []float64) *optim.Optimizer { return optim.New(p, start) }

// RiskAverse returns the coefficients of RATMM or RAAGD for a smoothness l and a convexity mu, with their guarantee.
// They have the lowest noise floor among those that need 1 + slack times the steps of AGD. [Settings] uses the same design.
func RiskAverse(method string, l, mu, slack float64) optim.Certified {
	return optim.RiskAverse(method, l, mu, slack)
}

// KLBall is the set of weights within a Kullback-Leibler Radius of equal weights.
type KLBall = optim.KLBall

// Saddle holds the constants of SAPD on a general saddle-point problem. Its Extrapolate method runs VR-SAPD.
type Saddle = optim.Saddle

// Point is a pair of primal and dual variables of a [Saddle] problem.
type Point = optim.Point

// Statistic is a run of the model's values that is averaged and not trained, such as BatchNorm's running mean.
type Statistic = optim.Statistic
