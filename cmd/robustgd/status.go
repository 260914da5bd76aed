package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/robustgd/robustgd/internal/admin"
	"github.com/robustgd/robustgd/robustgd"
	"github.com/robustgd/robustgd/transport"
)

type statusCommand struct {
	Model name `arg:"" help:"The model. Default: all of them." optional:""`
	daemonFlags
	jsonFlag
}

func (statusCommand) Help() string {
	return `With --json it prints one object a line, one for each model.

Examples:

	robustgd status
	robustgd status digits --json | jq .spent
	robustgd status --creds monitor.json`
}

func (c statusCommand) Run(ctx context.Context) error {
	conn, models, err := c.dialModels(ctx, c.Model)
	if err != nil {
		return err
	}
	defer conn.Close()
	for i, model := range models {
		status, asSent, err := conn.Status(ctx, model)
		switch {
		case err != nil:
			return err
		case c.JSON:
			fmt.Printf("%s\n", asSent)
			continue
		case i > 0:
			fmt.Println()
		}
		if err := printStatus(status); err != nil {
			return err
		}
	}
	return nil
}

func printStatus(s admin.Status) error {
	t := newTable()
	if s.Upstream != nil && !s.Upstream.HasParams {
		fmt.Printf("%s: %s for the first parameters from its upstream\n", s.Model, s.State)
		printAlerts(t, s)
		fmt.Fprintf(t, "  uplink\t%s\n", describeUplink(s.Upstream))
		return t.Flush()
	}
	fmt.Printf("%s: %s, round %d\n", s.Model, s.State, s.Round)
	printAlerts(t, s)
	if s.Leader != "" {
		fmt.Fprintf(t, "  led by\t%s\n", s.Leader)
	}
	if s.Experiment > 1 {
		fmt.Fprintf(t, "  experiment\t%d\n", s.Experiment)
	}
	if s.WriteError != "" {
		fmt.Fprintf(t, "  cannot save\t%s\n", s.WriteError)
	}
	switch {
	case s.Upstream != nil && s.Upstream.Aggregated:
		fmt.Fprintf(t, "  this round\t%d gradients aggregated; the next round is the upstream's to open\n", s.Have)
	case s.State == transport.StateTraining || s.State == transport.StateWaiting:
		fmt.Fprintf(t, "  this round\t%d of %d gradients (%d fill it)%s\n", s.Have, s.Need, s.Full, describeAwaited(s.WaitingFor))
	}
	if s.SilentClients > 0 {
		fmt.Fprintf(t, "  silent\t%d of %d clients\n", s.SilentClients, s.KnownClients)
	}
	if s.NeverHeardCount > 0 {
		fmt.Fprintf(t, "  never heard\t%s\n", describeNeverHeard(s))
	}
	if s.Upstream != nil {
		fmt.Fprintf(t, "  uplink\t%s\n  steps\t%d rounds aggregated\n", describeUplink(s.Upstream), s.Steps)
	} else {
		fmt.Fprintf(t, "  steps\t%d, the next of size %s\n  optimizer\t%s\n", s.Steps, figure(s.StepSize), s.Optimizer)
	}
	if s.Steps > 0 {
		fmt.Fprintf(t, "  last step\tgradient norm %s, loss %s\n", figure(s.GradientNorm), figure(s.Loss))
	}
	if s.Evaluation != nil {
		printEvaluation(t, s.Evaluation)
	}
	if math.IsNaN(s.Budget) {
		fmt.Fprintf(t, "  spent\t%s; the first gradients will set the budget\n", figure(s.Spent))
	} else {
		fmt.Fprintf(t, "  spent\t%s of a budget of %s\n", figure(s.Spent), figure(s.Budget))
	}
	switch {
	case s.ExposureReason != "":
		fmt.Fprintf(t, "  exposure\tunknown: %s\n", s.ExposureReason)
	case s.ExposureNote != "":
		fmt.Fprintf(t, "  exposure\t%s; %s\n", figure(s.Exposure), s.ExposureNote)
	default:
		fmt.Fprintf(t, "  exposure\t%s, the most that can have reached the model\n", figure(s.Exposure))
	}
	if s.Unconverged > 0 {
		fmt.Fprintf(t, "  aggregator\tran out of steps in %d rounds, whose medians are less exact\n", s.Unconverged)
	}
	if len(s.Weights) > 0 {
		fmt.Fprintf(t, "  weights\t%s\n", describeWeights(s.Weights))
	}
	printBounds(t, s.Bounds)
	fmt.Fprintf(t, "  checkpoints\t%s\n", describeCheckpoints(s.Checkpoints))
	fmt.Fprintf(t, "  protection\t%s\n", s.Protection)
	if err := t.Flush(); err != nil || len(s.Clients) == 0 {
		return err
	}
	fmt.Println()
	return printClients(s)
}

