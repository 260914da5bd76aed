package robustgd

import (
	"fmt"

	"gonum.org/v1/gonum/floats"

	"github.com/robustgd/robustgd/internal/names"
	"github.com/robustgd/robustgd/robustgd/alert"
	"github.com/robustgd/robustgd/robustgd/internal/history"
)

// Share is a client's part of the recent steps.
type Share = history.Share

// Shares returns each client's recent part of the steps. They add up to 1 once a step has been taken.
func (p *pipeline) Shares() map[string]Share { return p.history.Shares() }

// noteShares books each gradient's part in the step, and reports the clients that keep too little. step is the sketch of the applied gradient.
func (p *pipeline) noteShares(b batch, step history.Floats, failure error) {
	shares := p.seen.shares[:len(b.gradients)]
	switch {
	case failure != nil:
		clear(shares)
	case p.auto != nil && p.centring == nil:
		copy(shares, p.seen.coefficients)
	default:
		p.rule.Shares(shares, p.progress.Round)
		floats.Mul(shares, b.clips)
	}
	if total := floats.Sum(shares); total > 0 {
		floats.Scale(1/total, shares)
	}
	p.history.NoteShares(shares, b.weights, step, p.ledger.IsSuspect)

	ignored, counted, lone := p.history.Review(p.ledger.IsSuspect)
	if len(lone) > 0 {
		a, who := alertAbout(alert.ClientUnusual, lone)
		a.Message = "the gradients of " + who + " are unlike all the others', and get their weight on probation while the others' loss does not suffer"
		a.Action = "Check the data there: wrong labels and rare data look the same from here. If it is sound, there is nothing to do."
		a.Remedies = []alert.Remedy{alert.Inspect}
		p.raise(a)
	}
	if len(counted) > 0 {
		a, who := alertAbout(alert.ClientCounted, counted)
		a.Message, a.Action = "the aggregator no longer leaves out "+who, "Nothing to do."
		p.raise(a)
	}
	if len(ignored) > 0 {
		a, who := alertAbout(alert.ClientIgnored, ignored)
		var kept float64
		for _, r := range ignored {
			kept += 100 * r.Kept / float64(len(ignored))
		}
		a.Reason = fmt.Sprintf("outweighed: %s keeps %.0f %% of the due share, though there is no evidence of corruption", describeRule(p.plan.Aggregate), kept)
		a.Message, a.Action = "the model learns too little from "+who+": "+a.Reason, p.ignoredAction()
		a.Remedies = []alert.Remedy{alert.Inspect}
		p.raise(a)
	}
}

// alertAbout returns an alert that names clients, and those names in words.
func alertAbout(event alert.Event, records []*history.Record) (a alert.Alert, who string) {
	clients := make([]string, len(records))
	for i, r := range records {
		clients[i] = r.Client
	}
	if len(clients) == 1 {
		return alert.Alert{Event: event, Client: clients[0]}, clients[0]
	}
	return alert.Alert{Event: event, Clients: clients[:min(len(clients), alert.MaxNamed)], Count: new(len(clients))}, names.FirstFew(clients)
}

func (p *pipeline) ignoredAction() string {
	const check = "Its gradients differ from the others', as both rare data and a fault would make them. Check its data. If that is sound, "
	switch p.plan.Aggregate.Rule {
	case autoRule:
		return check + `give it more than a third of the model's weights, which makes it trusted, or set aggregator = "mean" if you trust every client.`
	case meanRule:
		return check + "raise max_gradient or remove the stages in before."
	}
	return check + `set aggregator = "auto", which keeps clients that differ, and give large sites weights.`
}
