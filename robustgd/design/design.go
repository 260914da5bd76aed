// Package design answers an operator's questions before a run: which coefficients to use, how fast and
// how noisy they are, and how much corruption they can take.
package design

import (
	"cmp"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/robustgd/robustgd/internal/bound"
	"github.com/robustgd/robustgd/internal/optim"
	"github.com/robustgd/robustgd/internal/risk"
	"github.com/robustgd/robustgd/internal/setting"
	"github.com/robustgd/robustgd/robustgd/internal/ledger"
)

// Question describes a problem and what is asked about it. Only the smoothness and convexity are
// required, and a Spectrum supplies those.
type Question struct {
	Optimizer optim.Settings // the default method is RATMM
	Size      int            // values in the model; needed with noise
	Spectrum  []float64      // the Hessian's eigenvalues, for exact figures
	Aversion  *float64       // θ of the entropic risk; default 1

	TargetEVaR *float64 // choose the slack that keeps the EV@R within this

	Published bool     // use the paper's grid search: the quadratic one with a Spectrum, else the general one
	Epsilon   *float64 // its tolerance on the squared rate; default [risk.PaperEpsilon]

	// The first three ask how much corruption leaves the gap within TargetGap after Rounds steps.
	TargetGap, StartGap *float64
	Rounds              int64
	MaxGradient         *float64        // bounds the true gradient's length, if known
	Budget              ledger.Settings // only P, Q and Exponent count
}

// Answer is a design. A figure that no proof covers is infinite, and Notes says why.
type Answer struct {
	Method string `json:"method"`
	optim.Momentum
	Slack *float64 `json:"slack,omitzero"`

	// Rate is the factor by which the distance to the minimum shrinks in a step; the gap shrinks by its
	// square. It is the ProvedRate for the risk-averse methods, and the QuadraticRate for the others.
	Rate          float64 `json:"rate"`
	ProvedRate    float64 `json:"proved_rate"`    // on every function with these constants
	QuadraticRate float64 `json:"quadratic_rate"` // on the slowest quadratic with these constants
	DecaysFrom    float64 `json:"decays_from,omitzero"`

	Floor     float64  `json:"floor"`               // bounds the long-run mean gap for each unit of the noise's total variance
	Gain      float64  `json:"l2_gain"`             // a steady gradient error e leaves a gap of at most (Gain·e)²
	MeanGap   *float64 `json:"mean_gap,omitzero"`   // long-run bound under the given noise
	EVaR      *float64 `json:"evar,omitzero"`       // the gap exceeds this with probability at most Tail
	PaperEVaR *float64 `json:"paper_evar,omitzero"` // the paper's bound on the same
	Tail      float64  `json:"tail"`

	Exact      *Exact     `json:"exact,omitzero"`
	Published  []Search   `json:"published,omitempty"`
	Corruption *Allowance `json:"corruption,omitzero"`
	Notes      []string   `json:"notes"`
	Config     string     `json:"config"` // TOML to paste, once NAME is replaced; empty if the coefficients diverge

	question Question
	plan     optim.Plan
}

// Exact holds long-run figures on the quadratic with the given spectrum. Those under noise are for
// a deviation of 1 if none was given.
type Exact struct {
	Stable        bool    `json:"stable"`
	Rate          float64 `json:"rate"`
	Amplification float64 `json:"noise_amplification"`
	Gain          float64 `json:"hinf_gain"`
	Noise         float64 `json:"noise"`
	Aversion      float64 `json:"aversion"`
	Entropic      float64 `json:"entropic_risk"`
	EVaR          float64 `json:"evar"`
	EVaRBound     float64 `json:"evar_bound"`
}

// Answer works out the design. Its errors are [setting.Error] values.
func (q Question) Answer() (Answer, error) {
	q, plan, err := q.resolve()
	if err != nil {
		return Answer{}, err
	}
	a := Answer{Method: plan.Name}
	if q.Published {
		if q, plan, err = q.search(plan, &a); err != nil {
			return Answer{}, err
		}
	}
	a = q.describe(plan, a)
	if q.TargetGap != nil {
		if a.Corruption, err = q.allowance(plan, &a); err != nil {
			return Answer{}, err
		}
	}
	if q.diverges(plan) {
		a.Notes = append(a.Notes, "These coefficients do not converge, so there are no lines for a config. Use a smaller eta, or the method's own tuning.")
	} else {
		a.Config = q.config(plan, a)
	}
	return a, nil
}