// printAlerts prints nothing while all is well.
func printAlerts(w io.Writer, s admin.Status) {
	var active []string
	for _, event := range slices.Sorted(maps.Keys(s.ActiveAlerts)) {
		if clients := s.ActiveAlerts[event]; clients > 1 {
			active = append(active, fmt.Sprintf("%s (%d clients)", event, clients))
		} else {
			active = append(active, string(event))
		}
	}
	if active != nil {
		fmt.Fprintf(w, "  alerts\t%s; `robustgd alerts %s` says what to do\n", strings.Join(active, ", "), s.Model)
	}
	if s.NotifyError != "" {
		fmt.Fprintf(w, "  hook\tfailing, with %d waiting: %s\n", s.NotifyWaiting, s.NotifyError)
	}
}

func printEvaluation(w io.Writer, e *admin.Evaluation) {
	label := "evaluated"
	for _, name := range slices.Sorted(maps.Keys(e.Metrics)) {
		fmt.Fprintf(w, "  %s\t%s %s, at round %d\n", label, name, figure(e.Metrics[name]), e.Rounds[name])
		label = ""
	}
	switch best := e.Best; {
	case best == nil && e.Metric != "":
		fmt.Fprintf(w, "  best\tnone yet: it takes an evaluator's report of %s\n", e.Metric)
	case best == nil:
	case e.Patience > 0:
		fmt.Fprintf(w, "  best\t%s %s, at round %d; patience %d of %d used\n", best.Metric, figure(best.Value), best.Round, e.Unimproved, e.Patience)
	default:
		fmt.Fprintf(w, "  best\t%s %s, at round %d\n", best.Metric, figure(best.Value), best.Round)
	}
}

func describeUplink(u *admin.Upstream) string {
	text := fmt.Sprintf("to the model %s, %s", u.Model, u.State)
	if u.Reason != "" {
		text += ": " + u.Reason
	}
	return text
}

func printBounds(w io.Writer, b robustgd.Bounds) {
	if b.DeclaredReason != "" && b.DeclaredReason == b.ObservedReason {
		fmt.Fprintf(w, "  error bounds\tnone: %s\n", b.DeclaredReason)
		return
	}
	describe := func(bound float64, reason string) string {
		if reason != "" {
			return "none: " + reason
		}
		return "the loss is within " + figure(bound) + " of its minimum"
	}
	declared := describe(b.Declared, b.DeclaredReason)
	if b.Confidence > 0 {
		declared += ", with probability " + figure(b.Confidence)
	}
	fmt.Fprintf(w, "  declared bound\t%s\n  observed bound\t%s\n", declared, describe(b.Observed, b.ObservedReason))
}

// describeWeights lists the heaviest clients first.
func describeWeights(weights map[string]float64) string {
	items := slices.SortedFunc(maps.Keys(weights), func(a, b string) int {
		return cmp.Or(cmp.Compare(weights[b], weights[a]), strings.Compare(a, b))
	})
	for i, name := range items {
		items[i] = fmt.Sprintf("%s %.3g", name, weights[name])
	}
	return firstFew(items)
}

func describeNeverHeard(s admin.Status) string {
	if s.NeverHeardCount > len(s.NeverHeard) {
		return fmt.Sprintf("%d enrolled clients, from %s on; `robustgd client list` has them all", s.NeverHeardCount, s.NeverHeard[0])
	}
	return firstFew(s.NeverHeard)
}

func describeAwaited(names []string) string {
	if len(names) == 0 {
		return ""
	}
	return "; waiting for " + firstFew(names)
}

func describeCheckpoints(checkpoints []admin.Checkpoint) string {
	if len(checkpoints) == 0 {
		return "none"
	}
	var rounds []string
	for _, c := range checkpoints {
		round := fmt.Sprint(c.Round)
		if c.BeforeEpisode {
			round += " (before the charges)"
		}
		rounds = append(rounds, round)
	}
	return "rounds " + strings.Join(rounds, ", ")
}
