package ledger

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/robustgd/robustgd/internal/round"
	"github.com/robustgd/robustgd/robustgd/alert"
	"github.com/robustgd/robustgd/robustgd/internal/evidence"
	"github.com/robustgd/robustgd/robustgd/internal/rank"
)

const (
	scaleRounds = 10
	// recoverAt, a share of the warning level, keeps a level that hovers there from raising alert after alert.
	recoverAt = 0.75
	maxShares = 20 // in one alert
)

// measureScale notes the round's median gradient norm, until the default scale is fixed.
// A round of zeros says nothing about the scale, and does not count.
func (l *Ledger) measureScale(gradients []round.Gradient, findings []evidence.Finding) {
	if len(l.state.Norms) >= scaleRounds {
		return
	}
	l.state.Measured++
	norms := l.blame[:len(gradients)]
	for i, g := range gradients {
		norms[i] = l.norm(g.Values, findings[i])
		if limit := l.model.MaxGradient; limit > 0 && findings[i].Norm > limit {
			norms[i] *= limit / findings[i].Norm
		}
	}
	if median := rank.Median(norms); median > 0 {
		l.state.Norms = append(l.state.Norms, median)
		slices.Sort(l.state.Norms)
	}
}

// limit is b(n). Until a default scale is fixed it uses the rounds so far, or 1 if all were zeros.
func (l *Ledger) limit() float64 {
	scale := l.model.Budget.Scale
	if norms := l.state.Norms; scale == 0 && len(norms) > 0 {
		scale = (norms[(len(norms)-1)/2] + norms[len(norms)/2]) / 2
	}
	return cmp.Or(scale, 1) * l.model.Budget.Growth(l.state.Steps)
}

// settled reports whether the budget is known well enough to raise an alarm on.
func (l *Ledger) settled() bool { return l.model.Budget.Scale > 0 || l.state.Measured >= scaleRounds }

// watchBudget raises the alerts on the budget. Once it is exceeded, the alert comes again only for a model that may be harmed:
// when that is first so, and when the ratio reaches twice its square, as in 2, 8, 128.
func (l *Ledger) watchBudget() {
	const maxRatio = 1e300
	s, warnAt := &l.state, l.model.Budget.WarnAt
	if s.Spent == 0 && s.Raised == 0 {
		return
	}
	ratio := min(s.Spent/l.limit(), maxRatio)
	switch {
	case s.Raised > 0 && ratio < recoverAt*warnAt:
		s.Raised = 0
		a := l.budgetAlert(alert.BudgetRecovered, "is back within the budget")
		a.Action = "Nothing to do."
		l.alerts = append(l.alerts, a)
	case !l.settled():
	case ratio > 1 && (s.Raised <= 1 || l.harmed() && (s.Harmless || ratio/2 >= s.Raised*s.Raised)):
		s.Raised, s.Exceeded = ratio, true
		l.raiseSpending(alert.BudgetExceeded, "has exceeded the budget")
	case ratio > warnAt && ratio <= 1 && ratio >= 2*s.Raised:
		s.Raised = ratio
		l.raiseSpending(alert.BudgetWarning, "is nearing the budget")
	}
}

// budgetAlert returns an alert on the state of the budget, without its advice.
func (l *Ledger) budgetAlert(event alert.Event, state string) alert.Alert {
	spent, budget := l.state.Spent, l.limit()
	return alert.Alert{Event: event, Message: fmt.Sprintf("corruption %s: %.4g spent of %.4g", state, spent, budget), Spent: &spent, Budget: &budget}
}

// raiseSpending raises an alert that says who was charged, whether the model was harmed, and what to do.
func (l *Ledger) raiseSpending(event alert.Event, state string) {
	a, harmed := l.budgetAlert(event, state), l.harmed()
	a.Suspects, a.Harmed, l.state.Harmless = l.shares(), &harmed, !harmed
	a.Action = l.harmAdvice() + " " + l.causeAdvice(a.Suspects)
	if harmed && event == alert.BudgetExceeded && !l.model.Budget.Pause {
		a.Remedies = append(a.Remedies, alert.Pause)
	}
	if len(a.Suspects) > 0 {
		var parts []string
		for _, s := range a.Suspects[:min(3, len(a.Suspects))] {
			parts = append(parts, fmt.Sprintf("%.0f%% from %s", 100*s.Share, s.Client))
		}
		a.Message += "; " + strings.Join(parts, ", ")
		a.Remedies = append(a.Remedies, alert.Inspect)
		if !l.blamesReference(a.Suspects) && !l.blamesMany() && !l.blamesContrary(a.Suspects) {
			a.Remedies = append(a.Remedies, alert.Revoke)
		}
	}
	if harmed {
		a.Remedies = append(a.Remedies, alert.Rollback)
	}
	a.Remedies = append(a.Remedies, alert.ResetBudget)
	l.alerts = append(l.alerts, a)
}

func (l *Ledger) causeAdvice(shares []alert.Share) string {
	switch {
	case len(shares) == 0 && l.jump == nil:
		return "The clients that were charged are gone."
	case len(shares) == 0:
		return "No one client is to blame: the mean gradient changes faster than optimizer.smoothness allows. " +
			"Check that setting, and that gradients are as exact as optimizer.noise = 0 says."
	case l.blamesReference(shares):
		return fmt.Sprintf("The fleet's mean differs from the reference %s, and most of that comes from %s. Check both, and declare any honest noise as optimizer.noise.",
			l.model.Round.Reference, shares[0].Client)
	case l.blamesMany():
		return fmt.Sprintf("%d clients have been charged, so look first for a cause that they share.", l.count((*Account).charged))
	case l.blamesContrary(shares):
		return fmt.Sprintf("Most of it comes from %s. %s", shares[0].Client, rareDataAdvice)
	}
	return fmt.Sprintf("Check %s first.", shares[0].Client)
}

// blamesReference reports whether the largest share rests on the distance from the reference alone.
func (l *Ledger) blamesReference(shares []alert.Share) bool {
	return l.model.exact() && !l.IsSuspect(shares[0].Client)
}

// blamesContrary reports whether the largest share is that of a client that may only have rare data.
func (l *Ledger) blamesContrary(shares []alert.Share) bool {
	return kindOf(l.find(shares[0].Client).Reason) == contraryKind
}

// blamesMany reports whether more clients were charged than can lie, and than can be checked one by one.
func (l *Ledger) blamesMany() bool {
	return l.count((*Account).charged) > max(l.model.Round.Tolerate, aloneAlerts)
}

func (a *Account) charged() bool { return a.Spent > 0 }

// shares lists the clients that were charged most, largest first.
func (l *Ledger) shares() []alert.Share {
	shares, total := []alert.Share{}, 0.0
	for _, a := range l.state.Accounts {
		if a.Spent > 0 {
			shares = append(shares, alert.Share{Client: a.Client, Share: a.Spent})
			total += a.Spent
		}
	}
	for i := range shares {
		shares[i].Share /= total
	}
	slices.SortStableFunc(shares, func(a, b alert.Share) int { return cmp.Compare(b.Share, a.Share) })
	return shares[:min(len(shares), maxShares)]
}
