package e2e

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/robustgd/robustgd/daemon"
	"github.com/robustgd/robustgd/internal/admin"
	"github.com/robustgd/robustgd/internal/daemontest"
	"github.com/robustgd/robustgd/internal/must"
	"github.com/robustgd/robustgd/transport"
)

func lastSeen(t testing.TB, d *daemontest.Daemon) map[string]time.Time {
	var users []admin.Enrolled
	must.OK(t, json.Unmarshal([]byte(d.Command("client", "list", "--json")), &users))
	seen := map[string]time.Time{}
	for _, u := range users {
		if u.LastSeen != nil {
			seen[u.Name] = *u.LastSeen
		}
	}
	return seen
}

func TestWhoHasBeenHeardIsListedThroughAKill(t *testing.T) {
	t.Parallel()
	d := prepare(t, "", "size = 1\nclients = 1\noptimizer.step = 1")
	process := d.Serve()
	d.Enrol("grafana", transport.RoleMonitor)
	d.Enrol("unplugged", transport.RoleClient)
	before := time.Now().Truncate(time.Millisecond)
	daemontest.Dial(t, d.Enrol("reader", transport.RoleClient)).Params("m", "reader")
	daemontest.Dial(t, d.Enrol("site", transport.RoleClient)).Say("m.grad.site", "[1]")
	daemontest.Eventually(t, "the step is saved", func() bool { return d.Status("m").Round == 1 })
	seen := lastSeen(t, d)
	if len(seen) != 2 || seen["reader"].Before(before) || seen["site"].Before(seen["reader"]) || seen["site"].After(time.Now()) {
		t.Fatalf("since %v, these were seen: %v", before, seen)
	}

	running := d.Command("client", "list", "--json")
	_ = process.End(syscall.SIGKILL)
	if stopped := d.Command("client", "list", "--json"); stopped != strings.ReplaceAll(running, `"connected":true`, `"connected":false`) {
		t.Errorf("the running daemon listed %s and the stopped one %s", running, stopped)
	}
	d.Serve()
	s := d.Status("m")
	if !s.Clients["site"].LastSeen.Equal(seen["site"]) || !slices.Equal(s.NeverHeard, []string{"unplugged"}) || s.NeverHeardCount != 1 {
		t.Fatalf("after a kill the status has %+v, and never heard %v", s.Clients, s.NeverHeard)
	}
	if status, list := d.Command("status"), d.Command("client", "list"); !strings.Contains(status, "unplugged") || strings.Count(list, "never") != 1 {
		t.Fatalf("the commands print:\n%s%s", status, list)
	}
	d.Command("client", "revoke", "site")
	d.Enrol("site", transport.RoleClient)
	if got := d.Status("m").NeverHeard; !slices.Equal(got, []string{"site", "unplugged"}) {
		t.Fatalf("with new hardware under an old name, never heard: %v", got)
	}
}

// The fleet is larger than what each save carries, so the roster has to bring it through the kill.
func TestDevicesThatDieTogetherAreOneAlertThroughAKill(t *testing.T) {
	t.Parallel()
	const fleet, dying, waves = 400, 300, 30
	d := prepare(t, "anonymous = true", "size = 1\nclients = 400\nmin_clients = 1\ntolerate = 0\naggregator = 'mean'\n"+
		"timeout = '20ms'\nstall_after = '3s'\noptimizer.step = 1")
	process := d.Serve()
	p := dial(t, d)
	wake := func(from int) {
		for i := from; i < fleet; i++ {
			must.OK(t, p.Publish(fmt.Sprint("robustgd.m.grad.d", i), []byte("[0]")))
		}
		p.Ask("m.info.d399", nil)
		time.Sleep(10 * time.Millisecond)
	}
	for range waves {
		wake(0)
	}
	daemontest.Eventually(t, "the dead are silent", func() bool { wake(dying); return d.Status("m").SilentClients >= dying })
	d.Await("clients_silent")
	round := d.Status("m").Round
	daemontest.Eventually(t, "another round is saved", func() bool { wake(dying); return d.Status("m").Round > round })

	_ = process.End(syscall.SIGKILL)
	d.Serve()
	if s := d.Status("m"); s.SilentClients < dying || s.KnownClients != fleet || !s.Clients["d0"].Silent || s.Clients["d0"].LastSeen == nil {
		t.Fatalf("after a kill %d of %d are silent, and d0 is %+v", s.SilentClients, s.KnownClients, s.Clients["d0"])
	}
	p = dial(t, d)
	wake(0)
	d.Await("clients_heard")
	if alerts := d.Log.Events("clients_silent"); len(alerts) > 3 {
		t.Fatalf("%d alerts", len(alerts))
	}
}

