package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/robustgd/robustgd/internal/chart"
	"github.com/robustgd/robustgd/internal/setting"
	"github.com/robustgd/robustgd/internal/sim/fleet"
	"github.com/robustgd/robustgd/internal/sim/papers"
	"github.com/robustgd/robustgd/robustgd"
	"github.com/robustgd/robustgd/robustgd/optim"
)

const imagesTask = "images"

type simulateFleet struct {
	Task       string `default:"images" enum:"images,quadratic,regression,logistic" group:"Data" help:"What to learn: ${enum}. The last three are synthetic."`
	imagesFlag `group:"Data"`
	Hidden     int     `group:"Data" help:"Units in a hidden layer for the images; 0 is logistic regression." placeholder:"N"`
	Ridge      float64 `default:"1e-4" group:"Data" help:"Ridge penalty for the images."`
	Size       int     `group:"Data" help:"Values in a synthetic task's model (default 50)." placeholder:"N"`
	Partition  string  `default:"even" enum:"even,dirichlet,one-class,two-classes" group:"Data" help:"How the classes are dealt out: ${enum}."`
	Alpha      float64 `default:"0.5" group:"Data" help:"Of the Dirichlet partition; smaller is more uneven."`
	Drift      int     `group:"Data" help:"Rounds over which the data changes completely." placeholder:"N"`

	Clients      int     `default:"10" group:"Fleet" help:"Gradients in a full round."`
	Devices      int     `group:"Fleet" help:"Clients in the whole fleet, if there are more." placeholder:"N"`
	Batch        int     `default:"32" group:"Fleet" help:"Examples in a gradient; 0 is without noise."`
	Unequal      bool    `group:"Fleet" help:"Give the clients batches from a quarter of that to four times it."`
	Absence      float64 `group:"Fleet" help:"Share of the time that an honest client is away." placeholder:"SHARE"`
	MaxStaleness int64   `group:"Fleet" help:"Honest gradients come up to this many rounds late." placeholder:"N"`

	Attack    string  `default:"ipm" group:"Attack" help:"One of the attacks listed above."`
	Attackers *int    `group:"Attack" help:"How many (default: as many as are tolerated)." placeholder:"N"`
	From      int     `group:"Attack" help:"The attack's first round." placeholder:"ROUND"`
	Factor    float64 `group:"Attack" help:"The attack's strength, such as the 100 of scale or the 2 of ipm." placeholder:"X"`
	Noise     float64 `group:"Attack" help:"Each attacker hides under this many honest deviations of noise." placeholder:"X"`

	Aggregator  string   `default:"auto" group:"Defence" help:"The rule, as in a config. fltrust gets a reference that sends the honest mean."`
	Before      []string `group:"Defence" help:"Stages before a named rule: arc, nnm, bucketing." placeholder:"STAGE"`
	Tolerate    *int     `group:"Defence" help:"Bad clients to withstand (default: a fifth)." placeholder:"N"`
	MaxGradient *float64 `group:"Defence" help:"Clip gradients to this length." placeholder:"X"`
	Quarantine  bool     `group:"Defence" help:"Quarantine suspects."`
	Method      string   `default:"advgd" group:"Defence" help:"The optimizer, as in a config."`
	Step        stepFlag `default:"0.3" group:"Defence" help:"Its step: a number, or auto." placeholder:"STEP"`
	DecayAfter  *float64 `group:"Defence" help:"Steps before that begins to shrink (default 1000)." placeholder:"N"`

	Rounds int64  `default:"300" help:"Rounds to run."`
	Seed   uint64 `default:"1" help:"Seed of everything random."`
	jsonFlag
	plotFlag
}

func (*simulateFleet) Help() string {
	return `Runs the daemon's round logic and engine against a simulated fleet, and reports the accuracy, the budget and who was named.

Attacks: ` + strings.Join(fleet.Attacks(), ", ") + `.

Examples:

	robustgd simulate fleet --attack ipm --from 100 --plot fleet.png
	robustgd simulate fleet --attack alie-search --partition dirichlet --aggregator krum --before nnm
	robustgd simulate fleet --task regression --size 50 --clients 200 --drift 2000 --attack none`
}

// stepFlag is a number, or "auto".
type stepFlag float64

func (s *stepFlag) UnmarshalText(text []byte) error {
	step, err := strconv.ParseFloat(string(text), 64)
	if string(text) == "auto" {
		step = optim.Auto
	} else if err != nil {
		return errors.New("must be a number, or auto")
	}
	*s = stepFlag(step)
	return nil
}

func (c *simulateFleet) Run(ctx context.Context) error {
	if setting.Or(c.Attackers, 1) == 0 {
		c.Attack = fleet.None
	}
	task, err := c.task()
	if err != nil {
		return err
	}
	var options fleet.Options
	if c.Plot != "" {
		options.Points = 150
	}
	result, err := withProgress(ctx, "rounds", func(progress papers.Progress) (fleet.Result, error) {
		options.Progress = fleet.Progress(progress)
		result, err := fleet.Run(task, c.scenario(), options)
		if e, ok := errors.AsType[*setting.Error](err); ok { // flags have no tables
			e.Key = strings.NewReplacer("optimizer.", "", "budget.on_suspect", "quarantine").Replace(e.Key)
		}
		return result, err
	})
	if err != nil {
		return err
	}
	if err := c.save(c.charts(result)...); err != nil {
		return err
	}
	if c.JSON {
		return printJSON(result)
	}
	return printFleet(result)
}

