package ledger

import (
	"fmt"

	"github.com/robustgd/robustgd/robustgd/alert"
)

// liveRounds is how lately a client must have sent a gradient to be counted on for the next round.
const liveRounds = 3

// IsQuarantined reports whether the client's gradients are to be refused.
func (l *Ledger) IsQuarantined(client string) bool {
	a := l.find(client)
	return a != nil && a.Quarantined
}

// Quarantined lists the quarantined clients by name.
func (l *Ledger) Quarantined() (clients []string) {
	for _, a := range l.state.Accounts {
		if a.Quarantined {
			clients = append(clients, a.Client)
		}
	}
	return clients
}

// quarantineSuspects shuts out suspects, the most charged first, while there is room and enough clients remain.
func (l *Ledger) quarantineSuspects() {
	if !l.model.Budget.Quarantine {
		return
	}
	for l.count(func(a *Account) bool { return a.Quarantined }) < l.model.Round.Tolerate {
		var worst *Account
		for _, a := range l.state.Accounts {
			eligible := a.Suspect && !a.Quarantined && !a.Spared && a.Clean == 0 && a.Client != l.model.Round.Reference
			if eligible && (worst == nil || a.Spent > worst.Spent) {
				worst = a
			}
		}
		if worst == nil || !l.canDoWithout(worst.Client) {
			return
		}
		worst.Quarantined = true
		l.raiseClient(alert.ClientQuarantined, worst, "is quarantined", worst.Reason,
			fmt.Sprintf("Training goes on without it. Once it is mended, run `robustgd client release %s`.", worst.Client))
	}
}

// canDoWithout reports whether rounds would still close without client and those in quarantine.
func (l *Ledger) canDoWithout(client string) bool {
	left := l.examiner.Recent(liveRounds, func(other string) bool { return other == client || l.IsQuarantined(other) })
	return left >= l.model.Round.MinClients
}

// Release lifts a client's quarantine and suspicion, and drops the evidence behind them. Its charges stay.
// It reports whether there was anything to lift.
func (l *Ledger) Release(client string) bool {
	a := l.find(client)
	if a == nil || !a.Suspect {
		return false
	}
	l.release(a, "an operator released it")
	return true
}

func (l *Ledger) release(a *Account, reason string) {
	if a.Quarantined {
		l.raiseClient(alert.ClientReleased, a, "is out of quarantine", reason, "Nothing to do: only new evidence can count against it.")
	}
	a.Seen = l.state.Rounds
	l.clear(a, reason)
	l.examiner.Forget(a.Client)
}

// liftForbiddenQuarantines releases whom changed settings no longer let us shut out, and returns a line for each.
func (l *Ledger) liftForbiddenQuarantines() (changes []string) {
	room := 0
	if rules := l.model.Round; l.model.Budget.Quarantine {
		room = rules.Tolerate
		if rules.MinClients > l.state.MinClients {
			room = min(room, rules.Clients-rules.MinClients)
		}
	}
	l.state.MinClients = l.model.Round.MinClients
	for _, a := range l.state.Accounts {
		switch {
		case !a.Quarantined:
		case room > 0 && a.Client != l.model.Round.Reference:
			room--
		default:
			const reason = "the changed settings leave no room for its quarantine"
			l.release(a, reason)
			changes = append(changes, fmt.Sprintf("client %s is released: %s", a.Client, reason))
		}
	}
	return changes
}
