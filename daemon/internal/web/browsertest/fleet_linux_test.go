package browsertest

import (
	"fmt"
	"syscall"
	"testing"

	"github.com/chromedp/chromedp/kb"

	"github.com/robustgd/robustgd/internal/daemontest"
	"github.com/robustgd/robustgd/transport"
)

func TestANewDaemonSaysWhatComesNextUntilItFreezes(t *testing.T) {
	b := newBrowser(t)
	d := daemontest.New(t, "nats.listen = '127.0.0.1:0'\nhttp.listen = '127.0.0.1:0'\n[model.digits]\nsize = 1\nclients = 5\noptimizer.step = 0.1")
	process := d.Serve()
	b.open(d.Await("ready")["http"].(string))
	b.await("#verdict", "robustgd client add")
	b.await("#verdict", d.URL())
	b.look("empty", 1280, "light")

	for i, site := range sites[:5] {
		if creds := d.Enrol(site, transport.RoleClient); i < 2 {
			daemontest.Dial(t, creds).Say("digits.grad."+site, "[1]")
		}
	}
	b.await("#verdict .chips", "cork\ndelft\nespoo")
	b.lacks("#verdict", "bergen")
	b.look("waiting", 1280, "dark")
	b.look("waiting-phone", 390, "light")

	// A frozen daemon's port takes connections, so no request fails.
	if err := process.Signal(syscall.SIGSTOP); err != nil {
		t.Fatal(err)
	}
	b.await("#verdict h3", "The daemon does not answer")
	b.await("#connection", "offline")
	b.look("frozen", 1280, "light")
	b.look("frozen-phone", 390, "dark")
	if err := process.Signal(syscall.SIGCONT); err != nil {
		t.Fatal(err)
	}
	b.await("#connection", "live")
}

func TestAnyOfThousandsIsFoundByKeyboard(t *testing.T) {
	const fleet, dead = 3000, 120
	b := newBrowser(t)
	d := daemontest.Start(t, "nats.anonymous = true\nhttp.listen = '127.0.0.1:0'\n[model.m]\nsize = 1\nclients = 3000\nmin_clients = 1\n"+
		"tolerate = 0\naggregator = 'mean'\ntimeout = '20ms'\nstall_after = '3s'\noptimizer.step = 1")
	d.Enrol("unplugged", transport.RoleClient)
	peer := daemontest.Dial(t, transport.Credentials{URL: d.URL()})
	wake := func(from int) {
		for i := from; i < fleet; i++ {
			if err := peer.Publish(transport.Grad.ClientSubject("m", fmt.Sprint("sensor-", i)), []byte("[0]")); err != nil {
				t.Fatal(err)
			}
			if i%500 == 499 {
				peer.Ask("m.info.sensor-2999", nil) // lets the daemon catch up
			}
		}
	}
	wake(0)
	b.open(d.Await("ready")["http"].(string))
	b.await("#standings", "all 3,001")
	b.await("#clients tbody", "unplugged never heard\tnever")

	b.press("/SOR-2718")
	b.await("#standings", "all 1\n")
	b.await("#clients tbody", "sensor-2718")
	b.press(kb.Backspace + kb.Backspace)
	b.await("#pager", "1 to 25 of 111")
	for range 8 {
		if b.value("document.activeElement.textContent") != "Next" {
			b.press(kb.Tab)
		}
	}
	for _, want := range []string{"26 to 50", "51 to 75", "76 to 100", "101 to 111"} {
		b.press(kb.Enter)
		b.await("#pager", want)
	}
	b.await("#clients tbody:last-child", "sensor-2799")

	t.Log("those that go quiet are named at the top, and their names lead to their rows")
	for range 30 {
		wake(0)
	}
	daemontest.Eventually(t, "the dead are silent", func() bool { wake(dead); return d.Status("m").SilentClients >= dead })
	b.await("#verdict", "clients are silent")
	b.value("document.querySelector('#verdict [data-find=\"\"]').click()")
	b.await("#standings", "all 3,001")
	b.await("#clients", "sensor-0 silent")
	b.look("fleet", 1280, "light")
	b.look("fleet-phone", 390, "dark")
}