func (c *simulateFleet) task() (fleet.Task, error) {
	switch {
	case c.Task != imagesTask && (c.IDX != "" || c.Hidden != 0):
		return nil, usageError{errors.New("--idx and --hidden go with --task images")}
	case c.Task != imagesTask:
		return fleet.Synthetic{Kind: c.Task, Values: cmp.Or(c.Size, 50)}, nil
	case c.Size != 0:
		return nil, usageError{errors.New("--size goes with a synthetic --task; the images set their own")}
	}
	train, test, err := c.images()
	return fleet.Classification{Train: train, Test: test, Hidden: c.Hidden, Ridge: c.Ridge}, err
}

func (c *simulateFleet) scenario() fleet.Scenario {
	model := robustgd.Settings{
		Clients: c.Clients, Tolerate: c.Tolerate, MaxStaleness: c.MaxStaleness, Rounds: c.Rounds,
		Aggregator: c.Aggregator, Before: c.Before, MaxGradient: c.MaxGradient,
		Optimizer: optim.Settings{Method: c.Method, Step: float64(c.Step), DecayAfter: c.DecayAfter},
	}
	if c.Aggregator == "fltrust" {
		model.Reference = "reference"
	}
	if c.Quarantine {
		model.Budget.OnSuspect = "quarantine"
	}
	return fleet.Scenario{
		Model: model, Seed: c.Seed,
		Devices: c.Devices, Partition: c.Partition, Alpha: c.Alpha, Batch: c.Batch, Unequal: c.Unequal, Absence: c.Absence, Drift: c.Drift,
		Attack: c.Attack, Attackers: setting.Or(c.Attackers, 0), From: c.From, Factor: c.Factor, Noise: c.Noise,
	}
}

func printFleet(r fleet.Result) error {
	table := newTable()
	fmt.Fprintf(table, "accuracy\t%.3f after %d rounds, with %d values\n", r.Accuracy, r.Rounds, r.Size)
	if r.Stopped != "" {
		fmt.Fprintf(table, "stopped\t%s\n", r.Stopped)
	}
	if len(r.Attackers) > r.Tolerate {
		fmt.Fprintf(table, "attackers\t%d, but only %d are tolerated: neither the aggregator nor the names can be relied on\n", len(r.Attackers), r.Tolerate)
	}
	fmt.Fprintf(table, "spent\t%.4g of a budget of %.4g\n", r.Spent, r.Budget)
	var alerts []string
	for _, event := range slices.Sorted(maps.Keys(r.Alerts)) {
		alerts = append(alerts, fmt.Sprintf("%d %s", r.Alerts[event], event))
	}
	fmt.Fprintf(table, "alerts\t%s during the run\n", cmp.Or(strings.Join(alerts, ", "), "none"))

	clients := slices.Compact(slices.Sorted(slices.Values(slices.Concat(r.Attackers, r.Suspects))))
	if len(clients) > 0 {
		fmt.Fprintln(table, "\nclient\tis\tnamed")
	}
	for _, client := range clients {
		role, named := "honest", "never"
		if slices.Contains(r.Attackers, client) {
			role = "an attacker"
		}
		if naming, ok := r.Named[client]; ok {
			named = fmt.Sprintf("in round %d, %s", naming.Round, naming.Reason)
		}
		if slices.Contains(r.Quarantined, client) {
			named += " (quarantined)"
		}
		fmt.Fprintf(table, "%s\t%s\t%s\n", client, role, named)
	}
	return table.Flush()
}

func (c *simulateFleet) charts(r fleet.Result) []chart.Chart {
	line := func(name string, y func(fleet.Point) float64) chart.Series {
		return chart.Line(name, r.Trace, func(p fleet.Point) (float64, float64) { return float64(p.Rounds), y(p) })
	}
	budget := line("budget", func(p fleet.Point) float64 { return p.Budget })
	budget.Dashed = true
	ledger := []chart.Series{line("spent", func(p fleet.Point) float64 { return p.Spent }), budget}
	if len(r.Suspects) > 0 {
		named := chart.Line("a client is named", r.Suspects, func(client string) (x, y float64) { return float64(r.Named[client].Round), 0 })
		named.Points = true
		ledger = append(ledger, named)
	}
	title := "no attack"
	if len(r.Attackers) > 0 {
		title = fmt.Sprintf("%s by %d of %d clients from round %d", c.Attack, len(r.Attackers), c.Clients, c.From)
	}
	rounds := chart.Axis{Label: "round"}
	return []chart.Chart{
		{Title: title, X: rounds, Y: chart.Axis{Label: "accuracy"}, Series: []chart.Series{line("aggregator "+c.Aggregator, func(p fleet.Point) float64 { return p.Accuracy })}},
		{Title: "corruption that there is evidence of", X: rounds, Y: chart.Axis{Label: "corruption"}, Series: ledger},
	}
}
