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
	suspectStrikes = 2.5 // three flags, with a few clean gradients between them at most
	suspectInvalid = 5
	forgiveness    = 0.9 // the part of either count that is left after a clean gradient
	clearAfter     = 20  // clean gradients in a row; twice as many after each relapse
	maxRelapses    = 6
	forgetAfter    = 10_000 // rounds without a word from the client
	spareSuspects  = 32     // beyond a full round's clients
	maxCauseBytes  = 200
)

// Account is the ledger's page for a client that there is something against.
type Account struct {
	Client      string  `cbor:"client"`
	Spent       float64 `cbor:"spent,omitempty"`
	Strikes     float64 `cbor:"strikes,omitempty"` // flagged gradients, fading with each clean one
	Invalid     float64 `cbor:"invalid,omitempty"` // invalid gradients, likewise
	Clean       uint64  `cbor:"clean,omitempty"`   // gradients since the last of either
	Seen        uint64  `cbor:"seen"`              // the ledger's round when it was last heard from
	Cleared     uint8   `cbor:"cleared,omitempty"` // times
	Suspect     bool    `cbor:"suspect,omitempty"`
	Quarantined bool    `cbor:"quarantined,omitempty"`
	Spared      bool    `cbor:"spared,omitempty"` // it stands for a group of twins, and may be the one that they copy
	Reason      string  `cbor:"reason,omitempty"`
}

// Verdict is what the ledger holds against a client.
type Verdict struct {
	Spent       float64 `json:"spent"`
	Suspect     bool    `json:"suspect"`
	Quarantined bool    `json:"quarantined"`
	Reason      string  `json:"reason,omitzero"`
}

// Verdicts returns the clients that have a charge, or are suspect or quarantined.
func (l *Ledger) Verdicts() map[string]Verdict {
	verdicts := map[string]Verdict{}
	for _, a := range l.state.Accounts {
		if a.Spent > 0 || a.Suspect {
			verdicts[a.Client] = Verdict{Spent: a.Spent, Suspect: a.Suspect, Quarantined: a.Quarantined, Reason: a.Reason}
		}
	}
	return verdicts
}

func (m Model) maxSuspects() int { return m.Round.Clients + spareSuspects }

func (m Model) maxAccounts() int { return 3 * m.maxSuspects() }

func (l *Ledger) search(client string) (int, bool) {
	return slices.BinarySearchFunc(l.state.Accounts, client, func(a *Account, name string) int { return strings.Compare(a.Client, name) })
}

// find returns the client's account, or nil.
func (l *Ledger) find(client string) *Account {
	if i, known := l.search(client); known {
		return l.state.Accounts[i]
	}
	return nil
}

// account returns the client's account, which it opens if need be.
func (l *Ledger) account(client string) *Account {
	i, known := l.search(client)
	if !known {
		l.state.Accounts = slices.Insert(l.state.Accounts, i, &Account{Client: client})
	}
	return l.state.Accounts[i]
}

func (l *Ledger) count(is func(*Account) bool) (n int) {
	for _, a := range l.state.Accounts {
		if is(a) {
			n++
		}
	}
	return n
}

// judgeClients books a round's findings and blame.
func (l *Ledger) judgeClients(gradients []round.Gradient, findings []evidence.Finding, fade float64) {
	for _, a := range l.state.Accounts {
		a.Spent = l.accumulate(a.Spent, fade, 0)
	}
	for i, f := range findings {
		client := gradients[i].Client
		if f.Test == "" && l.blame[i] == 0 && l.find(client) == nil {
			continue
		}
		a := l.account(client)
		a.Seen, a.Spent = l.state.Rounds, l.accumulate(a.Spent, 1, l.blame[i])
		if f.Test == "" {
			l.noteUnflagged(a, f.Doubtful)
			continue
		}
		a.Strikes++
		a.Clean, a.Spared = 0, f.Original
		if !a.Suspect && (f.Firm || a.Strikes >= suspectStrikes) {
			l.suspect(a, f.Test.Reason(), "Check that client's data and software.", l.model.maxSuspects())
		}
	}
	l.closeAccounts()
}

