package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/robustgd/robustgd/config"
	"github.com/robustgd/robustgd/daemon"
	"github.com/robustgd/robustgd/internal/admin"
	"github.com/robustgd/robustgd/internal/cluster"
	"github.com/robustgd/robustgd/internal/experiment"
	"github.com/robustgd/robustgd/internal/store"
	"github.com/robustgd/robustgd/robustgd"
	"github.com/robustgd/robustgd/transport"
)

// lastCheckedRound ends the table of steps and budgets, which has a row for each power of ten.
const lastCheckedRound = 1_000_000

// daemonPatience keeps a daemon in a long step from holding up a check.
const daemonPatience = 5 * time.Second

type checkCommand struct {
	configFlag
	jsonFlag
}

func (*checkCommand) Help() string {
	return `It reads the config and every file that the config names. It needs no daemon and changes nothing. It also compares each model with its stored state.

Examples:

	robustgd check
	robustgd check --config /etc/robustgd/robustgd.toml --json`
}

type checkReport struct {
	Config      string         `json:"config"`
	StateDir    string         `json:"state_dir"`
	Broker      string         `json:"broker"`
	MemoryBytes int64          `json:"memory_bytes"`         // whatever clients do
	Connections int            `json:"connections,omitzero"` // over NATS and MQTT, that MemoryBytes allows for
	UsualBytes  int64          `json:"usual_memory_bytes"`
	DailyWrites int64          `json:"daily_write_bytes,omitzero"` // at any pace; none for JetStream, or under sync = "always"
	Models      []checkedModel `json:"models"`
}

type checkedModel struct {
	Model      string         `json:"model"`
	Size       int            `json:"size"`
	Init       string         `json:"init,omitempty"`
	Clients    int            `json:"clients"`
	MinClients int            `json:"min_clients"`
	Tolerate   int            `json:"tolerate"`
	Aggregator string         `json:"aggregator"`
	Method     string         `json:"method,omitempty"`
	Upstream   string         `json:"upstream,omitempty"` // a gateway's model there; it has no method and no steps
	Protection string         `json:"protection"`
	Schedule   []checkedRound `json:"schedule"`

	Weights        map[string]float64 `json:"weights,omitempty"`
	UnknownClients []string           `json:"unknown_clients,omitempty"` // in Weights, but not to the running daemon

	Notes []string `json:"notes,omitempty"` // on a state that the config may not be meant for

	plan       robustgd.Plan
	evaluation config.Evaluation
}

type checkedRound struct {
	Round        uint64   `json:"round"`
	StepSize     float64  `json:"step_size,omitzero"` // 0 on a gateway, and where only the run can tell
	Budget       *float64 `json:"budget"`             // null if the scale is measured in training
	BudgetGrowth float64  `json:"budget_growth"`      // the budget over its scale
}

func (c *checkCommand) Run(ctx context.Context) error {
	path, err := config.Find(c.Config)
	if err != nil {
		return usageError{err}
	}
	cfg, err := config.Check(path)
	if err != nil {
		return usageError{err}
	}
	report := checkReport{Config: cfg.Path, StateDir: cfg.StateDir, Broker: describeBroker(cfg.NATS)}
	report.UsualBytes, report.MemoryBytes = daemon.Memory(cfg)
	enrolments, unreadable := store.Folder(cfg.StateDir).Enrolments()
	var enrolled []transport.Enrolment
	for _, g := range enrolments.Live() {
		enrolled = append(enrolled, g.Enrolment)
	}
	connections, connectionBytes := daemon.ConnectionMemory(cfg, enrolled)
	report.Connections, report.MemoryBytes = connections, report.MemoryBytes+connectionBytes
	report.DailyWrites = daemon.DailyWrites(cfg)
	for _, model := range cfg.Models {
		report.Models = append(report.Models, checkModel(model))
	}
	if err := errors.Join(daemon.CheckMemory(cfg), checkAgainstState(ctx, cfg, report.Models)); err != nil {
		return usageError{err}
	}
	if c.JSON {
		return printJSON(report)
	}
	state := report.StateDir
	if cfg.JetStream {
		state = "the JetStream stream " + cluster.StreamName
	}
	table := newTable()
	fmt.Fprintf(table, "%s is valid.\n\nBroker\t%s\nState\t%s\nMemory\tabout %s, and up to %s under attack\n",
		path, report.Broker, state, humanize.Bytes(uint64(report.UsualBytes)), humanize.Bytes(uint64(report.MemoryBytes)))
	if connections > 0 {
		fmt.Fprintf(table, "\tof which %s if all %d NATS and MQTT connections that its users may hold misbehave at once\n",
			humanize.Bytes(uint64(connectionBytes)), connections)
	}
	if connections > 0 && unreadable != nil {
		fmt.Fprintf(table, "\tenrolled users are not counted: %v\n", unreadable)
	}
	fmt.Fprintf(table, "Flash writes\t%s\n", describeWrites(cfg))
	for _, model := range report.Models {
		model.print(table)
	}
	return table.Flush()
}

