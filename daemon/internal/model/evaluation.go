package model

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/robustgd/robustgd/daemon/internal/params"
	"github.com/robustgd/robustgd/internal/admin"
	"github.com/robustgd/robustgd/internal/round"
	"github.com/robustgd/robustgd/internal/simd"
	"github.com/robustgd/robustgd/internal/store"
	"github.com/robustgd/robustgd/refusal"
	"github.com/robustgd/robustgd/robustgd"
	"github.com/robustgd/robustgd/transport"
)

// searchRounds is how long step = "auto" may take to find a step that moves the model. They cost no patience.
const searchRounds = 30

// keptLineages bounds those whose reports are taken, with the present one.
const keptLineages = 4

var errGatewayEvaluated = refusal.New(refusal.Malformed, "a gateway has no model of its own; evaluate on its upstream")

// lend answers an evaluator's request for the model itself, of which it keeps a copy until the report comes.
func (m *Model) lend(msg Message) Reply {
	get := msg.Get
	number, why := m.locate(get)
	held := m.lent.Find(number, cmp.Or(get.Lineage, m.shown.lineage))
	if held != nil && get.Round == nil && (why != nil || held.Finished != m.shown.finished) {
		held.Release()
		held = nil
	}
	switch {
	case held != nil && get.Offset < m.config.Size:
	case held != nil:
		held.Release()
		return m.refuse(msg, m.errBeyond(get.Offset))
	case m.config.Gateway:
		return m.refuse(msg, errGatewayEvaluated)
	case why != nil:
		return m.refuse(msg, why)
	case number != m.shown.round || m.betweenRounds():
		return m.refuse(msg, refusal.New(refusal.Stale, "the model of round %d is gone; ask for the newest", number))
	default:
		held = m.lendOpen(msg.Client)
	}
	m.lent.Reading(msg.Client, held)
	get.Count, get.Since = min(get.Count, m.config.Size-get.Offset), nil
	return Reply{To: msg.From, Params: held, Get: get}
}

// lendOpen may not come between rounds, when the learner is ahead of what clients see.
func (m *Model) lendOpen(evaluator string) *params.Round {
	return m.lent.Add(evaluator, m.shown.round, m.shown.lineage, m.shown.finished, m.learner.Model())
}

// Verdict is what a report comes to.
type Verdict struct {
	Reply Reply
	Score *store.Score  // nil unless the report has the metric, and beats the best
	Model *params.Round // that it scores, if it is still held; to be released
}

// Judge is the first half of taking a report. If the reply is OK, store any better model, and then call [Model.Record].
func (m *Model) Judge(now time.Duration, msg Message) Verdict {
	m.allowance.charge(msg.Client, messageCost+msg.Bytes, now)
	report := msg.Report
	held := m.lent.Find(report.Round, cmp.Or(report.Lineage, m.shown.lineage))
	if why := cmp.Or(msg.Refusal, m.checkReport(report, held != nil)); why != nil {
		if held != nil {
			held.Release()
		}
		return Verdict{Reply: m.refuse(msg, why)}
	}

	v := Verdict{Reply: Reply{To: msg.From, Answer: transport.Answer{OK: true, Round: m.shown.round}}, Model: held}
	rules, known := m.config.Evaluation, m.experiment.Evaluation
	value, scored := report.Metrics[rules.Metric]
	if _, ever := known.Metrics[rules.Metric]; rules.Metric != "" && !scored && !ever {
		v.Reply.Answer.Warning = fmt.Sprintf("the best model is picked by %q, which no report has had yet", rules.Metric)
	}
	undone := known.UndoneAfter < report.Round && report.Round < known.UndoneBefore
	if best := known.Best; !scored || undone || best != nil && best.Metric == rules.Metric && !rules.Prefers(value, best.Value) {
		return v
	}
	v.Score = &store.Score{Metric: rules.Metric, Value: value, Round: report.Round}
	switch {
	case held != nil:
	case report.Round == m.shown.round && !m.betweenRounds():
		v.Model = m.lendOpen(msg.Client)
	default:
		v.Reply.Answer.Warning = fmt.Sprintf("round %d beats the best model, but its own is no longer held, so it cannot be kept", report.Round)
	}
	return v
}

