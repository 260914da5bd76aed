package web_test

import (
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	natstest "github.com/nats-io/nats-server/v2/test"
	"github.com/prometheus/client_golang/prometheus/testutil/promlint"

	"github.com/robustgd/robustgd/internal/admin"
	"github.com/robustgd/robustgd/internal/daemontest"
	"github.com/robustgd/robustgd/transport"
)

func TestMetricsFollowTraining(t *testing.T) {
	d := daemontest.Start(t, anonymous+onLoopback+model("m")+model("idle"))
	awaitLines(t, d, `steps_total{model="m"} 0`, `refusals_total{code="wrong_size",model="m"} 0`, `state{model="m",state="waiting"} 1`)

	f := newFleet(t, d)
	for range 4 {
		f.round(honest)
	}
	f.send("a", "[1,2,3]")
	f.send("b", "[1,2]")
	awaitLines(t, d, `steps_total{model="m"} 4`, `rounds_total{model="m"} 4`, `gradients_total{model="m"} 20`, `round{model="m"} 4`,
		`round_gradients{model="m"} 1`, `round_gradients_needed{model="m"} 5`, `known_clients{model="m"} 5`, `loss{model="m"} 0.5`,
		`budget_spent{model="m"} 0`, `budget_limit{model="m"} 2`, `suspects{model="m"} 0`, `refusals_total{code="wrong_size",model="m"} 1`,
		`steps_total{model="idle"} 0`, `refusals_total{code="wrong_size",model="idle"} 0`, `nats_up 1`, `nats_dropped_messages_total 0`)

	body := get(t, d, "/metrics").body
	for _, unwanted := range []string{"mallory", "NaN", `robustgd_loss{model="idle"}`, "robustgd_error_bound"} {
		if strings.Contains(body, unwanted) {
			t.Errorf("the metrics have %s", unwanted)
		}
	}
	ours, _, hasRuntime := strings.Cut(body, "go_sched_")
	if !hasRuntime || !strings.Contains(body, "\nprocess_start_time_seconds ") {
		t.Error("the process's own metrics are missing")
	}
	if problems, err := promlint.New(strings.NewReader(ours)).Lint(); err != nil || len(problems) > 0 {
		t.Error(problems, err)
	}
}

func TestMetricsNameOnlyThoseWhoAreStillSilent(t *testing.T) {
	d := daemontest.Start(t, anonymous+onLoopback+model("m")+"stall_after = '200ms'\n")
	f := newFleet(t, d)
	for range 30 {
		f.round(honest)
	}
	named := func(count, clients string) func() bool {
		return func() bool {
			return strings.Contains(get(t, d, "/metrics?clients=true").body, `{clients="`+clients+`",event="clients_silent",model="m"} `+count)
		}
	}
	daemontest.Eventually(t, "all are silent", named("5", "a, b, c, d, mallory"))
	f.send("a", honest)
	f.send("b", honest)
	daemontest.Eventually(t, "the other three are named", named("3", "c, d, mallory"))
}

func TestAReusedNameIsListedOnceAmongNamesOfMixedCase(t *testing.T) {
	d := daemontest.Start(t, onLoopback+model("m"))
	daemontest.Dial(t, d.Enrol("Zulu", transport.RoleClient)).Say("m.grad.Zulu", honest)
	conn := d.Admin()
	defer conn.Close()
	if _, err := conn.Enrol(t.Context(), admin.ClientsRequest{Action: admin.Revoke, Name: "Zulu"}); err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"alpha", "bravo", "Zulu"} {
		d.Enrol(name, transport.RoleClient)
	}
	if body := get(t, d, "/clients.json?model=m").body; !strings.Contains(body, `"matches":3`) {
		t.Error(body)
	}
}

func TestActiveAlertsOutlastARestartAndThenClear(t *testing.T) {
	d := daemontest.Start(t, anonymous+onLoopback+model("m"))
	f := newFleet(t, d)
	for range 3 {
		f.round(hostile)
	}
	control := func(r admin.ControlRequest) {
		conn := d.Admin()
		defer conn.Close()
		if _, err := conn.Control(t.Context(), "m", r); err != nil {
			t.Fatal(err)
		}
	}
	control(admin.ControlRequest{Action: admin.Pause})
	expect := func(value string) {
		t.Helper()
		lines := []string{`steps_total{model="m"} 3`, `suspects{model="m"} ` + value, `alert_active{event="diverging",model="m"} 0`}
		for _, event := range []string{"budget_exceeded", "client_suspect", "training_paused"} {
			lines = append(lines, `alert_active{event="`+event+`",model="m"} `+value)
		}
		awaitLines(t, d, lines...)
	}
	expect("1")
	d.Stop()
	d.Start()
	expect("1")

	for _, action := range []admin.Action{admin.Resume, admin.ResetBudget, admin.Release} {
		control(admin.ControlRequest{Action: action, Client: "mallory"})
	}
	expect("0")
}

