package web

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/robustgd/robustgd/daemon/internal/model"
	"github.com/robustgd/robustgd/internal/admin"
	"github.com/robustgd/robustgd/robustgd/alert"
)

const (
	recentAlerts = 30
	// keptOfEvent is how many alerts of each event stay at hand, for when the newest name clients that have been dealt with.
	keptOfEvent = 16
)

// alertLog is the part of a model's alert history that the page needs.
type alertLog struct {
	lastID  uint64
	recent  []admin.Alert // newest first, as are those of each event
	ofEvent map[alert.Event][]admin.Alert
}

// update reads the history only when it has a new alert.
func (l *alertLog) update(m Model, lastID uint64) error {
	if lastID == l.lastID {
		return nil
	}
	all, err := m.Alerts()
	*l = alertLog{ofEvent: map[alert.Event][]admin.Alert{}}
	for _, stored := range slices.Backward(all) {
		isRecent := len(l.recent) < recentAlerts
		var a admin.Alert
		if !isRecent && len(l.ofEvent[stored.Event]) >= keptOfEvent || json.Unmarshal(stored.JSON, &a) != nil {
			continue
		}
		if l.ofEvent[a.Event] = append(l.ofEvent[a.Event], a); isRecent {
			l.recent = append(l.recent, a)
		}
	}
	if err == nil {
		l.lastID = lastID
	}
	return err
}

// problem is an active alert as an operator needs it: what is wrong, who is behind it now, and what to do.
type problem struct {
	Event   alert.Event `json:"event"`
	Level   string      `json:"level"`
	Time    string      `json:"ts"` // of the alert; empty if that is not in the history
	Message string      `json:"msg"`
	Clients []string    `json:"clients"` // the first of Count
	Count   int         `json:"count"`
	Advice  string      `json:"advice"`
	Steps   []step      `json:"steps"`
}

type step struct {
	Purpose string `json:"purpose"`
	Command string `json:"command"`
}

// concerned has the standings of the clients that an event is about.
var concerned = map[alert.Event][]model.Standing{
	alert.BudgetWarning:     {model.Quarantined, model.Suspect},
	alert.BudgetExceeded:    {model.Quarantined, model.Suspect},
	alert.ClientSuspect:     {model.Quarantined, model.Suspect},
	alert.ClientQuarantined: {model.Quarantined},
	alert.ClientIgnored:     {model.Ignored, model.LeftOut},
	alert.ClientLeftOut:     {model.LeftOut},
	alert.ClientsSilent:     {model.Silent},
	alert.RoundStalled:      {model.Silent, model.NeverHeard},
}

// newProblem names the clients that an event concerns now, who may be fewer than its alert named.
func newProblem(event alert.Event, groups []model.Group) problem {
	p := problem{Event: event, Level: event.Level()}
	for _, g := range groups {
		if slices.Contains(concerned[event], g.Standing) {
			p.Clients, p.Count = append(p.Clients, g.Names...), p.Count+g.Count
		}
	}
	return p
}

// namedClients returns a problem for each event about clients, active or not. It visits the fleet only if one is.
func namedClients(m Model) (all []problem, err error) {
	events := []alert.Event{alert.ClientSuspect, alert.ClientQuarantined, alert.ClientIgnored, alert.ClientLeftOut, alert.ClientsSilent}
	gauges, err := m.Gauges()
	var listing model.Listing
	if err == nil && slices.ContainsFunc(events, func(e alert.Event) bool { return gauges.Active[e] > 0 }) {
		listing, err = m.List(model.Query{})
	}
	for _, event := range events {
		p := newProblem(event, listing.Groups)
		p.Count = gauges.Active[event]
		all = append(all, p)
	}
	return all, err
}

// problems returns the active alerts, gravest first.
func problems(active alert.Active, log *alertLog, status admin.Status, groups []model.Group) (all []problem) {
	for _, event := range slices.Sorted(maps.Keys(active)) {
		if active[event] == 0 {
			continue
		}
		p := newProblem(event, groups)
		if event == alert.RoundStalled && len(status.WaitingFor) > 0 {
			p.Clients, p.Count = status.WaitingFor, len(status.WaitingFor)
		}
		if alerts := log.ofEvent[event]; len(alerts) > 0 {
			stillHolds := func(a admin.Alert) bool { return a.Client == "" || slices.Contains(p.Clients, a.Client) }
			p.explain(alerts[max(0, slices.IndexFunc(alerts, stillHolds))], status)
		}
		all = append(all, p)
	}
	slices.SortStableFunc(all, func(a, b problem) int { return cmp.Compare(a.rank(), b.rank()) })
	return all
}

// rank puts first what risks the model, then what has stopped its training.
func (p *problem) rank() int {
	return slices.Index([]bool{p.Level == "error", p.Event == alert.RoundStalled || p.Event == alert.TrainingPaused, true}, true)
}

// instruction matches a sentence that [admin.Advise] has added to an action.
var instruction = regexp.MustCompile(" ((?:To|For) [^.`]+), run `([^`]+)`\\.")

// explain takes the words of an alert, without the advice to revoke a client against whom nothing stands any more.
func (p *problem) explain(a admin.Alert, status admin.Status) {
	p.Time, p.Message, p.Advice = a.Time, a.Message, instruction.ReplaceAllString(a.Action, "")
	for _, match := range instruction.FindAllStringSubmatch(a.Action, -1) {
		name, revokes := strings.CutPrefix(match[2], "robustgd client revoke ")
		client := status.Clients[name]
		if revokes && a.Clients == nil && !client.Suspect && client.Spent == 0 && !slices.Contains(status.MoreSuspects, name) {
			p.Advice += " Since then, " + name + " has been revoked or cleared."
			continue
		}
		p.Steps = append(p.Steps, step{match[1], match[2]})
	}
}
