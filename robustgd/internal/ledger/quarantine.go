package ledger

import (
	"fmt"
	"slices"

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
	for {
		worst := l.nextToQuarantine()
		if worst == nil || !l.canDoWithout(worst.Client) || !l.makeRoomFor(worst) {
			return
		}
		worst.Quarantined = true
		l.report(alert.ClientQuarantined, worst.Client, worst.Reason)
	}
}

// nextToQuarantine returns the most charged suspect that is still at fault, or nil.
// A group is left alone: it is larger than the room, and comes back by itself once it is fixed.
func (l *Ledger) nextToQuarantine() (worst *Account) {
	for _, a := range l.state.Accounts {
		eligible := a.Suspect && !a.Quarantined && a.Clean == 0 && a.Client != l.model.Round.Reference && kindOf(a.Reason) != groupKind
		if eligible && (worst == nil || a.Spent > worst.Spent) {
			worst = a
		}
	}
	return worst
}

// makeRoomFor reports whether there is a place in quarantine for a suspect. One whose gradients reach the rule
// takes the place of one whose gradients are refused anyway.
func (l *Ledger) makeRoomFor(suspect *Account) bool {
	if l.count(func(a *Account) bool { return a.Quarantined }) < l.model.Round.Tolerate {
		return true
	}
	i := slices.IndexFunc(l.state.Accounts, func(a *Account) bool { return a.Quarantined && a.sendsInvalid() })
	if i < 0 || !suspect.convicted() {
		return false
	}
	a := l.state.Accounts[i]
	a.Quarantined = false
	l.report(alert.ClientReleased, a.Client, "a worse suspect needs the place")
	return true
}

// canDoWithout reports whether rounds would still close without client and those in quarantine.
func (l *Ledger) canDoWithout(client string) bool {
	left, now := 0, l.history.State().Rounds
	for _, r := range l.history.Records() {
		if now-r.Seen < liveRounds && r.Client != client && !l.IsQuarantined(r.Client) {
			left++
		}
	}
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
		l.reportNow(alert.ClientReleased, a.Client, reason)
	}
	a.Seen = l.state.Rounds
	a.acquit()
	l.reportNow(alert.ClientCleared, a.Client, reason)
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