// BenchmarkHugeFleet times the commands and the page with 100,000 clients enrolled and known, while one of them keeps rounds going.
func BenchmarkHugeFleet(b *testing.B) {
	const fleet = 100_000
	d := prepare(b, "anonymous = true\n[http]\nlisten = '127.0.0.1:0'", "size = 1\nclients = 1000\nmin_clients = 1\ntolerate = 0\naggregator = 'mean'\ntimeout = '1s'\noptimizer.step = 1")
	enrolments := filepath.Join(d.Config.StateDir, "clients")
	must.OK(b, os.MkdirAll(enrolments, 0o700))
	for i := range fleet {
		text := fmt.Appendf(nil, `{"format": 1, "role": "client", "password_sha256": %q}`, transport.HashPassword(transport.NewPassword()))
		must.OK(b, os.WriteFile(filepath.Join(enrolments, fmt.Sprint("sensor-", i, ".json")), text, 0o600))
	}
	process := d.Serve()
	p := dial(b, d)
	for i := range fleet {
		p.Say(fmt.Sprint("m.grad.sensor-", i), "[0]")
	}

	var longest atomic.Int64
	var done atomic.Bool
	var rounds sync.WaitGroup
	play := func() {
		began := time.Now()
		p.Say("m.grad.sensor-0", "[0]")
		p.Params("m", "sensor-0") // answered after the step
		longest.Store(max(longest.Load(), int64(time.Since(began))))
	}
	daemontest.Eventually(b, "only one client is awaited", func() bool { play(); return len(d.Status("m").WaitingFor) == 1 })
	rounds.Go(func() {
		for !done.Load() {
			play()
		}
	})
	// fetch waits for a fresh answer: after 0.75 s the daemon gives the page its last one, and says that it is busy.
	fetch := func(path, client string) {
		var body []byte
		for busy := regexp.MustCompile(`"busy_seconds":[0-9.]{2}`); body == nil || busy.Match(body); {
			response, err := http.Get(d.Await("ready")["http"].(string) + path)
			must.OK(b, err)
			body, err = io.ReadAll(response.Body)
			must.OK(b, errors.Join(err, response.Body.Close()))
		}
		if !bytes.Contains(body, []byte(`"name":"`+client+`"`)) {
			b.Errorf("%s lacks %s: %.300s", path, client, body)
		}
	}
	for name, run := range map[string]func(){
		"page":   func() { fetch("/page.json", "sensor-1") },
		"search": func() { fetch("/clients.json?model=m&text=sensor-9", "sensor-9") },
		"idle":   func() { time.Sleep(200 * time.Millisecond) },
		"status": func() { d.Command("status") },
		"list":   func() { d.Command("client", "list") },
	} {
		const times = 5
		longest.Store(0)
		var took time.Duration
		for range times {
			if name == "page" {
				time.Sleep(600 * time.Millisecond) // or the daemon would answer with its last report
			}
			began := time.Now()
			run()
			took += time.Since(began)
		}
		if name != "idle" {
			b.ReportMetric(took.Seconds()*1e3/times, name+"-ms")
		}
		b.ReportMetric(float64(longest.Load())/1e6, name+"-longest-round-ms")
	}
	done.Store(true)
	rounds.Wait()

	if known := d.Status("m").KnownClients; known != fleet {
		b.Errorf("%d clients are known", known)
	}
	_, most := daemon.Memory(d.Config)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(measure(b, process).peakRSS)/1e6, "peak-MB")
	b.ReportMetric(float64(most)/1e6, "check-MB")
}

func TestClientsOfFormat1CountAsHeard(t *testing.T) {
	t.Parallel()
	d := prepare(t, "tls = true", fixtureModel)
	d.Command("restore", "testdata/format-1/backup.tar.gz")
	for _, name := range []string{"c0", "unplugged"} {
		d.Command("client", "add", name)
	}
	for _, when := range []string{"upgraded", "restarted"} {
		process := d.Serve()
		s, list := d.Status("m"), d.Command("client", "list")
		if !slices.Equal(s.NeverHeard, []string{"unplugged"}) || s.Clients["c0"].LastSeen != nil || strings.Count(list, "never") != 1 {
			t.Fatalf("%s, never heard: %v, c0 has %+v, and the list is:\n%s", when, s.NeverHeard, s.Clients["c0"], list)
		}
		daemontest.Dial(t, d.Enrol(when, transport.RoleClient)).Params("m", when) // so that a roster is stored
		must.OK(t, process.End(syscall.SIGTERM))
	}
}
