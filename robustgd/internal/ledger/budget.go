package ledger

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/robustgd/robustgd/robustgd/alert"
	"github.com/robustgd/robustgd/robustgd/internal/evidence"
	"github.com/robustgd/robustgd/robustgd/round"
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
	if median := evidence.Median(norms); median > 0 {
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

func (l *Ledger) watchBudget() {
	const maxRatio = 1e300 // so that doubling it is still a rise
	s, warnAt := &l.state, l.model.Budget.WarnAt
	if s.Spent == 0 && s.Raised == 0 {
		return
	}
	ratio := min(s.Spent/l.limit(), maxRatio)
	switch {
	case s.Raised > 0 && ratio < recoverAt*warnAt:
		s.Raised = 0
		l.raiseBudget(alert.BudgetRecovered, "is back within the budget", "Nothing to do.", nil)
	case !l.settled():
	case ratio > 1 && (s.Raised <= 1 || ratio >= 2*s.Raised):
		s.Raised, s.Exceeded = ratio, true
		shares := l.shares()
		action := l.budgetAction(shares)
		if !l.model.Budget.Pause {
			action = "To stop training while you look, run " + l.command("pause") + ". " + action
		}
		l.raiseBudget(alert.BudgetExceeded, "has exceeded the budget", action+l.remedy(), shares)
	case ratio > warnAt && ratio >= 2*s.Raised:
		s.Raised = ratio
		shares := l.shares()
		l.raiseBudget(alert.BudgetWarning, "is nearing the budget", l.budgetAction(shares)+l.remedy(), shares)
	}
}

func (l *Ledger) raiseBudget(event alert.Event, state, action string, shares []alert.Share) {
	spent, budget := l.state.Spent, l.limit()
	message := fmt.Sprintf("corruption %s: %.4g spent of %.4g", state, spent, budget)
	if len(shares) > 0 {
		var parts []string
		for _, s := range shares[:min(3, len(shares))] {
			parts = append(parts, fmt.Sprintf("%.0f%% from %s", 100*s.Share, s.Client))
		}
		message += "; " + strings.Join(parts, ", ")
	}
	l.alerts = append(l.alerts, alert.Alert{Event: event, Message: message, Action: action, Spent: &spent, Budget: &budget, Suspects: shares})
}

func (l *Ledger) budgetAction(shares []alert.Share) string {
	if len(shares) == 0 {
		return "No one client is to blame: the mean gradient changes faster than optimizer.smoothness allows. " +
			"Check that setting, and that gradients are as exact as optimizer.noise = 0 says."
	}
	first := shares[0].Client
	if l.model.exact() && !l.account(first).Suspect {
		return fmt.Sprintf("The fleet's mean differs from the reference %s, and most of that comes from %s. Check both, and declare any honest noise as optimizer.noise; %s lists each client's charge.",
			l.model.Round.Reference, first, l.command("status"))
	}
	return fmt.Sprintf("Check %s first, and cut it off with `robustgd client revoke %s` if it is not to be trusted; %s lists each client's charge.",
		first, first, l.command("status"))
}

func (l *Ledger) remedy() string {
	return " Once the cause is gone, " + l.command("rollback") + " undoes the steps since the charges began, and " + l.command("budget reset") + " keeps them."
}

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
