package e2e

import (
	"encoding/csv"
	"fmt"
	"io"
	"iter"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/robustgd/robustgd/internal/daemontest"
	"github.com/robustgd/robustgd/modelfile"
	"github.com/robustgd/robustgd/transport"
	"github.com/robustgd/robustgd/transport/client"
)

// lab is the built daemon on ports that last, with a model m and its one client.
type lab struct {
	*daemontest.Daemon
	t       *testing.T
	head    string
	process *daemontest.Process
	site    transport.Credentials
}

func newLab(t *testing.T, models string) *lab {
	l := &lab{t: t, head: fmt.Sprintf("nats.listen = %q\nhttp.listen = %q\n", daemontest.FreeAddress(t), daemontest.FreeAddress(t))}
	l.Daemon = daemontest.New(t, l.head+models)
	l.process = l.Serve()
	l.site = l.Enrol("site", transport.RoleClient)
	return l
}

func (l *lab) kill() { _ = l.process.End(syscall.SIGKILL) }

// step closes rounds with a gradient.
func (l *lab) step(rounds int, gradient string) {
	p := daemontest.Dial(l.t, l.site)
	defer p.Close()
	for range rounds {
		if answer := p.Say("m.grad.site", `{"loss": 0.5, "grad": `+gradient+`}`); !answer.OK {
			l.t.Fatal(answer)
		}
	}
	l.Status("m") // which waits for the last step
}

func (l *lab) export(model string, flags ...string) []float32 {
	path := filepath.Join(l.t.TempDir(), "model.json")
	l.Command(append([]string{"export", model, "--out", path}, flags...)...)
	values, _, err := modelfile.Read(path)
	if err != nil {
		l.t.Fatal(err)
	}
	narrow := make([]float32, len(values))
	for i, v := range values {
		narrow[i] = float32(v)
	}
	return narrow
}

func (l *lab) expectExport(model string, want []float32, flags ...string) {
	l.t.Helper()
	if got := l.export(model, flags...); !slices.Equal(got, want) {
		l.t.Errorf("export %v gives %v, want %v", flags, got, want)
	}
}

// evaluate returns a function that gives the evaluator's next round, or nil at the end.
func (l *lab) evaluate(creds transport.Credentials, url string) func() *client.Round {
	c, err := client.Connect(l.t.Context(), "m", creds, &client.Options{URL: url})
	if err != nil {
		l.t.Fatal(err)
	}
	l.t.Cleanup(c.Close)
	next, stop := iter.Pull2(c.Rounds(l.t.Context()))
	l.t.Cleanup(stop)
	return func() *client.Round {
		r, err, _ := next()
		if err != nil {
			l.t.Fatal(err)
		}
		return r
	}
}

func (l *lab) report(r *client.Round, figures map[string]float64) {
	l.t.Helper()
	if err := r.Report(l.t.Context(), figures); err != nil {
		l.t.Fatal(err)
	}
}

const evaluated = `[model.m]
size = 2
clients = 1
optimizer = {method = "agd", step = 0.1, beta = 0.9}
evaluation = {metric = "accuracy", patience = 2}
`

