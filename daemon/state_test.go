package daemon_test

import (
	"bytes"
	"crypto/sha256"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/robustgd/robustgd/internal/admin"
	"github.com/robustgd/robustgd/internal/daemontest"
	"github.com/robustgd/robustgd/internal/must"
	"github.com/robustgd/robustgd/internal/store"
	"github.com/robustgd/robustgd/refusal"
	"github.com/robustgd/robustgd/transport"
)

func restart(t *testing.T, d *daemontest.Daemon) *daemontest.Peer {
	t.Helper()
	d.Stop()
	d.Start()
	return daemontest.Dial(t, transport.Credentials{URL: d.URL()})
}

func digest(t *testing.T, dir string) string {
	sum := sha256.New()
	must.OK(t, filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		data, _ := os.ReadFile(path) // a folder has none
		sum.Write(append([]byte(path), data...))
		return err
	}))
	return string(sum.Sum(nil))
}

func TestAnotherSizeIsRefusedAndNothingChanges(t *testing.T) {
	d, p := startOpen(t, "size = 4\nclients = 1")
	p.Say("m.grad.a", "[1, 2, 3, 4]")
	d.Stop()
	before := digest(t, d.Config.StateDir)
	d.Configure("[model.a_new_one]\nsize = 1\nclients = 1\noptimizer.step = 1\n[model.m]\nsize = 5\nclients = 1" + unitStep)
	err := <-d.Launch()
	if err == nil || !strings.Contains(err.Error(), " 4") || !strings.Contains(err.Error(), " 5") || digest(t, d.Config.StateDir) != before {
		t.Fatalf("got %v", err)
	}
}

func TestOtherConfigChangesKeepTheModel(t *testing.T) {
	d, p := startOpen(t, "size = 1\nclients = 1")
	p.Say("m.grad.a", "[1]")
	d.Configure("nats.anonymous = true\n[model.m]\nsize = 1\nclients = 3\noptimizer = {method = 'agd', step = 0.1}\nbudget.p = 2")
	expectParams(t, restart(t, d).Params("m", "a"), 1, -1)
	if lines := d.Log.Events("config_changed"); len(lines) != 2 {
		t.Fatalf("logged %v", lines)
	}
}

func TestAFlippedBitFallsBackLoudly(t *testing.T) {
	d, p := startOpen(t, "size = 1\nclients = 1")
	p.Say("m.grad.a", "[1]")
	p.Say("m.grad.a", "[1]")
	d.Stop()
	slots, _ := filepath.Glob(filepath.Join(d.Config.StateDir, "models", "m", "slot-*"))
	for _, path := range slots {
		data, err := os.ReadFile(path)
		must.OK(t, err)
		if snapshot, _ := store.ReadSnapshot(bytes.NewReader(data), int64(len(data))); snapshot.Round == 2 {
			data[len(data)/2] ^= 1
			must.OK(t, os.WriteFile(path, data, 0o600))
		}
	}
	expectParams(t, restart(t, d).Params("m", "a"), 1, -1)
	if line := d.Await("state_damaged"); line["level"] != "error" {
		t.Fatalf("logged %v", line)
	}
}

func TestAGradientIsNotUsedAgainAfterARestart(t *testing.T) {
	d, p := startOpen(t, "size = 1\nclients = 1\nmax_staleness = 5")
	expectAnswer(t, p.Say("m.grad.a", `{"round": 0, "grad": [1]}`), "", 0, "")
	expectAnswer(t, restart(t, d).Say("m.grad.a", `{"round": 0, "grad": [1]}`), refusal.Duplicate, 1, "already used")
}

func TestOperatorActionsAndAlertIdsSurviveRestarts(t *testing.T) {
	d, p := startOpen(t, "size = 2\nclients = 5\nmin_clients = 4\nbudget = {on_suspect = 'quarantine', scale = 1}")
	act := func(r admin.ControlRequest) {
		t.Helper()
		conn := d.Admin()
		defer conn.Close()
		if result, err := conn.Control(t.Context(), "m", r); err != nil || !result.Changed {
			t.Fatalf("%+v: %+v, %v", r, result, err)
		}
	}
	for i := 0; i < 20 && !d.Status("m").Clients["x"].Quarantined; i++ {
		for name, gradient := range map[string]string{"a": "[1, 2]", "b": "[2, 1]", "c": "[1, 1]", "d": "[2, 2]", "x": "[1e6, -1e6]"} {
			p.Say("m.grad."+name, gradient)
		}
	}
	round := d.Status("m").Round
	expectAnswer(t, restart(t, d).Say("m.grad.x", "[1, 1]"), refusal.Quarantined, round, "x is quarantined")
	act(admin.ControlRequest{Action: admin.Pause})
	expectAnswer(t, restart(t, d).Say("m.grad.a", "[1, 1]"), refusal.Paused, round, "paused")
	spent := d.Status("m").Spent
	act(admin.ControlRequest{Action: admin.Release, Client: "x"})
	act(admin.ControlRequest{Action: admin.ResetBudget})
	act(admin.ControlRequest{Action: admin.Resume})
	expectAnswer(t, restart(t, d).Say("m.grad.x", "[1, 1]"), "", round, "")
	if after := d.Status("m").Spent; spent == 0 || after != 0 {
		t.Fatalf("spent was %v, and is %v after the reset", spent, after)
	}

	conn := d.Admin()
	defer conn.Close()
	alerts, err := conn.Alerts([]string{"m"}).Next(t.Context())
	must.OK(t, err)
	for i, a := range alerts {
		if a.ID != uint64(i+1) || a.Action == "" {
			t.Errorf("alert %d is %s", i+1, a.JSON)
		}
	}
	if logged := strings.Count(d.Log.String(), `"alert_id"`); len(alerts) < 6 || logged != len(alerts) {
		t.Fatalf("%d alerts stored, %d logged", len(alerts), logged)
	}
}

func TestExportGivesTheModelAndNotTheLookAheadPoint(t *testing.T) {
	d := daemontest.Start(t, "nats.anonymous = true\n[model.m]\nsize = 1\nclients = 1\noptimizer = {method = 'agd', smoothness = 9, convexity = 1}")
	p, conn := daemontest.Dial(t, transport.Credentials{URL: d.URL()}), d.Admin()
	defer conn.Close()
	p.Say("m.grad.a", "[9]")
	expectParams(t, p.Params("m", "a"), 1, -1.5)
	snapshot, err := conn.Export(t.Context(), "m")
	if must.OK(t, err); snapshot.Vectors[store.ModelVector][0] != -1 {
		t.Fatalf("exported %v", snapshot.Vectors)
	}
}

func TestADamagedRosterCostsNoTraining(t *testing.T) {
	d, p := startOpen(t, "size = 1\nclients = 1")
	p.Say("m.grad.a", "[1]")
	d.Stop()
	must.OK(t, os.Truncate(filepath.Join(d.Config.StateDir, "models", "m", "roster"), 100))
	d.Start()
	if s := d.Status("m"); len(d.Log.Events("roster_failed")) != 1 || s.Round != 1 || s.Clients["a"].LastSeen == nil {
		t.Fatalf("in round %d, a is %+v", s.Round, s.Clients["a"])
	}
}
