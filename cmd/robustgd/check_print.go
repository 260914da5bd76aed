package main

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/robustgd/robustgd/config"
	"github.com/robustgd/robustgd/daemon"
	"github.com/robustgd/robustgd/robustgd"
)

func (m checkedModel) print(table io.Writer) {
	start, optimizer := cmp.Or(m.Init, "zeros"), m.plan.Optimizer.String()
	if m.plan.Gateway {
		start, optimizer = "the upstream's parameters", "none: this is a gateway, whose aggregates go to the upstream's model "+m.Upstream
	}
	fmt.Fprintf(table, "\nModel %s\n", m.Model)
	fmt.Fprintf(table, "  Size\t%s, starting from %s\n", humanize.Comma(int64(m.Size)), start)
	for _, note := range m.Notes {
		fmt.Fprintf(table, "  Note\t%s\n", note)
	}
	fmt.Fprintf(table, "  Rounds\t%s\n", describeRounds(m.plan))
	fmt.Fprintf(table, "  Absences\t%s\n", describeAbsences(m.plan))
	if weights := slices.Sorted(maps.Values(m.Weights)); len(weights) > 0 {
		fmt.Fprintf(table, "  Weights\t%d listed, from %s to %s; any other client gets %[2]s\n",
			len(weights), humanize.Commaf(weights[0]), humanize.Commaf(weights[len(weights)-1]))
	}
	if len(m.UnknownClients) > 0 {
		fmt.Fprintf(table, "\tthe running daemon knows no client called %s\n", strings.Join(m.UnknownClients, ", "))
	}
	fmt.Fprintf(table, "  Protection\t%s\n", m.Protection)
	fmt.Fprintf(table, "  Optimizer\t%s\n", optimizer)
	fmt.Fprintf(table, "  Budget\t%s\n", describeBudget(m.plan))
	if e := m.evaluation; e.Metric != "" {
		fmt.Fprintf(table, "  Best model\tthe one with the %s of %s, as an evaluator reports it\n", e.Best, e.Metric)
	}

	fmt.Fprint(table, "\n  Round\tStep\tBudget\n")
	for _, row := range m.Schedule {
		budget := fmt.Sprintf("%.4g × scale", row.BudgetGrowth)
		if row.Budget != nil {
			budget = fmt.Sprintf("%.4g", *row.Budget)
		}
		step := fmt.Sprintf("%.4g", row.StepSize)
		if m.plan.Gateway {
			step = "-"
		} else if row.StepSize == 0 {
			step = "auto"
		}
		fmt.Fprintf(table, "  %s\t%s\t%s\n", humanize.Comma(int64(row.Round)), step, budget)
	}
}

func describeWrites(cfg *config.Config) string {
	perRound := humanize.Bytes(uint64(daemon.StateBytes(cfg)))
	switch {
	case cfg.JetStream:
		return "none here, and about " + perRound + " a round on each NATS server"
	case cfg.SyncAlways:
		return "about " + perRound + ` a round, with no limit a day, since sync is "always"`
	}
	return fmt.Sprintf("about %s a round, and up to about %s a day at any pace", perRound, humanize.Bytes(uint64(daemon.DailyWrites(cfg))))
}

// describeBroker leaves the url out, since it may hold a password.
func describeBroker(n config.NATS) string {
	embedded := "embedded, on " + n.Listen
	if n.MQTT != "" {
		embedded += " and MQTT on " + n.MQTT
	}
	text := embedded + ", for enrolled clients"
	switch {
	case n.URL != "":
		text = "an existing NATS server, whose permissions must keep each client to its own subjects"
	case n.Anonymous:
		text = embedded + ", for anyone on this machine under any name"
	}
	switch {
	case n.TLS:
		text += "; over TLS"
	case n.URL == "":
		text += "; no TLS"
	}
	return text
}

// describeAbsences tells apart what tolerate does not: a client that lies, and one that is away.
func describeAbsences(p robustgd.Plan) string {
	rules := p.Round
	text := "training waits while any client is away"
	if away := rules.Clients - rules.MinClients; away > 0 {
		text = fmt.Sprintf("training goes on with up to %d of %d away", away, rules.Clients)
	}
	switch {
	case rules.Spare > 0:
		text += fmt.Sprintf("; it can do without %d known to be faulty, as from sending NaN", rules.Spare)
	case rules.Clients > 1 && rules.Clients == rules.MinClients:
		text += ", or sends invalid gradients"
	}
	return text
}

func describeRounds(p robustgd.Plan) string {
	text := fmt.Sprintf("close with %d gradients", p.Round.Clients)
	switch {
	case p.Round.Clients == 1:
		text = "close with every gradient"
	case p.Round.MinClients == p.Round.Clients:
	case p.Round.Timeout == 0:
		text += fmt.Sprintf(", or with %d after a timeout that adapts to the fleet", p.Round.MinClients)
	default:
		text += fmt.Sprintf(", or with %d after %s", p.Round.MinClients, p.Round.Timeout)
	}
	if p.Rounds > 0 {
		text += fmt.Sprintf("; training ends after %d", p.Rounds)
	}
	return text
}

func describeBudget(p robustgd.Plan) string {
	b := p.Budget
	scale := "the median gradient norm of the first ten rounds"
	if b.Scale > 0 {
		scale = strconv.FormatFloat(b.Scale, 'g', -1, 64)
	}
	text := fmt.Sprintf("scale × n^%.4g (p = %g, q = %g), where scale is %s", b.Exponent, b.P, b.Q, scale)
	if b.Window > 0 {
		text += fmt.Sprintf("; charges fade over %d steps", b.Window)
	}
	return text
}