func TestASlowEvaluatorsBestModelIsKeptAndPatienceFinishes(t *testing.T) {
	t.Parallel()
	for _, over := range []string{"nats", "http"} {
		t.Run(over, func(t *testing.T) {
			t.Parallel()
			l := newLab(t, evaluated+`compression = "bfloat16"`)
			judge := l.Enrol("judge", transport.RoleEvaluator)
			next := l.evaluate(judge, map[string]string{"http": judge.HTTP}[over])
			l.step(3, "[1, -2]")
			r := next()
			best := slices.Clone(r.Params)
			if l.expectExport("m", best); r.Number != 3 || slices.Equal(best, daemontest.Dial(t, l.site).Params("m", "site").Values) {
				t.Fatalf("the evaluator got the clients' parameters, or round %d", r.Number)
			}
			l.step(60, "[1, -2]")
			l.report(r, map[string]float64{"accuracy": 0.9})
			l.report(next(), map[string]float64{"accuracy": 0.8})

			history := l.Command("history", "m", "--json")
			if !strings.Contains(strings.Split(history, "\n")[2], `"metrics":{"accuracy":0.9}`) || strings.Count(history, "\n") != 63 {
				t.Fatal(history)
			}
			l.kill()
			l.expectExport("m", best, "--best")
			l.expectExport("m", best, "--round", "3")
			stopped := l.Command("history", "m", "--json")
			l.process = l.Serve()
			if again := l.Command("history", "m", "--json"); again != history || stopped != history {
				t.Errorf("a kill changed the history from\n%s\nto\n%s", history, again)
			}

			l.report(next(), map[string]float64{"accuracy": 0.8}) // the same round counts once
			l.step(1, "[1, -2]")
			l.report(next(), map[string]float64{"accuracy": 0.85})
			if s := l.Status("m"); s.State != transport.StateFinished || s.Round != 64 || s.Evaluation.Best.Round != 3 || s.KnownClients != 1 {
				t.Fatalf("%+v", s)
			}
			l.Await("finished")
			if out := l.Command("resume", "m"); !strings.Contains(out, "m has finished") {
				t.Error(out)
			}
			for r := next(); r != nil; r = next() {
				l.expectExport("m", r.Params)
			}
			l.expectExport("m", daemontest.Dial(t, l.site).Params("m", "site").Values)
			l.expectExport("m", best, "--best")
			l.expectExport("m", []float32{0, 0}, "--round", "0")

			backup := filepath.Join(t.TempDir(), "backup.tar.gz")
			l.Command("backup", "--out", backup)
			restored := &lab{t: t, Daemon: daemontest.New(t, evaluated)}
			restored.Command("restore", backup)
			restored.expectExport("m", best, "--best")
			if got, want := restored.Command("history", "m"), l.Command("history", "m"); got != want {
				t.Errorf("the backup's history is\n%s\nwant\n%s", got, want)
			}

			l.kill()
			l.Configure(l.head + strings.Replace(evaluated, "patience = 2", "patience = 3", 1))
			l.process = l.Serve()
			l.step(1, "[1, -2]")
		})
	}
}

func TestAReportOutlivesRestartsButNotTheLossOfItsRound(t *testing.T) {
	t.Parallel()
	l, backup := newLab(t, evaluated), filepath.Join(t.TempDir(), "backup.tar.gz")
	next := l.evaluate(l.Enrol("judge", transport.RoleEvaluator), "")
	l.step(3, "[1, -2]")
	r := next()
	for range 2 {
		l.step(2, "[1, -2]")
		l.kill()
		l.process = l.Serve()
	}
	l.report(r, map[string]float64{"late": 1})

	l.Command("backup", "--out", backup)
	l.step(1, "[1, -2]")
	r = next()
	l.kill()
	l.Command("restore", backup, "--force")
	l.Serve()
	l.step(2, "[5, 5]")
	l.report(r, map[string]float64{"lost": 1})
	if rounds := l.Status("m").Evaluation.Rounds; len(rounds) != 1 || rounds["late"] != 3 {
		t.Errorf("the figures are for %v", rounds)
	}
}

func TestAModelThatARollbackUndidIsNotTheBest(t *testing.T) {
	t.Parallel()
	l := newLab(t, evaluated)
	next := l.evaluate(l.Enrol("judge", transport.RoleEvaluator), "")
	l.step(3, "[1, -2]")
	undone := l.export("m")
	l.report(next(), map[string]float64{"accuracy": 0.9})
	l.step(2, "[1, -2]")
	late := next()
	l.Command("rollback", "m", "--to", "2")
	l.report(late, map[string]float64{"accuracy": 0.95})
	l.expectFailure("no best model", "export", "m", "--best", "--out", filepath.Join(t.TempDir(), "best.json"))
	l.report(next(), map[string]float64{"accuracy": 0.5})
	l.expectExport("m", l.export("m"), "--best")
	l.expectExport("m", undone, "--round", "3")
}

func TestPatienceWaitsForTheSearchForAStep(t *testing.T) {
	t.Parallel()
	l := newLab(t, strings.Replace(evaluated, `method = "agd", step = 0.1, beta = 0.9`, `step = "auto"`, 1))
	next := l.evaluate(l.Enrol("judge", transport.RoleEvaluator), "")
	for _, steps := range []int{0, 1, 1, 28, 1, 1} {
		if s := l.Status("m"); s.State == transport.StateFinished {
			t.Fatalf("patience ran out at round %d", s.Round)
		}
		l.step(steps, "[1, -2]")
		l.report(next(), map[string]float64{"accuracy": 0.5})
	}
	if s := l.Command("status", "m"); !strings.Contains(s, "finished, round 32") || !strings.Contains(s, "patience 2 of 2 used") {
		t.Error(s)
	}
}

