package main

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/dustin/go-humanize"

	"github.com/robustgd/robustgd/config"
	"github.com/robustgd/robustgd/daemon"
	"github.com/robustgd/robustgd/internal/cluster"
	"github.com/robustgd/robustgd/internal/store"
	"github.com/robustgd/robustgd/robustgd"
	"github.com/robustgd/robustgd/transport"
)

// lastCheckedRound ends the table of steps and budgets, which has a row for each power of ten.
const lastCheckedRound = 1_000_000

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
