package daemon_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/robustgd/robustgd/internal/admin"
	"github.com/robustgd/robustgd/internal/daemontest"
	"github.com/robustgd/robustgd/internal/must"
	"github.com/robustgd/robustgd/refusal"
	"github.com/robustgd/robustgd/transport"
)

// proving charges what a gradient has beyond a length of 1, and steps on the rest.
const proving = "size = 1\nclients = 1\naggregator = 'mean'\nmax_gradient = 1\nbudget.scale = 1\n"

func stepTimes(p *daemontest.Peer, times int, gradient string) {
	for range times {
		p.Say("m.grad.a", gradient)
	}
}

func rollback(t *testing.T, d *daemontest.Daemon, to *uint64) (admin.ControlResult, error) {
	conn := d.Admin()
	defer conn.Close()
	return conn.Control(t.Context(), "m", admin.ControlRequest{Action: admin.Rollback, To: to})
}

func expectRollback(t *testing.T, d *daemontest.Daemon, to *uint64, toRound, round uint64) {
	t.Helper()
	if result, err := rollback(t, d, to); err != nil || *result.ToRound != toRound || result.Round != round {
		t.Fatalf("got %+v, %v; want round %d on that of %d", result, err, round, toRound)
	}
}

func checkpointRounds(d *daemontest.Daemon) (rounds []uint64) {
	for _, c := range d.Status("m").Checkpoints {
		rounds = append(rounds, c.Round)
	}
	return rounds
}

func TestRollbackUndoesAnEpisodeAndCanBeUndone(t *testing.T) {
	d, p := startOpen(t, proving+"max_staleness = 50")
	stepTimes(p, 11, "[0.5]")
	if _, err := rollback(t, d, nil); err == nil || !strings.Contains(err.Error(), "no step has been charged") {
		t.Fatal(err)
	}
	stepTimes(p, 3, "[-100]")
	if action := d.Await("budget_exceeded")["action"].(string); !strings.Contains(action, "`robustgd rollback m`") {
		t.Fatal(action)
	}
	p = restart(t, d)
	if _, err := rollback(t, d, new(uint64(5))); err == nil || !strings.HasSuffix(err.Error(), "0, 1, 2, 4, 8, 11") {
		t.Fatal(err)
	}

	published := p.Watch("m.params")
	expectRollback(t, d, nil, 11, 15)
	expectParams(t, p.NextFrame(published), 15, -5.5)
	if s := d.Status("m"); s.Steps != 11 || s.Spent != 0 || d.Await("rolled_back")["to_round"] != 11.0 || d.Await("budget_recovered")["round"] != 15.0 {
		t.Fatalf("%+v", s)
	}
	p = restart(t, d)
	expectAnswer(t, p.Say("m.grad.b", `{"round": 14, "grad": [1]}`), refusal.Stale, 15, "round 14")
	expectAnswer(t, p.Say("m.grad.b", `{"round": 15, "grad": [1]}`), "", 15, "")

	expectRollback(t, d, new(uint64(14)), 14, 17)
	expectParams(t, p.Params("m", "a"), 17, -2.5)
	if s := d.Status("m"); s.Steps != 14 || s.Spent <= s.Budget {
		t.Fatalf("%+v", s)
	}
	expectRollback(t, d, nil, 11, 18)
}

func TestTheDefaultRollbackIsNeverToADivergingModel(t *testing.T) {
	d, p := startOpen(t, "size = 1\nclients = 1\naggregator = 'mean'\nmax_gradient = 1e6\nbudget.scale = 1\non_diverging = 'alert'")
	for round := range 22 {
		p.Say("m.grad.a", fmt.Sprintf("[%d]", 1<<round))
	}
	d.Await("diverging")
	d.Await("budget_exceeded")
	if _, err := rollback(t, d, nil); err == nil || !strings.Contains(err.Error(), "diverging already when the charges began in round 20") {
		t.Fatal(err)
	}
	if result, err := rollback(t, d, new(uint64(20))); err != nil || *result.ToRound != 20 {
		t.Fatal(result, err)
	}
}