// checkAgainstState refuses a model that does not fit its stored state, and notes one that will not start as its
// config suggests. Where the state cannot be read, there is nothing to compare.
func checkAgainstState(ctx context.Context, cfg *config.Config, models []checkedModel) error {
	if err := checkAgainstDaemon(ctx, cfg, models); err != nil {
		return err
	}
	all, done, err := admin.OpenStore(cfg)
	if err != nil {
		return nil // a check needs no server
	}
	defer done()
	for i, m := range cfg.Models {
		stored, _, err := all.Model(m.Name).Load()
		var notes []string
		if stored != nil {
			if _, err := experiment.Fit(m, stored); err != nil {
				return fmt.Errorf("model %s: %w", m.Name, experiment.Unfit(m.Name, err))
			}
			notes = append(notes, experiment.IgnoredInit(m, stored.Experiment.Init))
		}
		if err == nil && (stored == nil || stored.Round == 0) {
			notes = append(notes, experiment.Renamed(cfg, all, m))
		}
		models[i].Notes = slices.DeleteFunc(notes, func(note string) bool { return note == "" })
	}
	return nil
}

// checkAgainstDaemon finds a changed size, which would fail a reload and keep the daemon down after a restart, and
// notes the weights that fit no client. Where no daemon answers on this machine's state folder, there is nothing to compare.
func checkAgainstDaemon(ctx context.Context, cfg *config.Config, models []checkedModel) error {
	if cfg.JetStream {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, daemonPatience)
	defer cancel()
	if conn, err := admin.Dial(cfg); err == nil {
		defer conn.Close()
		enrolled, _ := conn.Clients(ctx) // an existing server has no enrolments
		for i, model := range models {
			running, _, err := conn.Status(ctx, model.Model)
			if err != nil {
				continue
			}
			if running.Size != model.Size {
				return experiment.Unfit(model.Model, fmt.Errorf("the running model %s has %d values, but the config's has %d", model.Model, running.Size, model.Size))
			}
			models[i].UnknownClients = unknownClients(model.Weights, enrolled, running)
		}
	}
	return nil
}

// unknownClients lists the names in weights that are neither enrolled nor heard from. A misspelt one leaves its client
// the smallest weight.
func unknownClients(weights map[string]float64, enrolled []admin.Enrolled, running admin.Status) []string {
	if len(running.Clients) < running.KnownClients {
		return nil // any name may be among those that the status had no room for
	}
	unknown := maps.Clone(weights)
	for _, client := range enrolled {
		delete(unknown, client.Name)
	}
	for name := range running.Clients {
		delete(unknown, name)
	}
	return slices.Sorted(maps.Keys(unknown))
}

func checkModel(m config.Model) checkedModel {
	p := m.Plan
	checked := checkedModel{
		Model: m.Name, Size: m.Size, Init: m.Init, Weights: m.Weights,
		Clients: p.Round.Clients, MinClients: p.Round.MinClients, Tolerate: p.Round.Tolerate,
		Aggregator: p.Aggregate.Rule, Method: p.Optimizer.Name, Upstream: m.Upstream.Model, Protection: p.Protection(), plan: p, evaluation: m.Evaluation,
	}
	for n := uint64(1); n <= lastCheckedRound; n *= 10 {
		row := checkedRound{Round: n, StepSize: p.Optimizer.StepSize(n), BudgetGrowth: p.Budget.Growth(n)}
		if math.IsNaN(row.StepSize) {
			row.StepSize = 0
		}
		if p.Budget.Scale > 0 {
			row.Budget = new(p.Budget.Scale * row.BudgetGrowth)
		}
		checked.Schedule = append(checked.Schedule, row)
	}
	return checked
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