// diverges reports whether plan fails on the spectrum or, without one, on some quadratic with its constants.
func (q Question) diverges(plan optim.Plan) bool {
	spectrum := q.Spectrum
	if spectrum == nil {
		spectrum = []float64{plan.Mu, plan.L}
	}
	return !risk.Quadratic{Momentum: first(plan), Spectrum: spectrum}.Stable()
}

// describe adds the speed and the risk of plan to a.
func (q Question) describe(plan optim.Plan, a Answer) Answer {
	a.question, a.plan, a.Momentum, a.Tail = q, plan, first(plan), plan.Tail
	a.QuadraticRate = risk.Quadratic{Momentum: a.Momentum, Spectrum: []float64{plan.Mu, plan.L}}.Rate()
	a.prove(plan, q.noise(plan))
	a.Rate = a.QuadraticRate
	if riskAverse(a.Method) && !math.IsInf(a.ProvedRate, 0) {
		a.Rate = a.ProvedRate
	}
	if riskAverse(plan.Name) {
		a.Slack = new(q.slack())
	}
	if a.DecaysFrom = decaysFrom(plan); a.DecaysFrom > 0 {
		a.Notes = append(a.Notes, "Rates and noise figures are for the first steps. Once the step decays, progress is slower and the effect of noise falls towards 0.")
	}
	if q.Spectrum != nil {
		a.Exact = q.exact(a.Momentum, q.noise(plan))
	}
	return a
}

// first returns the coefficients of a plan's first step. A valid question has only linear plans.
func first(plan optim.Plan) optim.Momentum { return plan.Method.(optim.Linear).At(1) }

// decaysFrom returns the step from which a plan's steps shrink, or 0 if they never do.
func decaysFrom(plan optim.Plan) float64 {
	switch m := plan.Method.(type) {
	case optim.Schedule:
		return float64(m.Hold) + m.Knee()
	case optim.Switch:
		return float64(m.After) + float64(m.Schedule.Hold) + m.Schedule.Knee()
	}
	return 0
}

func (q Question) slack() float64 { return setting.Or(q.Optimizer.Slack, optim.DefaultSlack) }

func riskAverse(method string) bool { return method == optim.RATMM || method == optim.RAAGD }

// noise is the question's noise, with a size and a deviation of 1 where it gives none.
func (q Question) noise(plan optim.Plan) risk.Noise {
	return risk.Noise{Size: max(q.Size, 1), Sigma: setting.Or(plan.Noise, 1), Tail: plan.Tail}
}

// resolve validates the question, and returns it with its defaults filled in.
func (q Question) resolve() (Question, optim.Plan, error) {
	s := &q.Optimizer
	s.Method = cmp.Or(s.Method, optim.RATMM)
	if i := slices.IndexFunc(q.Spectrum, func(v float64) bool { return !positive(v) }); i >= 0 {
		return q, optim.Plan{}, setting.Errorf("spectrum", "must hold eigenvalues above 0 (from 1e-60 to 1e60), not %v", q.Spectrum[i])
	}
	if len(q.Spectrum) == 0 {
		q.Spectrum = nil
	} else {
		s.Smoothness, s.Convexity = cmp.Or(s.Smoothness, floats.Max(q.Spectrum)), cmp.Or(s.Convexity, floats.Min(q.Spectrum))
		q.Size = cmp.Or(q.Size, len(q.Spectrum))
	}
	if s.Method == optim.Adam {
		return q, optim.Plan{}, setting.Errorf("method", "cannot be adam, for which no rate or bound is known")
	}
	if s.Smoothness == 0 {
		return q, optim.Plan{}, setting.Errorf("smoothness", "is needed, above 0, and so is the convexity; or give a spectrum")
	}
	plan, err := s.Resolve()
	if err = cmp.Or(err, q.check()); err != nil || q.TargetEVaR == nil {
		return q, plan, err
	}
	s.Slack = new(q.noise(plan).Slack(plan.L, plan.Mu, *q.TargetEVaR))
	if plan, err = s.Resolve(); err != nil {
		err = setting.Errorf("target_evar", "is out of reach: it would take %.3g times the steps", 1+*s.Slack)
	}
	return q, plan, err
}

func positive(v float64) bool { return v >= 1e-60 && v <= 1e60 }