func (m *Model) checkReport(report transport.Figures, held bool) *refusal.Error {
	if m.config.Gateway {
		return errGatewayEvaluated
	}
	known := m.experiment.Evaluation.Metrics
	names := len(known)
	for name := range report.Metrics {
		if _, ok := known[name]; !ok {
			names++
		}
	}
	if names > transport.MaxMetrics {
		return refusal.New(refusal.TooLarge, "this would make %d names of figures, and an experiment may have %d", names, transport.MaxMetrics)
	}
	if held || slices.ContainsFunc(m.experiment.Lineages, func(l store.Lineage) bool {
		return l.Name == report.Lineage && report.Round <= min(l.Last, m.shown.round)
	}) {
		return nil
	}
	_, why := m.locate(transport.GetRequest{Round: &report.Round, Lineage: report.Lineage})
	return why
}

// noteLineage enters how far the lineage has come, before a save.
func (m *Model) noteLineage() {
	if m.config.Gateway {
		return
	}
	all := slices.DeleteFunc(m.experiment.Lineages, func(l store.Lineage) bool { return l.Name == m.shown.lineage })
	all = append(all, store.Lineage{Name: m.shown.lineage, Last: m.learner.Round()})
	m.experiment.Lineages = all[max(0, len(all)-keptLineages):]
}

// Record enters a report, which may finish training. It may not come in the phase Stepping, and a save must follow.
func (m *Model) Record(now time.Duration, report transport.Figures, v Verdict) {
	e, metric := &m.experiment.Evaluation, m.config.Evaluation.Metric
	_, scored := report.Metrics[metric]
	last, ever := e.Rounds[metric]
	wasFinished := m.learner.Finished()
	switch {
	case m.outOfPatience(): // a late report does not start training again
	case v.Score != nil:
		e.Unimproved = 0
	case report.Round <= searchRounds && m.config.Plan.Optimizer.TunesItself():
	case scored && (!ever || report.Round > last):
		e.Unimproved++
	}
	if v.Score != nil && v.Model != nil {
		e.Best = v.Score
	}
	// The old maps may be in a status that is still being sent.
	metrics, rounds := map[string]float64{}, map[string]uint64{}
	maps.Copy(metrics, e.Metrics)
	maps.Copy(rounds, e.Rounds)
	for name, value := range report.Metrics {
		if report.Round >= rounds[name] {
			metrics[name], rounds[name] = value, report.Round
		}
	}
	e.Metrics, e.Rounds = metrics, rounds
	m.lent.Scored(v.Model)
	if m.learner.Finished() && !wasFinished && m.phase != Saving { // or else the save says so
		m.noteProgress(now)
	}
	m.collector.Restrict(now, m.learner.Gate())
}

// outOfPatience follows from the state and the config, so more patience lets a finished model train on.
func (m *Model) outOfPatience() bool {
	rules, e := m.config.Evaluation, m.experiment.Evaluation
	return rules.Patience > 0 && e.Best != nil && e.Best.Metric == rules.Metric && e.Unimproved >= rules.Patience
}

// Experiment returns the model's, without its journal.
func (m *Model) Experiment() store.Experiment { return m.experiment }

func (m *Model) evaluation() *admin.Evaluation {
	e, rules := m.experiment.Evaluation, m.config.Evaluation
	if len(e.Metrics) == 0 && rules.Metric == "" {
		return nil
	}
	return &admin.Evaluation{Evaluation: e, Metric: rules.Metric, Patience: rules.Patience}
}

// finisher is an engine that also finishes when its model is out of patience, and whose last parameters are the model itself.
type finisher struct {
	*robustgd.Engine
	model *Model
}

func (f finisher) Finished() bool { return f.Engine.Finished() || f.model.outOfPatience() }

func (f finisher) Gate() round.Gate {
	gate := f.Engine.Gate()
	gate.Finished = f.Finished()
	return gate
}

func (f finisher) Params() []float32 {
	if !f.Finished() {
		return f.Engine.Params()
	}
	values := make([]float32, len(f.Model()))
	simd.Narrow(values, f.Model())
	return values
}

func (f finisher) Difference() [][]byte {
	if f.Finished() {
		return nil
	}
	return f.Engine.Difference()
}
