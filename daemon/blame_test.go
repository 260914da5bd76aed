package daemon_test

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/robustgd/robustgd/daemon"
	"github.com/robustgd/robustgd/internal/admin"
	"github.com/robustgd/robustgd/internal/daemontest"
	"github.com/robustgd/robustgd/internal/must"
	"github.com/robustgd/robustgd/internal/store"
	"github.com/robustgd/robustgd/transport"
)

func TestARevokedNameStartsAfresh(t *testing.T) {
	d := daemontest.Start(t, "[model.m]\nsize = 1\nclients = 1\nmax_gradient = 1"+unitStep)
	daemontest.Dial(t, d.Enrol("faro", transport.RoleClient)).Say("m.grad.faro", "[1000]")
	if action := d.Await("client_suspect")["action"].(string); !strings.Contains(action, "`robustgd client revoke faro`") {
		t.Errorf("the advice is %q", action)
	}
	conn := d.Admin()
	defer conn.Close()
	_, err := conn.Enrol(t.Context(), admin.ClientsRequest{Action: admin.Revoke, Name: "faro"})
	must.OK(t, err)
	d.Await("client_cleared")

	d.Stop()
	d.Start()
	daemontest.Dial(t, d.Enrol("faro", transport.RoleClient)).Say("m.grad.faro", "[0.5]")
	daemontest.Eventually(t, "the new gradient is used", func() bool { return d.Status("m").Round == 2 })
	if c := d.Status("m").Clients["faro"]; c.Suspect || c.Spent > 0 {
		t.Errorf("the newcomer has inherited %+v", c)
	}
}

func TestARevocationSettlesAStateThatMissedIt(t *testing.T) {
	d := daemontest.Start(t, "[model.m]\nsize = 1\nclients = 1\nmax_gradient = 1"+unitStep)
	accuse := func() {
		p := daemontest.Dial(t, d.Enrol("faro", transport.RoleClient))
		daemontest.Eventually(t, "it is suspect", func() bool {
			p.Say("m.grad.faro", "[1000]")
			return d.Status("m").Clients["faro"].Suspect
		})
		d.Stop()
	}
	expectSuspect := func(want bool, when string) {
		if d.Start(); d.Status("m").Clients["faro"].Suspect != want {
			t.Errorf("%s, suspect is %t", when, !want)
		}
	}
	accuse()
	var backup bytes.Buffer
	must.OK(t, store.Backup(&backup, store.Folder(d.Config.StateDir), func(_ string, read func()) { read() }))
	must.OK(t, daemon.Stopped{Config: d.Config}.Change(t.Context(), admin.Revoke, []admin.Entry{{Enrolment: transport.Enrolment{Name: "faro"}}}))
	expectSuspect(false, "after a revocation with the daemon stopped")
	accuse()
	expectSuspect(true, "after the next of that name has lied")
	d.Stop()
	_, err := admin.Restore(t.Context(), d.Config, &backup, true)
	must.OK(t, err)
	expectSuspect(false, "after a restore from before the revocation")
}

func TestEveryDeviceOfALargeIncidentIsInOneAlertAndInTheStatus(t *testing.T) {
	const devices = admin.MaxListed + 50
	d, p := startOpen(t, "size = 2\nclients = 400")
	for range 5 {
		for i := range devices {
			p.Say(fmt.Sprint("m.grad.d", i), "[1]")
		}
	}
	if count := d.Await("client_suspect")["count"]; count != float64(devices) {
		t.Errorf("the alert counts %v devices", count)
	}
	status := d.Status("m")
	suspects := len(status.MoreSuspects)
	for _, c := range status.Clients {
		if c.Suspect {
			suspects++
		}
	}
	if alerts := len(d.Log.Events("client_suspect")); suspects != devices || alerts != 1 {
		t.Errorf("%d suspects in the status, and %d alerts", suspects, alerts)
	}
}
