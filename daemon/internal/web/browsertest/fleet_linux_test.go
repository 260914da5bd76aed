package browsertest

import (
	"fmt"
	"syscall"
	"testing"
	"time"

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
	b.lacks("#verdict", "client add")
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
	const fleet, regular, dead = 3000, 150, 120 // the first 150 keep a rhythm, and 120 of them then stop
	b := newBrowser(t)
	d := daemontest.Start(t, "nats.anonymous = true\nhttp.listen = '127.0.0.1:0'\n[model.m]\nsize = 1\nclients = 150\nmin_clients = 1\n"+
		"tolerate = 0\naggregator = 'mean'\ntimeout = '20ms'\nstall_after = '3s'\noptimizer.step = 1")
	d.Enrol("unplugged", transport.RoleClient)
	peer := daemontest.Dial(t, transport.Credentials{URL: d.URL()})
	wake := func(from, to int) {
		for i := from; i < to; i++ {
			if err := peer.Publish(transport.Grad.ClientSubject("m", fmt.Sprint("sensor-", i)), []byte("[0]")); err != nil {
				t.Fatal(err)
			}
		}
		peer.Ask(fmt.Sprint("m.info.sensor-", to-1), nil) // is answered after them
		time.Sleep(10 * time.Millisecond)
	}
	for from := regular; from < fleet; from += regular {
		wake(from, from+regular)
	}
	for range 30 {
		wake(0, regular)
	}
	daemontest.Eventually(t, "the dead are silent", func() bool { wake(dead, regular); return d.Status("m").SilentClients >= dead })
	b.open(d.Await("ready")["http"].(string))
	b.await("#verdict", "clients are silent")
	b.await("#verdict .chips", "sensor-0\nsensor-1\n")
	b.await("#standings", "all 3,001")
	b.await("#clients tbody", "sensor-0 silent")
	b.look("fleet", 1280, "light")
	b.look("fleet-phone", 390, "dark")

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

	t.Log("the top of the page leads to the list, which can show one standing")
	b.value(`document.querySelector('#verdict [data-find=""]').click()`)
	b.await("#standings", "all 3,001")
	b.value("document.querySelector('[data-only=never_heard]').click()")
	b.await("#clients tbody", "unplugged never heard\tnever")
	b.value(`document.querySelector('[data-only=""]').click()`)

	t.Log("a whole name comes first, before graver clients whose names contain it")
	daemontest.Eventually(t, "one is back", func() bool {
		peer.Say("m.grad.sensor-1", "[0]")
		return !d.Status("m").Clients["sensor-1"].Silent
	})
	b.press("sensor-1")
	b.await("#pager", "of 1,111")
	b.expect("document.querySelector('#clients .name').textContent", "sensor-1")
}
