package daemon_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/robustgd/robustgd/internal/admin"
	"github.com/robustgd/robustgd/internal/daemontest"
	"github.com/robustgd/robustgd/internal/must"
	"github.com/robustgd/robustgd/robustgd/alert"
)

func TestAReleaseClearsAClientThatWasLeftOut(t *testing.T) {
	d, p := startOpen(t, "size = 1\nclients = 1")
	for range 10 {
		p.Say("m.grad.quick", "[1]")
		p.Say("m.grad.gone", `{"round": 0, "grad": [1]}`)
	}
	d.Await("client_left_out")
	conn := d.Admin()
	defer conn.Close()
	for _, changes := range []bool{true, false} {
		if result, err := conn.Control(t.Context(), "m", admin.ControlRequest{Action: admin.Release, Client: "gone"}); err != nil || result.Changed != changes {
			t.Fatalf("%+v, %v", result, err)
		}
	}
	d.Await("client_included")
	if restart(t, d); d.Status("m").Clients["gone"].LeftOut {
		t.Fatal("a restart has left it out again")
	}
}

func TestAFollowerMissesNoAlertWhenTheIdsGoBack(t *testing.T) {
	d, _ := startOpen(t, "size = 1\nclients = 1")
	act := func(action admin.Action) {
		conn := d.Admin()
		defer conn.Close()
		_, err := conn.Control(t.Context(), "m", admin.ControlRequest{Action: action})
		must.OK(t, err)
	}
	act(admin.Pause)
	act(admin.Resume)
	conn := d.Admin()
	defer conn.Close()
	follower := conn.Alerts([]string{"m"})
	_, err := follower.Next(t.Context())
	must.OK(t, err)

	d.Stop()
	must.OK(t, os.RemoveAll(filepath.Join(d.Config.StateDir, "models")))
	d.Start()
	act(admin.Pause)
	daemontest.Eventually(t, "the follower has the new alert 1", func() bool {
		alerts, _ := follower.Next(t.Context()) // it fails until the connection is back
		return len(alerts) == 1 && alerts[0].ID == 1 && alerts[0].Event == alert.TrainingPaused
	})
}

func TestTheLogSaysWhoResetAModel(t *testing.T) {
	t.Setenv("SUDO_USER", "ops-account")
	d, p := startOpen(t, "size = 1\nclients = 1")
	p.Say("m.grad.a", "[1]")
	d.Command("reset", "m")
	if line := d.Await("operator_action"); line["action"] != "reset" || line["by"] != "robustgd-admin (ops-account)" {
		t.Error(line)
	}
}

func TestARestoreKeepsNewerAlertsAndWhatTheHookIsOwed(t *testing.T) {
	hook, backup := daemontest.NewHook(t), filepath.Join(t.TempDir(), "backup.tar.gz")
	d := daemontest.Start(t, "[notify]\nurl = '"+hook.URL+"'\n[model.m]\nsize = 1\nclients = 1"+unitStep)
	d.Command("backup", "--out", backup)
	d.Command("pause", "m")
	hook.Await(1)
	hook.Set(daemontest.Failing)
	d.Command("resume", "m")
	d.Await("notify_failed")
	d.Stop()
	d.Command("restore", backup, "--force")
	hook.Set(daemontest.Working)
	d.Start()
	d.Command("pause", "m")
	if ids := hook.Await(3); !slices.Equal(ids, []uint64{1, 2, 3}) {
		t.Errorf("the hook got %v", ids)
	}
	if history := d.Command("alerts"); strings.Count(history, ", by ") != 3 {
		t.Error(history)
	}
}
