package ledger

import (
	"fmt"
	"slices"
	"strings"

	"github.com/robustgd/robustgd/robustgd/alert"
	"github.com/robustgd/robustgd/robustgd/internal/evidence"
)

const (
	aloneAlerts = 3   // clients of an incident that get an alert of their own
	longestWait = 100 // rounds between its later alerts
	waitGrowth  = 30
	settleFor   = 10  // rounds without a new client, after which an incident no longer counts as spreading
	incidentGap = 200 // rounds without an alert, after which the next client begins another incident

	groupKind      = string(evidence.Group)
	contraryKind   = string(evidence.Contrary)
	severalReasons = "several: the status gives each client's reason"
)

// Notice gathers the clients of one incident, so that it raises a few alerts however many they are.
// Their verdicts change at once; only the alert may wait.
type Notice struct {
	Event   alert.Event `cbor:"event"`
	Kind    string      `cbor:"kind"` // of client_suspect: one kind of trouble does not hold up the news of another
	Waiting []Change    `cbor:"waiting"`
	Told    int         `cbor:"told"`           // clients that have been reported
	Wait    uint64      `cbor:"wait"`           // rounds from the last alert to the next, once Told is above aloneAlerts
	Last    uint64      `cbor:"last"`           // the ledger's round at the last alert
	Grew    uint64      `cbor:"grew,omitempty"` // and when the last client joined
}

// Change is a client whose standing has changed, and why.
type Change struct {
	_      struct{} `cbor:",toarray"`
	Client string
	Reason string
}

// wordings has the text of each event about clients, and the event that it cancels if neither has been raised yet.
var wordings = map[alert.Event]struct {
	state    string
	action   string
	remedies []alert.Remedy
	cancels  alert.Event
}{
	alert.ClientSuspect:     {"suspect", "Check the data and the software there.", []alert.Remedy{alert.Inspect, alert.Revoke}, alert.ClientCleared},
	alert.ClientCleared:     {"no longer suspect", "Nothing to do.", nil, alert.ClientSuspect},
	alert.ClientQuarantined: {"quarantined", "Training goes on without that data, until the cause is fixed and you lift the quarantine.", []alert.Remedy{alert.Release}, ""},
	alert.ClientReleased:    {"out of quarantine", "Nothing to do: only new evidence counts from here on.", nil, alert.ClientQuarantined},
}

// kindOf returns the kind of trouble that a suspect's reason stands for.
func kindOf(reason string) string {
	if kind, _, _ := strings.Cut(reason, ":"); kind == invalidKind || kind == groupKind || kind == contraryKind {
		return kind
	}
	return ""
}

// report queues the news of a change, for the next call of raiseNotices.
func (l *Ledger) report(event alert.Event, client, reason string) {
	if l.cancel(wordings[event].cancels, client) {
		return
	}
	l.cancel(event, client) // a new reason replaces the old
	var kind string
	if event == alert.ClientSuspect {
		kind = kindOf(reason)
	}
	notices := &l.state.Notices
	i := slices.IndexFunc(*notices, func(n Notice) bool { return n.Event == event && n.Kind == kind })
	if i < 0 {
		i, *notices = len(*notices), append(*notices, Notice{Event: event, Kind: kind})
	}
	n := &(*notices)[i]
	n.Waiting, n.Grew = append(n.Waiting, Change{Client: client, Reason: reason}), l.state.Rounds
}

// reportNow raises the alert for a change that an operator has asked for.
func (l *Ledger) reportNow(event alert.Event, client, reason string) {
	if !l.cancel(wordings[event].cancels, client) {
		l.raiseClients(event, []Change{{Client: client, Reason: reason}})
	}
}

// cancel drops the waiting news of an event about client, and reports whether there was any.
func (l *Ledger) cancel(event alert.Event, client string) bool {
	for i := range l.state.Notices {
		n := &l.state.Notices[i]
		if at := slices.IndexFunc(n.Waiting, func(c Change) bool { return c.Client == client }); at >= 0 && n.Event == event {
			n.Waiting = slices.Delete(n.Waiting, at, at+1)
			return true
		}
	}
	return false
}