func (l *Ledger) noteUnflagged(a *Account, doubtful bool) {
	if doubtful && a.Suspect {
		a.Clean = 0
		return
	}
	a.Clean++
	a.Strikes *= forgiveness
	a.Invalid *= forgiveness
	if a.Suspect && !a.Quarantined && a.Clean >= clearAfter<<min(a.Cleared, maxRelapses) {
		l.clear(a, fmt.Sprintf("its last %d gradients showed nothing wrong", a.Clean))
	}
}

// NoteInvalid books that client sent the given number of gradients that had to be refused, the last one for cause.
// They do not count while training diverges, which makes honest gradients overflow.
func (l *Ledger) NoteInvalid(client string, times int, cause string) {
	if l.state.Growth.Alarm > 0 {
		return
	}
	a := l.account(client)
	a.Seen, a.Clean = l.state.Rounds, 0
	a.Invalid += float64(times)
	if !a.Suspect && a.Invalid >= suspectInvalid {
		reason := "invalid: it keeps sending gradients that are refused (" + strings.ToValidUTF8(cause[:min(len(cause), maxCauseBytes)], "") + ")"
		// These never reach the model, so they may not crowd out the suspects whose gradients do.
		l.suspect(a, reason, "None of them reached the model. Check that client's software and model size.", spareSuspects)
		l.quarantineSuspects()
	}
	l.closeAccounts()
}

// suspect names a suspect, unless there are already as many as limit.
func (l *Ledger) suspect(a *Account, reason, advice string, limit int) {
	if l.count(func(a *Account) bool { return a.Suspect }) >= limit {
		return
	}
	a.Suspect, a.Reason = true, reason
	l.raiseClient(alert.ClientSuspect, a, "is suspect", reason,
		fmt.Sprintf("%s To cut it off, run `robustgd client revoke %s`; %s shows what it has been charged.", advice, a.Client, l.command("status")))
}

func (l *Ledger) clear(a *Account, reason string) {
	*a = Account{Client: a.Client, Spent: a.Spent, Seen: a.Seen, Cleared: min(a.Cleared, maxRelapses) + 1}
	l.raiseClient(alert.ClientCleared, a, "is no longer suspect", reason, "Nothing to do.")
}

func (l *Ledger) raiseClient(event alert.Event, a *Account, state, reason, action string) {
	l.alerts = append(l.alerts, alert.Alert{
		Event: event, Client: a.Client, Reason: reason, Action: action,
		Message: fmt.Sprintf("client %s %s: %s", a.Client, state, reason),
	})
}

// closeAccounts drops the accounts that no longer say anything and, if there are too many, those that say least.
func (l *Ledger) closeAccounts() {
	l.state.Accounts = slices.DeleteFunc(l.state.Accounts, func(a *Account) bool {
		gone := l.state.Rounds-a.Seen > forgetAfter
		if gone && a.Suspect && !a.Quarantined {
			l.clear(a, fmt.Sprintf("it has sent nothing for %d rounds", forgetAfter))
		}
		return !a.Suspect && a.Spent == 0 && (gone || a.Clean > clearAfter<<maxRelapses)
	})
	if accounts := l.state.Accounts; len(accounts) > l.model.maxAccounts() {
		slices.SortStableFunc(accounts, func(a, b *Account) int {
			if a.Suspect != b.Suspect {
				if a.Suspect {
					return -1
				}
				return 1
			}
			return cmp.Or(cmp.Compare(b.Strikes+b.Invalid, a.Strikes+a.Invalid), cmp.Compare(b.Seen, a.Seen), cmp.Compare(b.Spent, a.Spent))
		})
		keep := max(2*l.model.maxSuspects(), l.count(func(a *Account) bool { return a.Suspect }))
		accounts = slices.Delete(accounts, keep, len(accounts))
		slices.SortFunc(accounts, func(a, b *Account) int { return strings.Compare(a.Client, b.Client) })
		l.state.Accounts = accounts
	}
}
