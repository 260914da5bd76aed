package ledger

import "strings"

const (
	invalidKind    = "invalid"
	suspectInvalid = 5 // invalid gradients close together
	joinInvalid    = 3 // in a row, for a client to be named along with others
	maxCauseBytes  = 200
)

// NoteInvalid books that client sent the given number of gradients that had to be refused, the last one for cause.
func (l *Ledger) NoteInvalid(client string, times int, cause string) {
	a := l.account(client)
	a.Seen, a.Clean = l.state.Rounds, 0
	a.Invalid += float64(times)
	a.Cause = strings.ToValidUTF8(cause[:min(len(cause), maxCauseBytes)], "")
	if !a.Suspect && a.Invalid >= suspectInvalid {
		l.suspectForInvalid(a)
		l.quarantineSuspects()
	}
	l.closeAccounts()
	l.raiseNotices()
}

// suspectForInvalid names a client, and with it any large group that is only a gradient or two behind:
// a bad update breaks many devices at once, and each then reaches the limit as it wakes.
func (l *Ledger) suspectForInvalid(first *Account) {
	group := []*Account{first}
	for _, a := range l.state.Accounts {
		if a != first && !a.Suspect && a.Clean == 0 && a.Invalid >= joinInvalid {
			group = append(group, a)
		}
	}
	if len(group) <= aloneAlerts {
		group = group[:1]
	}
	// Invalid gradients never reach the model, so their senders may not crowd out the suspects whose gradients do.
	room := l.model.maxSuspects() - l.count((*Account).sendsInvalid)
	for _, a := range group[:min(len(group), max(0, room))] {
		l.suspect(a, invalidKind+": gradients that are refused again and again ("+a.Cause+")")
	}
}

func (a *Account) sendsInvalid() bool { return a.Suspect && kindOf(a.Reason) == invalidKind }