func TestAFastRunsHistoryIsThinnedAndSurvivesAKill(t *testing.T) {
	t.Parallel()
	l := newLab(t, evaluated)
	l.step(1500, "[1, -2]")
	history := l.Command("history", "m", "--csv")
	if rows := strings.Count(history, "\n"); rows < 500 || rows > 1001 || !strings.Contains(history, "\n1,") || !strings.Contains(history, "\n1500,") {
		t.Fatal(history)
	}
	if l.kill(); l.Command("history", "m", "--csv") != history {
		t.Error("a kill changed the history")
	}
}

func (l *lab) request(creds transport.Credentials, method, path, body string) (int, string) {
	r, _ := http.NewRequestWithContext(l.t.Context(), method, creds.HTTP+path, strings.NewReader(body))
	r.SetBasicAuth(creds.User, creds.Password)
	response, err := http.DefaultClient.Do(r)
	if err != nil {
		l.t.Fatal(err)
	}
	defer response.Body.Close()
	answer, _ := io.ReadAll(response.Body)
	return response.StatusCode, string(answer)
}

func TestReportsAreGuardedAndTheirNamesStayText(t *testing.T) {
	t.Parallel()
	l := newLab(t, evaluated)
	judge := l.Enrol("judge", transport.RoleEvaluator)
	l.step(1, "[10, 20]")
	var many []string
	for i := range transport.MaxMetrics {
		many = append(many, fmt.Sprintf(`"m%d": 1`, i))
	}
	for _, c := range []struct {
		as                 transport.Credentials
		method, path, body string
		status             int
		want               string
	}{
		{l.site, "POST", "report", `{"round": 1, "metrics": {"accuracy": 1}}`, 403, ""},
		{l.site, "GET", "model", "", 403, ""},
		{judge, "POST", "grad", "[1, 2]", 403, ""},
		{judge, "GET", "params?format=json", "", 200, "[-1,-2]"},
		{judge, "POST", "report", `{"round": 1, "metrics": {"=1+1": 2, "a\"b\\": 3, "loss": -4}}`, 200, "which no report has had"},
		{judge, "POST", "report", `{"round": 0, "metrics": {"accuracy": 1}}`, 200, "no longer held"},
		{judge, "POST", "report", `{"round": 2, "metrics": {"accuracy": 1}}`, 409, "future"},
		{judge, "POST", "report", `{"round": 1, "lineage": "old", "metrics": {"accuracy": 1}}`, 409, "stale"},
		{judge, "POST", "report", `{"metrics": {"accuracy": 1}}`, 400, "malformed"},
		{judge, "POST", "report", `{"round": 1, "metrics": {"a\nb": 1}}`, 400, "printable"},
		{judge, "POST", "report", `{"round": 1, "metrics": {"accuracy": null}}`, 400, "non_finite"},
		{judge, "POST", "report", `{"round": 1, "metrics": {` + strings.Join(many, ",") + `}}`, 413, "may have 32"},
	} {
		if status, answer := l.request(c.as, c.method, "/v1/m/"+c.path, c.body); status != c.status || !strings.Contains(answer, c.want) {
			t.Errorf("%s %s as %s: %d %s", c.path, c.body, c.as.User, status, answer)
		}
	}
	if _, metrics := l.request(judge, "GET", "/metrics", ""); !strings.Contains(metrics, `robustgd_evaluation{metric="a\"b\\",model="m"} 3`) {
		t.Error(metrics)
	}
	if status := l.Command("status", "m"); !strings.Contains(status, "loss -4, at round 1") {
		t.Error(status)
	}
	lines, err := csv.NewReader(strings.NewReader(l.Command("history", "m", "--csv"))).ReadAll()
	if err != nil || !slices.Equal(lines[0], []string{"round", "ts", "loss", "spent", "'=1+1", `a"b\`, "accuracy", "metrics.loss"}) ||
		!slices.Equal(lines[2][2:], []string{"0.5", "0", "2", "3", "", "-4"}) {
		t.Errorf("%q, %v", lines, err)
	}
}

func writeInit(t *testing.T, path, values string) {
	if err := os.WriteFile(path, []byte(values), 0o600); err != nil {
		t.Fatal(err)
	}
}
