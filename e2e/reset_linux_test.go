package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/robustgd/robustgd/internal/admin"
	"github.com/robustgd/robustgd/internal/daemontest"
	"github.com/robustgd/robustgd/internal/experiment"
	"github.com/robustgd/robustgd/internal/must"
	"github.com/robustgd/robustgd/transport"
)

func (l *lab) expectFailure(want string, args ...string) {
	l.t.Helper()
	out, err := exec.Command(daemontest.Binary(l.t), append(args, "--config", l.Config.Path)...).CombinedOutput()
	if err == nil || !strings.Contains(string(out), want) {
		l.t.Errorf("%v should fail with %q: %v, %s", args, want, err, out)
	}
}

func TestResetFollowsTheConfigAndCanBeUndone(t *testing.T) {
	t.Parallel()
	start := filepath.Join(t.TempDir(), "start.json")
	writeInit(t, start, "[5, 5]")
	table := fmt.Sprintf("init = %q\nclients = 1\naggregator = \"mean\"\noptimizer = {method = \"gd\", step = 1}\nevaluation.metric = \"loss\"\n", start)
	l := newLab(t, "[model.m]\n"+table)
	l.step(1, "[1, 2]")
	l.report(l.evaluate(l.Enrol("judge", transport.RoleEvaluator), "")(), map[string]float64{"loss": 1})
	l.step(39, "[0.5, 0.5]")
	first, history := l.export("m"), l.Command("history", "m")
	if out := l.Command("check"); strings.Contains(out, "reset") {
		t.Error(out)
	}

	// Other values of the same size.
	writeInit(t, start, "[7, 7]")
	l.kill()
	l.process = l.Serve()
	for _, said := range []string{l.Command("check"), l.Await("init_changed")["msg"].(string)} {
		if !strings.Contains(said, "`robustgd reset m`") {
			t.Error(said)
		}
	}
	if out := l.Command("reset", "m"); !strings.Contains(out, "robustgd reset m --to 1") || strings.Contains(l.Command("check"), "reset") {
		t.Error(out)
	}
	l.expectFailure("no best model", "export", "m", "--best", "--out", start)
	l.expectFailure("choose from 0", "export", "m", "--round", "32", "--out", start)
	l.step(1, "[1, 1]")
	l.expectExport("m", []float32{6, 6})

	// Another size, with the daemon running and then stopped.
	writeInit(t, start, "[1, 2, 3]")
	l.expectFailure("`robustgd reset m`", "check")
	l.Command("reset", "m")
	l.step(1, "[1, 1, 1]")
	l.kill()
	l.expectExport("m", []float32{0, 1, 2})
	l.expectFailure("change the config back", "reset", "m", "--to", "1")
	l.expectFailure("choose from 1, 2", "reset", "m", "--to", "9")
	writeInit(t, start, "[5, 5]")
	l.expectFailure("`robustgd reset m`", "check")
	l.expectFailure("`robustgd reset m`", "serve")
	l.Command("reset", "m", "--to", "1")

	l.Configure(l.head + "[model.renamed]\n" + table)
	l.process = l.Serve()
	for _, said := range []string{l.Command("check"), l.Await("model_renamed")["msg"].(string)} {
		if !strings.Contains(said, "`robustgd reset renamed --from m`") {
			t.Error(said)
		}
	}
	l.Command("reset", "renamed", "--from", "m")
	for range 2 {
		l.expectExport("renamed", first)
		l.expectExport("renamed", []float32{5, 5}, "--round", "0")
		l.expectExport("renamed", []float32{4, 3}, "--best")
		if got := l.Command("history", "renamed"); got != history {
			t.Errorf("the history is\n%s\nwant\n%s", got, history)
		}
		l.kill()
	}
}

func TestAResetDeletesNothingUnasked(t *testing.T) {
	t.Parallel()
	l := newLab(t, evaluated)
	l.step(8, "[1, 2]")
	checkpoints, fourth := l.Status("m").Checkpoints, l.export("m", "--round", "4")
	for range 10 {
		l.Command("reset", "m")
	}
	l.expectFailure("`robustgd reset m --delete 1`", "reset", "m")
	l.Command("reset", "m", "--to", "1")
	if got := l.Status("m").Checkpoints; len(got) != 5 || got[3].Round != 4 || got[3].Time.Sub(checkpoints[3].Time).Abs() > time.Second {
		t.Errorf("the checkpoints went from %v to %v", checkpoints, got)
	}
	l.Command("rollback", "m", "--to", "4")
	l.expectExport("m", fourth)
	l.expectFailure("experiment 1 is the one that m runs now", "reset", "m", "--delete", "2,1")
	l.expectFailure("--delete takes", "reset", "m", "--delete", "")
	l.Command("reset", "m", "--delete", "2,3")

	l.kill()
	l.Command("reset", "m", "--delete", "5")
	l.expectFailure("choose from 4, 6, 7, 8, 9, 10, 11\n", "reset", "m", "--to", "2")
	l.Command("reset", "m")
	backup := filepath.Join(t.TempDir(), "backup.tar.gz")
	l.Command("backup", "--out", backup)
	l.Command("restore", backup, "--force")
	l.Command("reset", "m", "--to", "1")
	l.expectExport("m", fourth, "--round", "4")
	l.Serve()
	if out := l.Command("alerts"); strings.Count(out, "model_reset, by robustgd-admin") != 13 || strings.Count(out, "experiments_deleted, by robustgd-admin") != 2 {
		t.Error(out)
	}
}