func (q Question) check() error {
	s := q.Optimizer
	for _, given := range []struct {
		key   string
		value *float64
	}{{"aversion", q.Aversion}, {"target_evar", q.TargetEVaR}, {"target_gap", q.TargetGap}, {"start_gap", q.StartGap}, {"max_gradient", q.MaxGradient}} {
		if given.value != nil && !positive(*given.value) {
			return setting.Errorf(given.key, "must be above 0 (from 1e-60 to 1e60), not %v", *given.value)
		}
	}
	if _, err := q.Budget.Resolve(); err != nil {
		return err
	}
	const riskAverseOnly = `needs method "ra-tmm" or "ra-agd"`
	asksBudget := q.StartGap != nil || q.Rounds != 0 || q.MaxGradient != nil || q.Budget != ledger.Settings{}
	for _, rule := range []struct {
		broken       bool
		key, problem string
	}{
		{s.Method == optim.SAPD, "method", "cannot be sapd, whose step depends on the fleet, and so comes from checking a whole config"},
		{s.SwitchAt == optim.Auto, "switch_at", "must be a step, since only a run can choose one"},
		{q.Size < 0, "size", "must be the number of values in the model, 1 or more"},
		{q.Size == 0 && setting.Or(s.Noise, 0) > 0, "size", "is needed with a noise, whose effect grows with it"},
		{q.Size == 0 && setting.Or(q.Budget.Q, 2) > 2, "size", "is needed with a q above 2, whose effect grows with it"},
		{q.Spectrum != nil && q.Size != len(q.Spectrum), "size", "must be the number of eigenvalues in the spectrum"},
		{slices.ContainsFunc(q.Spectrum, func(v float64) bool { return v < s.Convexity || v > s.Smoothness }),
			"spectrum", "must lie between the convexity and the smoothness"},
		{q.Aversion != nil && q.Spectrum == nil, "aversion", "needs a spectrum"},
		{q.TargetEVaR != nil && !riskAverse(s.Method), "target_evar", riskAverseOnly},
		{q.TargetEVaR != nil && s.Noise == nil, "target_evar", "needs a noise and a size"},
		{q.TargetEVaR != nil && s.Slack != nil, "target_evar", "chooses the slack: give one or the other"},
		{q.Published && !riskAverse(s.Method), "published", riskAverseOnly},
		{q.Published && (s.Slack != nil || q.TargetEVaR != nil || s.SwitchAt != 0), "published", "has no slack, risk target or switch: its one setting is epsilon"},
		{q.Epsilon != nil && !q.Published, "epsilon", "applies only to the published searches"},
		{q.Epsilon != nil && *q.Epsilon != 0 && !positive(*q.Epsilon), "epsilon", "must be 0 or more (up to 1e60)"},
		{q.TargetGap == nil && asksBudget, "target_gap", "is needed to ask about corruption, with a start gap and a number of rounds"},
		{q.TargetGap != nil && q.StartGap == nil, "start_gap", "is needed with a target gap; the first loss will do, if losses are never negative"},
		{q.TargetGap != nil && (q.Rounds < 1 || q.Rounds > maxRounds), "rounds", "must be from 1 to 10000000 with a target gap"},
	} {
		if rule.broken {
			return setting.Errorf(rule.key, "%s", rule.problem)
		}
	}
	return nil
}

// prove fills in what holds on every function with the plan's constants.
func (a *Answer) prove(plan optim.Plan, noise risk.Noise) {
	a.ProvedRate, a.Floor, a.Gain = math.Inf(1), math.Inf(1), math.Inf(1)
	if course, err := bound.Follow(plan, bound.Problem{}); err != nil {
		a.Notes = append(a.Notes, "For general losses, "+err.Error()+".")
	} else {
		c := course.First()
		a.ProvedRate, a.Floor, a.Gain = math.Sqrt(c.Rho2()), c.Floor(), c.Gain()
	}
	if setting.Or(plan.Noise, 0) == 0 {
		return
	}
	a.MeanGap, a.EVaR = new(noise.Mean(a.Floor)), new(noise.EVaR(a.Floor))
	if c, ok := optim.Certify(plan.L, plan.Mu, a.Momentum); ok {
		a.PaperEVaR = new(noise.Published(c).EVaR)
	}
}

func (q Question) exact(m optim.Momentum, noise risk.Noise) *Exact {
	quadratic := risk.Quadratic{Momentum: m, Spectrum: q.Spectrum}
	e := &Exact{
		Stable: quadratic.Stable(), Rate: quadratic.Rate(), Amplification: quadratic.Amplification(), Gain: quadratic.Gain(),
		Noise: noise.Sigma, Aversion: setting.Or(q.Aversion, 1), EVaRBound: quadratic.EVaRBound(noise.Sigma, noise.Tail),
	}
	e.Entropic = quadratic.Entropic(noise.Sigma, e.Aversion)
	e.EVaR, _ = quadratic.EVaR(noise.Sigma, noise.Tail)
	return e
}