// raiseNotices raises the alerts that are due. After the first few clients of an incident, one alert reports all
// that have come since the last, and each waits far longer than the one before.
func (l *Ledger) raiseNotices() {
	now := l.state.Rounds
	for i := range l.state.Notices {
		n := &l.state.Notices[i]
		switch {
		case len(n.Waiting) == 0, l.spreading(n):
			continue
		case n.Told+len(n.Waiting) <= aloneAlerts && n.Kind != groupKind:
			for j := range n.Waiting {
				l.raiseClients(n.Event, n.Waiting[j:j+1])
			}
			n.Wait = 1
		case now-n.Last >= n.Wait || len(n.Waiting) >= alert.MaxNamed:
			l.raiseClients(n.Event, n.Waiting)
			n.Wait = min(waitGrowth*max(1, n.Wait), longestWait)
		default:
			continue
		}
		n.Told, n.Waiting, n.Last = n.Told+len(n.Waiting), nil, now
	}
	l.state.Notices = slices.DeleteFunc(l.state.Notices, func(n Notice) bool { return len(n.Waiting) == 0 && now-n.Last > incidentGap })
}

// spreading reports whether an incident that has been reported is still growing, so that its next alert should wait
// to name more. A small fleet has too few clients to raise many alerts, and its rounds can take hours.
// Invalid gradients can stop the rounds that this wait is counted in.
func (l *Ledger) spreading(n *Notice) bool {
	now, patience := l.state.Rounds, uint64(longestWait)
	if n.Told > aloneAlerts { // the operator knows that it is more than a few
		patience *= 5
	}
	return l.model.Round.Tolerate > aloneAlerts && n.Kind != invalidKind && n.Told > 0 && len(n.Waiting) < alert.MaxNamed &&
		now-n.Grew < max(settleFor, min(n.Wait, waitGrowth)) && now-n.Last < patience
}

// raiseClients raises one alert for the given changes.
func (l *Ledger) raiseClients(event alert.Event, changes []Change) {
	wording, reason := wordings[event], changes[0].Reason
	a := alert.Alert{Event: event, Action: wording.action, Remedies: wording.remedies}
	if event == alert.ClientSuspect {
		a.Action, a.Remedies = l.suspectAdvice(kindOf(reason))
	}
	var clients []string
	for _, c := range changes {
		clients = append(clients, c.Client)
		if c.Reason != changes[0].Reason && kindOf(c.Reason) != invalidKind {
			reason = severalReasons
		}
	}
	a.Reason, a.Message = reason, fmt.Sprintf("%s %s: %s", nameClients(&a, clients), wording.state, reason)
	l.alerts = append(l.alerts, a)
}

// rareDataAdvice is for a contrary client, which may well be honest.
const rareDataAdvice = "Wrong labels and rare data look the same from here, so check its data. If that is sound, give it more than " +
	`a third of the model's weights under aggregator = "auto", which makes it trusted, and release it.`

func (l *Ledger) suspectAdvice(kind string) (action string, remedies []alert.Remedy) {
	wording := wordings[alert.ClientSuspect]
	switch kind {
	case invalidKind:
		return "None of those gradients reached the model. Check the software and the model's size there.", wording.remedies
	case contraryKind:
		return rareDataAdvice, []alert.Remedy{alert.Inspect}
	case groupKind:
		return l.harmAdvice() + " Look for what these clients share, such as an update or a change of units. " +
			"They are cleared once it is fixed; if their new data is right, release them.", []alert.Remedy{alert.Inspect, alert.Release}
	}
	return wording.action, wording.remedies
}

// nameClients enters clients in an alert, and returns the start of a sentence about them, with its verb.
func nameClients(a *alert.Alert, clients []string) string {
	const inMessage = 3
	if len(clients) == 1 {
		a.Client = clients[0]
		return "client " + a.Client + " is"
	}
	slices.Sort(clients)
	a.Clients, a.Count = clients[:min(len(clients), alert.MaxNamed)], new(len(clients))
	if len(clients) <= inMessage {
		return "clients " + strings.Join(clients, ", ") + " are"
	}
	return fmt.Sprintf("%d clients (%s and %d more) are", len(clients), strings.Join(clients[:inMessage], ", "), len(clients)-inMessage)
}

// reportIdentical tells of twins whom the evidence cannot tell apart. It blames none of them.
func (l *Ledger) reportIdentical(clients []string) {
	if len(clients) == 0 || l.state.Rounds < l.state.IdenticalAfter {
		return
	}
	l.state.IdenticalAfter = l.state.Rounds + incidentGap
	a := alert.Alert{
		Event:  alert.ClientsIdentical,
		Action: "They share their data, as cloned devices do, or one copies another's gradients. Nothing shows which is the copy, so none is a suspect. Check each.",
	}
	a.Message = nameClients(&a, clients) + " sending the same gradients"
	l.alerts = append(l.alerts, a)
}
