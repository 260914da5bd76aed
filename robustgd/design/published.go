package design

import (
	"fmt"

	"github.com/robustgd/robustgd/internal/optim"
	"github.com/robustgd/robustgd/internal/risk"
	"github.com/robustgd/robustgd/internal/setting"
)

// Search is the outcome of one of the paper's two grid searches.
type Search struct {
	Name string `json:"search"` // "general" or "quadratic"
	*optim.Momentum
	Feasible bool    `json:"feasible"` // otherwise there are no coefficients
	Vacuous  bool    `json:"vacuous"`  // the constraint on the rate rules nothing out
	MaxRho2  float64 `json:"max_rate_squared"`
	Used     bool    `json:"used"` // the answer's coefficients are these
}

// search runs both searches, and returns the question and plan that use the result of the one that applies.
func (q Question) search(plan optim.Plan, a *Answer) (Question, optim.Plan, error) {
	epsilon := setting.Or(q.Epsilon, risk.PaperEpsilon)
	record := func(name string, found risk.Search, applies bool) {
		s := Search{Name: name, Feasible: found.Feasible, Vacuous: found.Vacuous(), MaxRho2: found.MaxRho2, Used: applies && found.Feasible}
		if s.Feasible {
			s.Momentum = &found.Momentum
		} else {
			note := fmt.Sprintf("The %s search's feasible set is empty: no point of its grid is fast enough. A larger epsilon widens it.", name)
			if applies {
				note += " The default design is shown instead."
			}
			a.Notes = append(a.Notes, note)
		}
		if s.Vacuous {
			a.Notes = append(a.Notes, fmt.Sprintf("The %s search's constraint is empty: it allows a squared rate of %.4g, which is not below 1, "+
				"so the search gives up all speed. Use the default design.", name, s.MaxRho2))
		}
		if s.Used {
			o := &q.Optimizer
			o.Method, o.Eta, o.Beta, o.Gamma = optim.TMM, &s.Eta, &s.Beta, &s.Gamma
		}
		a.Published = append(a.Published, s)
	}
	record("general", risk.PublishedGeneral(plan.Name, plan.L, plan.Mu, epsilon, q.noise(plan)), q.Spectrum == nil)
	record("quadratic", risk.PublishedQuadratic(plan.Name, plan.L, plan.Mu, epsilon), q.Spectrum != nil)
	if q.Size == 0 {
		a.Notes = append(a.Notes, "The general search depends on the model's size, which was taken as 1.")
	}
	plan, err := q.Optimizer.Resolve()
	return q, plan, err
}
