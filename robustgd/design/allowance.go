package design

import (
	"fmt"
	"math"
	"strings"

	"github.com/robustgd/robustgd/internal/bound"
	"github.com/robustgd/robustgd/internal/optim"
	"github.com/robustgd/robustgd/internal/pnorm"
	"github.com/robustgd/robustgd/internal/setting"
)

// maxRounds keeps an answer within seconds, since the certificate is run ahead step by step.
const maxRounds = 10_000_000

// Allowance is the corruption under which the gap is sure to reach a target. Under noise, that is the mean gap.
type Allowance struct {
	TargetGap float64 `json:"target_gap"`
	Rounds    int64   `json:"rounds"`
	CleanGap  float64 `json:"clean_gap"`  // the bound with no corruption at all
	MaxBudget float64 `json:"max_budget"` // b(Rounds); 0 if CleanGap already misses the target
	Scale     float64 `json:"scale"`      // of the budget Scale·n^Exponent that comes to MaxBudget
	Exponent  float64 `json:"exponent"`
}

func (q Question) allowance(plan optim.Plan, a *Answer) (*Allowance, error) {
	q.Budget.Scale = new(1.0)
	budget, err := q.Budget.Resolve()
	if err != nil {
		return nil, err
	}
	size, rounds := max(q.Size, 1), uint64(q.Rounds)
	course, err := bound.Follow(plan, bound.Problem{
		G: setting.Or(q.MaxGradient, 0), Size: size, Sigma: setting.Or(plan.Noise, 0),
		P: budget.P, ToEuclidean: pnorm.ToEuclidean(size, budget.Q),
	})
	if err != nil {
		return nil, setting.Errorf("target_gap", "has no answer: %v", err)
	}
	allowance := &Allowance{TargetGap: *q.TargetGap, Rounds: q.Rounds, Exponent: budget.Exponent, CleanGap: math.Inf(1)}
	for _, form := range course.Forecast(*q.StartGap, rounds, budget.Growth(uint64(q.Optimizer.SwitchAt))/budget.Growth(rounds)) {
		allowance.CleanGap, allowance.MaxBudget = min(allowance.CleanGap, form.At(0)), max(allowance.MaxBudget, form.MaxBudget(*q.TargetGap))
	}
	allowance.Scale = allowance.MaxBudget / budget.Growth(rounds)
	if allowance.MaxBudget == 0 {
		a.Notes = append(a.Notes, "The target gap is out of reach even with no corruption: allow more rounds, or a larger gap.")
	} else {
		a.Notes = append(a.Notes, "The budget limits the error of the aggregated gradient, and a robust rule's own bias counts against it. "+
			`So status reports bounds.declared only with aggregator = "mean", which removes no corruption. `+
			"That bound starts from the first gradient, not from the start gap, and can be higher than the target.")
	}
	return allowance, nil
}

// config writes the settings that the answer rests on as TOML.
func (q Question) config(plan optim.Plan, a Answer) string {
	var text strings.Builder
	number := func(key string, value *float64) {
		switch {
		case value == nil:
		case math.IsInf(*value, 0):
			fmt.Fprintf(&text, "%s = inf\n", key)
		default:
			fmt.Fprintf(&text, "%s = %v\n", key, *value)
		}
	}
	count := func(key string, value int64) {
		if value != 0 {
			fmt.Fprintf(&text, "%s = %d\n", key, value)
		}
	}
	s := q.Optimizer
	if riskAverse(plan.Name) {
		s.Slack = new(q.slack())
	}
	fmt.Fprintf(&text, "[model.NAME.optimizer]\nmethod = %q\n", plan.Name)
	number("smoothness", &plan.L)
	number("convexity", &plan.Mu)
	number("slack", s.Slack)
	number("eta", s.Eta)
	number("beta", s.Beta)
	number("gamma", s.Gamma)
	count("switch_at", s.SwitchAt)
	number("omega", s.Omega)
	count("hold", s.Hold)
	number("min_step", s.MinStep)
	number("noise", s.Noise)
	number("tail", s.Tail)
	if s.Noise == nil && !math.IsInf(a.ProvedRate, 0) {
		text.WriteString("# noise = 0  # if clients send exact gradients; status then reports bounds.observed\n")
	}
	if allowance := a.Corruption; allowance != nil && allowance.Scale > 0 {
		text.WriteString("\n[model.NAME.budget]\n")
		number("p", q.Budget.P)
		number("q", q.Budget.Q)
		number("scale", &allowance.Scale)
		number("exponent", &allowance.Exponent)
	}
	return text.String()
}
