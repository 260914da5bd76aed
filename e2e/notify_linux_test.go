package e2e

import (
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/robustgd/robustgd/internal/daemontest"
	"github.com/robustgd/robustgd/internal/must"
)

func TestAlertsReachTheHookInOrderThroughAnOutageAndAKill(t *testing.T) {
	t.Setenv("SUDO_USER", "<!channel> @here")
	hook := daemontest.NewHook(t)
	d := prepare(t, "anonymous = true\n[notify]\nurl = '"+hook.URL+"/T0/hush-hush'", oneValue)
	process := d.Serve()
	d.Command("pause", "m")
	hook.Await(1)

	hook.Set(daemontest.Hanging)
	d.Command("resume", "m")
	p := dial(t, d)
	for round := range uint64(20) { // while the first POST is unanswered
		p.Say("m.grad.a", "[1]")
		daemontest.Eventually(t, "the round closes", func() bool { return p.Params("m", "a").Round > round })
	}
	hook.Set(daemontest.Failing)
	d.Command("pause", "m")
	d.Await("notify_failed")
	said := d.Command("status") + d.Command("status", "--json") + d.Command("check") + d.Command("check", "--json")
	daemontest.Eventually(t, "the status shows the failure", func() bool { return d.Status("m").NotifyError != "" })
	if status := strings.Join(strings.Fields(d.Command("status")), " "); !strings.Contains(status, "alerts training_paused;") ||
		!strings.Contains(status, "hook failing, with 2 waiting: it answered 503") {
		t.Errorf("the status is %s", status)
	}
	_ = process.End(syscall.SIGKILL)
	process = d.Serve()
	d.Command("resume", "m")
	hook.Set(daemontest.Working)
	hook.Await(4)
	daemontest.Eventually(t, "the status is calm", func() bool {
		s := d.Status("m")
		return s.NotifyWaiting == 0 && s.NotifyError == "" && len(s.ActiveAlerts) == 0
	})

	// A clean stop repeats at most the alert that was under way.
	must.OK(t, process.End(syscall.SIGTERM))
	d.Serve()
	d.Command("pause", "m")
	if ids := hook.Await(5); !slices.Equal(ids, []uint64{1, 2, 3, 4, 5}) {
		t.Errorf("the hook got %v", ids)
	}
	if text := hook.Text(); !strings.Contains(text, "[warn] m, round 0: training_paused\n") || !strings.Contains(text, "&lt;!channel&gt;") || strings.Contains(text, "@here") {
		t.Errorf("the hook shows %s", text)
	}

	hook.Close()
	d.Command("resume", "m")
	daemontest.Eventually(t, "the refused connection is logged", func() bool { return strings.Contains(d.Log.String(), "connection refused") })
	for _, table := range []string{"[notify]\nurl = 'hooks.invalid/hush-hush'", "[notify]\nurl = 'http://[hush-hush'", "notify = 'http://hush-hush'",
		"[notify]\nurl = http://hush-hush", "[notify]\nurl_file = 'http://hush-hush'"} {
		must.OK(t, os.WriteFile(d.Config.Path, []byte(table+"\n[model.m]\n"+oneValue), 0o600))
		if refusal := mustRefuse(t, d, "line", "check"); strings.Contains(refusal, "hush-hush") {
			t.Error(refusal)
		}
	}
	if said += d.Log.String(); strings.Contains(said, "hush-hush") || strings.Contains(said, hook.Listener.Addr().String()) {
		t.Errorf("the URL shows in %s", said)
	}
}