func awaitProbe(t *testing.T, d *daemontest.Daemon, path string, status int, text string) {
	t.Helper()
	daemontest.Eventually(t, path+" says "+text, func() bool {
		a := get(t, d, path)
		return a.status == status && strings.Contains(a.body, text)
	})
}

func TestReadinessFollowsTheLink(t *testing.T) {
	broker := natstest.RunServer(&server.Options{Host: "127.0.0.1", Port: server.RANDOM_PORT, NoSigs: true})
	defer func() { broker.Shutdown() }()
	port := broker.Addr().(*net.TCPAddr).Port
	d := daemontest.Start(t, "[nats]\nurl = '"+broker.ClientURL()+"'\n"+onLoopback+model("m"))
	defer d.Stop()
	awaitProbe(t, d, "/readyz", http.StatusOK, "ok")

	broker.Shutdown()
	awaitProbe(t, d, "/readyz", http.StatusServiceUnavailable, "NATS")
	awaitProbe(t, d, "/healthz", http.StatusOK, "ok")
	awaitLines(t, d, "nats_up 0", "nats_reconnects_total 0")

	broker = natstest.RunServer(&server.Options{Host: "127.0.0.1", Port: port, NoSigs: true})
	awaitProbe(t, d, "/readyz", http.StatusOK, "ok")
	awaitLines(t, d, "nats_up 1")
	if body := get(t, d, "/metrics").body; !regexp.MustCompile(`\nrobustgd_nats_reconnects_total [1-9]`).MatchString(body) {
		t.Errorf("no reconnect is counted in\n%s", body)
	}
}

func TestReadinessFollowsTheDisk(t *testing.T) {
	d := daemontest.Start(t, anonymous+onLoopback+model("m"))
	models := filepath.Join(d.Config.StateDir, "models")
	if err := os.Rename(models, models+".away"); err != nil {
		t.Fatal(err)
	}
	newFleet(t, d).round(honest)
	awaitProbe(t, d, "/readyz", http.StatusServiceUnavailable, "cannot be written")
	awaitProbe(t, d, "/healthz", http.StatusOK, "ok")
	awaitLines(t, d, `alert_active{event="state_write_failed",model="m"} 1`, `round{model="m"} 0`)

	if err := os.Rename(models+".away", models); err != nil {
		t.Fatal(err)
	}
	awaitProbe(t, d, "/readyz", http.StatusOK, "ok")
	awaitLines(t, d, `alert_active{event="state_write_failed",model="m"} 0`, `round{model="m"} 1`)
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestTheManualAndTheRulesAgreeWithTheMetrics(t *testing.T) {
	d := daemontest.Start(t, anonymous+onLoopback+
		"[model.m]\nsize = 2\nclients = 5\nmin_clients = 5\noptimizer = {smoothness = 1, convexity = 0.1, noise = 0}\nevaluation.metric = 'accuracy'\n")
	newFleet(t, d).round(honest)
	awaitLines(t, d, `steps_total{model="m"} 1`)
	daemontest.Dial(t, transport.Credentials{URL: d.URL()}).Say("m.report.judge", `{"round":1,"metrics":{"accuracy":0.5}}`)
	daemontest.Eventually(t, "the model is scored", func() bool { return d.Status("m").Evaluation.Best != nil })
	names := func(text string) []string {
		return slices.Compact(slices.Sorted(slices.Values(regexp.MustCompile(`robustgd_[a-z_]+`).FindAllString(text, -1))))
	}
	body := get(t, d, "/metrics?clients=true").body
	served, rules := names(body), readFile(t, "../../../monitoring/robustgd.rules.yml")
	if documented := names(readFile(t, "../../../docs/monitoring.md")); !slices.Equal(documented, served) {
		t.Errorf("the manual has\n%v\nand the daemon serves\n%v", documented, served)
	}
	for _, name := range names(rules) {
		if !slices.Contains(served, name) {
			t.Errorf("a rule uses %s, which is not served", name)
		}
	}
	for _, match := range regexp.MustCompile(`robustgd_alert_active\{(event="\w+")`).FindAllStringSubmatch(body, -1) {
		if !strings.Contains(rules, match[1]) {
			t.Errorf("no rule has %s", match[1])
		}
	}
}
