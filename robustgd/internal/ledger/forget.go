package ledger

import (
	"slices"

	"github.com/robustgd/robustgd/robustgd/internal/evidence"
	"github.com/robustgd/robustgd/robustgd/internal/history"
)

// Forget drops all that is known of a client, as when it has been revoked: the next to use its name starts afresh.
// If the model is unharmed, its charges go too. It reports whether anything was known.
func (l *Ledger) Forget(client string) bool {
	past := l.history.Find(client)
	seen := past != nil && past.Count > 0
	l.examiner.Forget(client)
	if s := &l.state; len(s.Forgotten) < l.model.Round.Clients && !slices.Contains(s.Forgotten, client) {
		s.Forgotten = append(s.Forgotten, client)
	}
	i, known := l.search(client)
	if !known {
		return seen
	}
	a := l.state.Accounts[i]
	if a.Suspect {
		l.release(a, "an operator revoked it")
	}
	l.state.Accounts = slices.Delete(l.state.Accounts, i, i+1)
	if s := &l.state; !l.harmed() {
		s.Spent, s.Unseen = max(0, s.Spent-a.Spent), max(0, s.Unseen-a.Spent)
		if l.count((*Account).charged) == 0 { // what is left is rounding
			s.Spent, s.Unseen = 0, 0
		}
		l.watchBudget()
	}
	return true
}

// dismissForgotten keeps a gradient that came before its client was forgotten from counting against the name, or entering its history.
func (l *Ledger) dismissForgotten(samples []history.Sample, findings []evidence.Finding) {
	for i := range samples {
		if s := &samples[i]; slices.Contains(l.state.Forgotten, s.Client) {
			findings[i] = evidence.Finding{Norm: findings[i].Norm, Distance: findings[i].Distance}
			s.Excluded = true
			l.examiner.Forget(s.Client)
		}
	}
	l.state.Forgotten = nil
}
