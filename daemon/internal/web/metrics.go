package web

import (
	"fmt"
	"maps"
	"math"
	"net/http"
	"runtime"
	"slices"
	"strings"

	"github.com/VictoriaMetrics/metrics"

	"github.com/robustgd/robustgd/daemon/internal/runner"
	"github.com/robustgd/robustgd/refusal"
	"github.com/robustgd/robustgd/robustgd/alert"
	"github.com/robustgd/robustgd/transport"
)

// metrics answers a scrape with the models that the caller may see.
func (s *Server) metrics(w http.ResponseWriter, r *http.Request) {
	all := samples{}
	all.addDaemon(s.options.Version, s.options.Daemon.Link())
	for _, r := range read(r.Context(), s.visible(r), (*watched).latestGauges) {
		all.gauge("loop_busy_seconds", "How long the model's loop has kept scrapes waiting. Above 0, its other metrics are from before.",
			r.waiting.Seconds(), labels{"model": r.model})
		if r.value != nil {
			all.addModel(r.model, r.value)
		}
	}
	if r.URL.Query().Get("clients") == "true" {
		for _, r := range read(r.Context(), s.visible(r), (*watched).latestNamed) {
			if r.value != nil {
				all.addClients(r.model, *r.value)
			}
		}
	}
	w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
	for _, name := range slices.Sorted(maps.Keys(all)) {
		fmt.Fprint(w, all[name])
	}
	metrics.WriteProcessMetrics(w)
	metrics.WriteFDMetrics(w)
}

func (s samples) addDaemon(version string, l Link) {
	s.gauge("build_info", "Always 1.", 1, labels{"version": version, "goversion": runtime.Version(), "goarch": runtime.GOARCH})
	s.gauge("nats_up", "Whether all the daemon's connections to NATS are up.", oneIf(l.Up), nil)
	s.counter("nats_reconnects_total", "Times that one of the daemon's connections to NATS was made again.", float64(l.Reconnects), nil)
	s.counter("nats_dropped_messages_total", "Messages that were lost because the daemon fell behind in reading them.", float64(l.Dropped), nil)
	s.counter("lead_failures_total", "Times that the daemon could not lead a model in JetStream.", float64(l.LeadFailures), nil)
	if l.Embedded {
		s.gauge("broker_connections", "Open connections to the embedded broker, the daemon's own included.", float64(l.Connections), nil)
		s.counter("broker_slow_consumers_total", "Times that the embedded broker found a connection too slow for what it was sent.", float64(l.SlowConsumers), nil)
	}
}