func TestRollbackDropsTheOpenRoundAndKeepsAPause(t *testing.T) {
	d, p := startOpen(t, "size = 1\nclients = 2\nmin_clients = 2\nmax_staleness = 9")
	p.Say("m.grad.a", "[1]")
	p.Say("m.grad.b", "[1]")
	p.Say("m.grad.a", "[7]")
	p.Ask("m.control", []byte(`{"action": "pause"}`))
	expectRollback(t, d, new(uint64(0)), 0, 2)
	if s := d.Status("m"); s.State != transport.StatePaused || s.Have != 0 {
		t.Fatalf("%+v", s)
	}
	p.Ask("m.control", []byte(`{"action": "resume"}`))
	p.Say("m.grad.a", "[2]")
	p.Say("m.grad.b", "[2]")
	expectParams(t, p.Params("m", "a"), 3, -2)
}

func TestAFinishedModelTrainsOnAfterARollback(t *testing.T) {
	d, p := startOpen(t, proving+"rounds = 3")
	stepTimes(p, 3, "[1]")
	expectRollback(t, d, new(uint64(2)), 2, 4)
	if p.Params("m", "a").Finished {
		t.Fatal("it is still finished")
	}
	p.Say("m.grad.a", "[0.5]")
	if got := p.Params("m", "a"); !got.Finished || got.Values[0] != -2.5 {
		t.Fatalf("%+v", got)
	}
}

func TestCheckpointsStayWithinTheirSpace(t *testing.T) {
	const model = "nats.anonymous = true\n[model.m]\n" + proving + unitStep
	d := daemontest.Start(t, "checkpoint_space = '17KiB'\n"+model)
	p := daemontest.Dial(t, transport.Credentials{URL: d.URL()})
	stepTimes(p, 5, "[1]")
	stepTimes(p, 100, "[2]")
	files, err := os.ReadDir(filepath.Join(d.Config.StateDir, "models", "m", "checkpoints"))
	if got := checkpointRounds(d); err != nil || len(files) != 3 || !slices.Equal(got, []uint64{0, 5, 80}) {
		t.Fatal(got, files, err)
	}
	d.Reload("checkpoint_space = '1kB'\n" + model)
	if got := checkpointRounds(d); !slices.Equal(got, []uint64{5}) {
		t.Fatal(got)
	}
	d.Reload("checkpoint_space = '0'\n" + model)
	if _, err := rollback(t, d, nil); err == nil || !strings.Contains(err.Error(), "checkpoint_space") {
		t.Fatal(err)
	}
}

func TestTroubleWithCheckpointsStopsNoTraining(t *testing.T) {
	d, p := startOpen(t, proving)
	stepTimes(p, 3, "[1]")
	daemontest.Eventually(t, "round 3 is open", func() bool { return d.Status("m").Round == 3 })
	dir := filepath.Join(d.Config.StateDir, "models", "m", "checkpoints")
	must.OK(t, os.Truncate(filepath.Join(dir, "2"), 100))
	if _, err := rollback(t, d, new(uint64(2))); err == nil || !strings.Contains(err.Error(), "cannot be read") {
		t.Fatal(err)
	}
	must.OK(t, os.RemoveAll(dir))
	must.OK(t, os.WriteFile(dir, nil, 0o600))
	stepTimes(p, 9, "[2]")
	expectParams(t, p.Params("m", "a"), 12, -12)
	if _, err := rollback(t, d, nil); err == nil || !strings.Contains(err.Error(), "began in round 3") || len(d.Log.Events("checkpoint_failed")) != 1 {
		t.Fatal(err)
	}
}

func TestCheckpointsOfRoundsThatWereLostAreDropped(t *testing.T) {
	d, p := startOpen(t, proving)
	slots := filepath.Join(d.Config.StateDir, "models", "m", "slot-")
	first, err := os.ReadFile(slots + "0")
	must.OK(t, err)
	stepTimes(p, 5, "[1]")
	d.Stop()
	for _, n := range "012" {
		must.OK(t, os.WriteFile(slots+string(n), first, 0o600))
	}
	d.Start()
	if got := checkpointRounds(d); !slices.Equal(got, []uint64{0}) {
		t.Fatal(got)
	}
}
