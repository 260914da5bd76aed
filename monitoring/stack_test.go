package monitoring

import (
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/robustgd/robustgd/internal/daemontest"
	"github.com/robustgd/robustgd/internal/must"
	"github.com/robustgd/robustgd/internal/testneed"
	"github.com/robustgd/robustgd/transport"
)

func TestMain(m *testing.M) { daemontest.Main(m) }

func start(t *testing.T, dir, program string, args ...string) {
	cmd := exec.CommandContext(t.Context(), testneed.Program(t, program), args...)
	cmd.Dir, cmd.Stderr = dir, t.Output()
	must.OK(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() }) // the context has killed it
}

// The shipped files run as they are, but for addresses and intervals.
func TestAPersonHearsWhoLiesAndEveryPanelHasData(t *testing.T) {
	dir, hook := t.TempDir(), daemontest.NewHook(t)
	metrics, prometheus, alertmanager := daemontest.FreeAddress(t), daemontest.FreeAddress(t), daemontest.FreeAddress(t)
	local := strings.NewReplacer("127.0.0.1:9642", metrics, "127.0.0.1:9093", alertmanager, "15s", "250ms", "30s", "1s\n  group_interval: 1s",
		"/etc/prometheus", dir, "rule_files:", "global: {evaluation_interval: 250ms}\nrule_files:")
	for _, name := range []string{"prometheus.yml", "robustgd.rules.yml", "alertmanager.yml"} {
		text, err := os.ReadFile(name)
		must.OK(t, err)
		must.OK(t, os.WriteFile(filepath.Join(dir, name), []byte(local.Replace(string(text))), 0o600))
	}
	must.OK(t, os.WriteFile(filepath.Join(dir, "hook.url"), []byte(hook.URL), 0o600))
	start(t, dir, "prometheus-alertmanager", "--config.file=alertmanager.yml", "--storage.path=am", "--web.listen-address="+alertmanager,
		"--cluster.listen-address=", "--log.level=warn")
	start(t, dir, "prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=tsdb", "--web.listen-address="+prometheus,
		"--rules.alert.resend-delay=1s", "--log.level=warn")

	d := daemontest.New(t, fmt.Sprintf("[nats]\nlisten = '127.0.0.1:0'\nanonymous = true\n[http]\nlisten = '%s'\n"+
		"[model.m]\nsize = 1\nclients = 5\nmin_clients = 5\noptimizer.step = 0.01\nbudget.scale = 1", metrics))
	d.Serve()
	p := daemontest.Dial(t, transport.Credentials{URL: d.URL()})
	for round := range uint64(20) {
		for client, value := range map[string]float64{"a": 1, "b": 1.1, "c": 0.9, "d": 1.05, "mallory": 1e6} {
			p.Say("m.grad."+client, fmt.Sprintf(`{"grad":[%v],"loss":0.5}`, value+float64(round)/100))
		}
		daemontest.Eventually(t, "the round closes", func() bool { return p.Params("m", "a").Round > round })
	}
	daemontest.Eventually(t, "the hook names the liar", func() bool { return strings.Contains(hook.Text(), "is suspect. Of 1: mallory.") })

	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	text, err := os.ReadFile("grafana.json")
	must.OK(t, err)
	if must.OK(t, json.Unmarshal(text, &dashboard, json.MatchCaseInsensitiveNames(true))); len(dashboard.Panels) == 0 {
		t.Fatal("the dashboard has no panel")
	}
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			query := strings.NewReplacer("$model", "m", "$__rate_interval", "1m").Replace(target.Expr)
			daemontest.Eventually(t, query+" has data", func() bool {
				response, err := http.PostForm("http://"+prometheus+"/api/v1/query", url.Values{"query": {query}})
				must.OK(t, err)
				defer response.Body.Close()
				var answer struct{ Data struct{ Result []any } }
				must.OK(t, json.UnmarshalRead(response.Body, &answer, json.MatchCaseInsensitiveNames(true)))
				return len(answer.Data.Result) > 0
			})
		}
	}
}