// Whoever has to make room has usually changed the config already, for the experiment that is to come.
func TestDeletingExperimentsLeavesTheRunAndTheConfigAlone(t *testing.T) {
	t.Parallel()
	const table = "[model.m]\nsize = %d\nclients = 2\naggregator = 'mean'\noptimizer = {method = 'gd', step = 1}\n"
	l := newLab(t, fmt.Sprintf(table, 2))
	for range 3 {
		l.Command("reset", "m")
	}
	l.step(1, "[1, 2]")
	if l.Command("reset", "m", "--delete", "1"); l.Status("m").Have != 1 {
		t.Error("the open round lost its gradient")
	}
	l.Configure(l.head + fmt.Sprintf(table, 3))
	l.Command("reset", "m", "--delete", "2")
	l.kill()
	l.Command("reset", "m", "--delete", "3")
	l.expectFailure("no earlier experiment", "reset", "m", "--to", "3")
}

func TestARestoreIntoAnEmptyFolderUsesNoAlertNumberAgain(t *testing.T) {
	t.Parallel()
	l, backup := newLab(t, evaluated), filepath.Join(t.TempDir(), "backup.tar.gz")
	l.Command("backup", "--out", backup)
	var last uint64
	for range 3 {
		l.Command("pause", "m")
		var a admin.Alert
		if must.OK(t, json.Unmarshal([]byte(l.Command("alerts", "--json")), &a)); a.ID <= last {
			t.Fatalf("alert %d follows %d", a.ID, last)
		}
		last = a.ID
		l.kill()
		must.OK(t, os.RemoveAll(l.Config.StateDir))
		l.Command("restore", backup)
		l.process = l.Serve()
	}
}

func TestEachExperimentCountsItsOwnGradients(t *testing.T) {
	t.Parallel()
	l := newLab(t, evaluated)
	expect := func(accepted uint64) {
		t.Helper()
		if got := l.Status("m").Clients["site"]; got.Accepted != accepted || got.LastSeen == nil {
			t.Errorf("got %+v, want %d accepted and a time", got, accepted)
		}
	}
	l.step(3, "[1, 2]")
	l.Command("reset", "m")
	expect(0)
	l.step(1, "[1, 2]")
	expect(1)
	l.Command("reset", "m", "--to", "1")
	expect(3)
}

// A kill at any moment of a reset leaves the old experiment running, or else set aside.
func TestAKillDuringAResetLosesNoExperiment(t *testing.T) {
	t.Parallel()
	l := newLab(t, evaluated)
	l.step(50, "[1, 2]")
	model, history := l.export("m"), l.Command("history", "m")
	for delay := range 8 {
		conn := l.Admin()
		go conn.Reset(t.Context(), "m", experiment.Source{}) //nolint:errcheck // it is cut short
		time.Sleep(time.Duration(delay*delay) * 300 * time.Microsecond)
		l.kill()
		conn.Close()
		if l.process = l.Serve(); l.Status("m").Experiment != 1 {
			l.expectExport("m", []float32{0, 0})
			l.Command("reset", "m", "--to", "1")
		}
		if l.expectExport("m", model); l.Command("history", "m") != history || len(l.Status("m").Checkpoints) < 7 {
			t.Fatalf("kill %d changed the history, or lost a checkpoint", delay)
		}
	}
}

func TestCheckCountsAnEvaluatorsMemory(t *testing.T) {
	t.Parallel()
	usual := func(table string) int64 {
		var report struct {
			Bytes int64 `json:"usual_memory_bytes"`
		}
		out := daemontest.New(t, "[model.m]\nsize = 1e6\nclients = 1\noptimizer.step = 1\n"+table).Command("check", "--json")
		if err := json.Unmarshal([]byte(out), &report); err != nil {
			t.Fatal(err)
		}
		return report.Bytes
	}
	if more := usual(`evaluation.metric = "loss"`) - usual(""); more < 12e6 {
		t.Errorf("it adds %d bytes, and a float32 and a float64 copy take 12e6", more)
	}
}
