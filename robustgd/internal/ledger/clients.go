package ledger

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/robustgd/robustgd/internal/round"
	"github.com/robustgd/robustgd/robustgd/alert"
	"github.com/robustgd/robustgd/robustgd/internal/evidence"
)

const (
	suspectStrikes = 2.5 // three flags, with a few clean gradients between them at most
	forgiveness    = 0.9 // the part of either count that is left after a clean gradient
	clearAfter     = 20  // clean gradients in a row; twice as many after each relapse
	maxRelapses    = 6
	forgetAfter    = 10_000 // rounds without a word from the client
	spareSuspects  = 32     // beyond a full round's clients
)

// Account is what the ledger keeps on a client that has been flagged, charged or refused.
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
	Reason      string  `cbor:"reason,omitempty"`
	Cause       string  `cbor:"cause,omitempty"` // of its last invalid gradient
}

// Verdict is what the ledger holds against a client.
type Verdict struct {
	Spent       float64 `json:"spent"`
	Suspect     bool    `json:"suspect"`
	Quarantined bool    `json:"quarantined"`
	Reason      string  `json:"reason,omitzero"`
}

// IsSuspect reports whether the client is a suspect.
func (l *Ledger) IsSuspect(client string) bool {
	a := l.find(client)
	return a != nil && a.Suspect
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

// maxSuspects is the limit on convicted clients, and apart from those, on senders of invalid gradients.
func (m Model) maxSuspects() int { return m.Round.Clients + spareSuspects }

func (m Model) maxAccounts() int { return 4 * m.maxSuspects() }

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
	var identical []string
	for i, f := range findings {
		client := gradients[i].Client
		if f.Identical {
			identical = append(identical, client)
		}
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
		a.Clean = 0
		switch {
		case !a.convicted() && (f.Firm || a.Strikes >= suspectStrikes):
			l.convict(a, f.Test)
		case a.convicted() && f.Test == evidence.Group && f.Firm && kindOf(a.Reason) != groupKind: // so that one alert names them all
			a.Reason = f.Test.Reason()
			l.report(alert.ClientSuspect, client, a.Reason)
		}
	}
	l.reportIdentical(identical)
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
		l.clear(a, fmt.Sprintf("the last %d gradients showed nothing wrong", a.Clean))
	}
}

// convicted reports whether the client is suspect for gradients that reached the rule.
func (a *Account) convicted() bool { return a.Suspect && !a.sendsInvalid() }

// convict makes the client a suspect for what a test has found, unless there are too many already.
func (l *Ledger) convict(a *Account, test evidence.Test) {
	if l.count((*Account).convicted) < l.model.maxSuspects() {
		l.suspect(a, test.Reason())
	}
}

// suspect makes the client a suspect, or gives one a new reason.
func (l *Ledger) suspect(a *Account, reason string) {
	if !a.Suspect {
		l.report(alert.ClientSuspect, a.Client, reason)
	}
	a.Suspect, a.Reason = true, reason
}

func (l *Ledger) clear(a *Account, reason string) {
	a.acquit()
	l.report(alert.ClientCleared, a.Client, reason)
}

// acquit ends suspicion and quarantine. The charges stay.
func (a *Account) acquit() {
	*a = Account{Client: a.Client, Spent: a.Spent, Seen: a.Seen, Cleared: min(a.Cleared, maxRelapses) + 1}
}

// closeAccounts drops the accounts that no longer say anything and, if there are too many, those that say least.
func (l *Ledger) closeAccounts() {
	l.state.Accounts = slices.DeleteFunc(l.state.Accounts, func(a *Account) bool {
		gone := l.state.Rounds-a.Seen > forgetAfter
		if gone && a.Suspect && !a.Quarantined {
			l.clear(a, fmt.Sprintf("nothing has come for %d rounds", forgetAfter))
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
		keep := max(3*l.model.maxSuspects(), l.count(func(a *Account) bool { return a.Suspect }))
		accounts = slices.Delete(accounts, keep, len(accounts))
		slices.SortFunc(accounts, func(a, b *Account) int { return strings.Compare(a.Client, b.Client) })
		l.state.Accounts = accounts
	}
}
