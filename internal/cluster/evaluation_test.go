package cluster_test

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/robustgd/robustgd/internal/daemontest"
	"github.com/robustgd/robustgd/internal/must"
)

func TestTheBestModelHistoryAndExperimentsMoveWithTheModel(t *testing.T) {
	t.Parallel()
	url := startServers(t, 1, "").url()
	toml := configFor(t, "jetstream", url, "[model.m]\nsize = 1\nclients = 1\noptimizer = {method = \"gd\", step = 1}\nevaluation.metric = \"accuracy\"\n")
	first, second := daemontest.New(t, toml), daemontest.New(t, toml)
	leader := first.Serve()
	first.Await("leading")
	standby := second.Serve()
	site, judge := daemontest.Dial(t, credentials(url, "a")), daemontest.Dial(t, credentials(url, "judge"))
	for round := range 50 {
		if round == 7 {
			judge.Ask("m.model.judge", nil)
		}
		site.Say("m.grad.a", "[1]")
	}
	if answer := judge.Say("m.report.judge", `{"round": 7, "metrics": {"accuracy": 0.5}}`); !answer.OK || answer.Warning != "" {
		t.Fatal(answer)
	}
	history, dir := first.Command("history", "m"), t.TempDir()
	expectFirstExperiment := func() {
		t.Helper()
		second.Command("export", "m", "--best", "--out", filepath.Join(dir, "best.json"))
		best, _ := os.ReadFile(filepath.Join(dir, "best.json"))
		if got := second.Command("history", "m"); got != history || strings.Count(got, "\n") != 51 || !strings.Contains(string(best), "-7") {
			t.Fatalf("the best is %s, and the history\n%s\nwant\n%s", best, got, history)
		}
	}
	_ = leader.End(syscall.SIGKILL)
	second.Await("leading")
	expectFirstExperiment()

	second.Command("reset", "m")
	if f := site.Params("m", "a"); f.Round != 0 || f.Values[0] != 0 || !site.Say("m.grad.a", "[1]").OK {
		t.Fatalf("after a reset: %+v", f)
	}
	second.Command("backup", "--out", filepath.Join(dir, "backup"))
	must.OK(t, standby.End(syscall.SIGTERM))
	second.Command("restore", "--force", filepath.Join(dir, "backup"))
	second.Command("reset", "m", "--to", "1")
	expectFirstExperiment()
}