func (s samples) addModel(name string, g *runner.Gauges) {
	model := labels{"model": name}
	with := func(label, value string) labels { return labels{"model": name, label: value} }

	s.counter("steps_total", "Steps that were applied.", float64(g.Applied), model)
	s.counter("rounds_total", "Rounds that closed, whether their step was applied or rejected.", float64(g.Rounds), model)
	s.counter("gradients_total", "Gradients in those rounds.", float64(g.Gradients), model)
	s.counter("step_seconds_total", "Time spent in aggregating, examining and stepping.", g.StepTime.Seconds(), model)
	s.counter("ignored_messages_total", "Messages that got no answer, as their senders were flooding.", float64(g.Ignored), model)
	// A series that began at its first refusal would hide that one from increase().
	refusals := map[refusal.Code]uint64{}
	for _, code := range refusal.OfModels {
		refusals[code] = 0
	}
	maps.Copy(refusals, g.Refusals)
	for code, n := range refusals {
		s.counter("refusals_total", "Messages that were refused.", float64(n), with("code", string(code)))
	}

	s.gauge("notify_waiting", "Alerts that the hook has yet to take.", float64(g.Unnotified), model)
	s.gauge("round", "The open round.", float64(g.Round), model)
	s.gauge("round_gradients", "Gradients that the open round holds.", float64(g.Progress.Have), model)
	s.gauge("round_gradients_needed", "Gradients without which no round closes.", float64(g.Progress.Need), model)
	s.gauge("round_age_seconds", "Time since the last round closed, or else since the daemon started.", g.SinceStep.Seconds(), model)
	s.gauge("known_clients", "Clients that the daemon remembers.", float64(g.KnownClients), model)
	s.gauge("silent_clients", "Clients that have been quiet for far longer than is usual for them.", float64(g.Active[alert.ClientsSilent]), model)
	s.gauge("ignored_clients", "Clients that work, but are not being counted.", float64(g.Active[alert.ClientIgnored]), model)
	s.gauge("suspects", "Clients that are suspect, those in quarantine included.", float64(g.Active[alert.ClientSuspect]), model)
	s.gauge("quarantined", "Clients in quarantine.", float64(g.Active[alert.ClientQuarantined]), model)
	s.gauge("budget_spent", "Corruption that there is evidence of.", g.Spent, model)
	s.gauge("budget_limit", "The budget at this step.", g.Budget, model)
	s.gauge("exposure", "The most corruption that can have reached the model, if no more clients lied than it tolerates.", g.Exposure, model)
	s.gauge("step_size", "The size of the coming step.", g.StepSize, model)
	s.gauge("loss", "The median of the losses that clients reported in the last round.", g.Loss, model)
	s.gauge("gradient_norm", "The length of the last gradient that was applied.", g.GradientNorm, model)
	for kind, bound := range map[string]float64{"declared": g.Bounds.Declared, "observed": g.Bounds.Observed} {
		s.gauge("error_bound", "An upper bound on the gap to the least loss, where its proof holds.", bound, with("kind", kind))
	}
	if e := g.Evaluation; e != nil {
		for metric, value := range e.Metrics {
			s.gauge("evaluation", "The newest figure of each name that evaluators have reported.", value, with("metric", metric))
			s.gauge("evaluation_round", "The round that this figure is for.", float64(e.Rounds[metric]), with("metric", metric))
		}
		if e.Best != nil {
			s.gauge("evaluation_best", "The figure of the best model.", e.Best.Value, with("metric", e.Best.Metric))
			s.gauge("evaluation_best_round", "The round of the best model.", float64(e.Best.Round), with("metric", e.Best.Metric))
		}
	}
	for _, state := range []string{transport.StateTraining, transport.StateWaiting, transport.StatePaused, transport.StateFinished} {
		s.gauge("state", "1 for the state that the model is in.", oneIf(g.State == state), with("state", state))
	}
	for event, count := range g.Active {
		s.gauge("alert_active", "1 from an alert until the one that clears it.", oneIf(count > 0), with("event", string(event)))
	}
}

// addClients has one series for each event, however large the fleet.
func (s samples) addClients(model string, all []problem) {
	for _, p := range all {
		s.gauge("alert_clients", "Clients that an active alert is about. The label names up to ten.", float64(p.Count),
			labels{"model": model, "event": string(p.Event), "clients": strings.Join(p.Clients[:min(len(p.Clients), p.Count, 10)], ", ")})
	}
}

// samples holds each metric's lines in Prometheus's text format. Prometheus's own library would bring in
// protobuf, whose reflection makes the linker keep every method in the program.
type samples map[string]*strings.Builder

type labels map[string]string

func (s samples) counter(name, help string, value float64, l labels) {
	s.add("counter", name, help, value, l)
}

// gauge leaves out a value that is not known, since one NaN spoils every sum and mean that it is in.
func (s samples) gauge(name, help string, value float64, l labels) {
	if !math.IsNaN(value) {
		s.add("gauge", name, help, value, l)
	}
}

func (s samples) add(kind, name, help string, value float64, l labels) {
	name = "robustgd_" + name
	if s[name] == nil {
		s[name] = &strings.Builder{}
		fmt.Fprintf(s[name], "# HELP %s %s\n# TYPE %[1]s %[3]s\n", name, help, kind)
	}
	var pairs []string
	for _, label := range slices.Sorted(maps.Keys(l)) {
		pairs = append(pairs, fmt.Sprintf("%s=%q", label, l[label])) // the values are printable text, which both languages quote alike
	}
	if pairs == nil {
		fmt.Fprintln(s[name], name, value)
	} else {
		fmt.Fprintf(s[name], "%s{%s} %v\n", name, strings.Join(pairs, ","), value)
	}
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
