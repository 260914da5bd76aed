package ledger

import "github.com/robustgd/robustgd/robustgd/alert"

// Active counts what each of the ledger's lasting alerts holds for now.
func (l *Ledger) Active() alert.Active {
	s := &l.state
	a := alert.Active{
		alert.ClientSuspect:     l.count(func(a *Account) bool { return a.Suspect }),
		alert.ClientQuarantined: l.count(func(a *Account) bool { return a.Quarantined }),
	}
	a.Set(alert.BudgetWarning, s.Raised > 0 && s.Raised <= 1)
	a.Set(alert.BudgetExceeded, s.Raised > 1)
	return a
}
