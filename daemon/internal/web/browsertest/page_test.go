package browsertest

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/nats-io/nats.go"

	"github.com/robustgd/robustgd/config"
	"github.com/robustgd/robustgd/internal/admin"
	"github.com/robustgd/robustgd/internal/daemontest"
	"github.com/robustgd/robustgd/transport"
)

const longName = "vibration-of-the-bearings-on-line-4-in-the-northern-plant-2027-b"

const markup = "<img src=x>"

const settings = `
nats.anonymous = true
http.listen = "127.0.0.1:0"
[model.anomalies]
size = 8
clients = 7
min_clients = 7
optimizer = {smoothness = 40, convexity = 0.01, noise = 0}
budget.window = 100
evaluation.metric = "accuracy"
[model.` + longName + `]
size = 2
clients = 1
optimizer.step = 0.1
`

// fleet sends what a run that converges would.
type fleet struct {
	t      *testing.T
	conn   *nats.Conn
	random *rand.Rand
	round  int
}

var sites = []string{"aarhus", "bergen", "cork", "delft", "espoo", "faro", "graz"}

func (f *fleet) send(model, client, message string) {
	f.t.Helper()
	if _, err := f.conn.Request(transport.Grad.ClientSubject(model, client), []byte(message), time.Minute); err != nil {
		f.t.Fatal(err)
	}
}

// answer sends one gradient for each of clients. That of faro is scaled.
func (f *fleet) answer(clients []string, scale float64) {
	f.t.Helper()
	left := math.Exp(-float64(f.round) / 70)
	for _, client := range clients {
		values := make([]string, 8)
		for i := range values {
			v := left + 0.03 + (0.1*left+0.02)*f.random.NormFloat64()
			if client == "faro" {
				v *= scale
			}
			values[i] = fmt.Sprint(v)
		}
		f.send("anomalies", client, fmt.Sprintf(`{"loss":%v,"grad":[%s]}`, 0.2+2*left+0.03*f.random.NormFloat64(), strings.Join(values, ",")))
	}
}

// score reports an accuracy that peaks at round 200, and a figure whose name is markup.
func (f *fleet) score() {
	f.t.Helper()
	accuracy := 0.94 - 0.5*math.Exp(-float64(f.round)/30) - 0.0001*math.Abs(float64(f.round-200))
	report := fmt.Sprintf(`{"round":%d,"metrics":{"accuracy":%v,%q:7}}`, f.round, accuracy, markup)
	if _, err := f.conn.Request(transport.Report.ClientSubject("anomalies", "judge"), []byte(report), time.Minute); err != nil {
		f.t.Fatal(err)
	}
}

func (f *fleet) train(until int, scale float64) {
	f.t.Helper()
	for ; f.round < until; f.round++ {
		if f.round%10 == 0 {
			f.score()
		}
		f.answer(sites, scale)
	}
}

func TestThePage(t *testing.T) {
	b, d := newBrowser(t), daemontest.Start(t, settings)
	conn, err := nats.Connect(d.URL(), nats.NoReconnect())
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	f := &fleet{t: t, conn: conn, random: rand.New(rand.NewPCG(1, 2))}
	address := d.Await("ready")["http"].(string)

	b.open(address + "/#anomalies")
	b.await("#verdict", "No client has connected yet")

	t.Log("it follows training without a reload, and a slow round is no news")
	f.train(220, 1)
	f.answer(sites[:5], 1)
	b.await("#round", "Round 220")
	b.await("#round", "Waiting for faro, graz")
	daemontest.Eventually(t, "the round is slow", func() bool { return d.Status("anomalies").State == transport.StateWaiting })
	daemontest.Eventually(t, "the page has seen that", func() bool {
		return b.value("parseInt(document.querySelector('#speed .big').innerText) >= 2") == "true"
	})
	b.await("#speed", "round")
	b.await("#verdict", "Nothing is wrong")
	b.await("#title", "training")
	b.expect("document.querySelectorAll('.warn, .error').length", "0")
	b.look("healthy", 1280, "light")
	b.look("healthy-phone", 390, "dark")
	f.answer(sites[5:], 1)
	f.round++

	t.Log("under attack, a phone's first screen says who it is and what to do")
	f.train(360, -25)
	f.answer(sites[:5], 1)
	b.await("#round", "Round 360")
	b.await("#verdict h3", "exceeded the budget")
	b.await("#verdict .chip", "faro")
	b.await("#verdict", "robustgd client revoke faro")
	b.look("attack-phone", 390, "light")
	b.expect(`[...document.querySelectorAll("#verdict code")].find(e => e.textContent.includes("revoke")).getBoundingClientRect().bottom < 640`, "true")
	b.await("#clients tbody", "faro suspect")
	b.expect(`[...document.querySelectorAll("#clients tr > :nth-child(3)")].slice(0, 3).map(e => e.textContent).join().replace(/1\d(\.\d)?%/, "a sixth").replace(/0(\.0\d)?%/, "none")`, "Share,none,a sixth")
	b.await("#bounds", "budget.scale is not set")
	b.expect("document.querySelectorAll('.plot polyline').length", "5")

	t.Log("it shows an evaluator's figures, and marks the best model")
	b.await("#quality", "Best: 0.939 at round 200")
	b.expect("document.querySelectorAll('#metric-chart .best').length", "1")
	b.await("#metric", markup)
	b.expect("document.querySelectorAll('main img').length", "0")

	t.Log("it fits each screen, in both schemes")
	light, dark := b.look("desktop", 1280, "light"), b.look("desktop-dark", 1280, "dark")
	if light == dark {
		t.Errorf("both schemes have the background %s", dark)
	}
	b.look("phone-dark", 390, "dark")
	b.look("phone", 320, "light")
	b.look("tablet", 800, "light")

	t.Log("a chart reads out the point under the pointer, in either span")
	pointLeft := `(p => p.dispatchEvent(new PointerEvent("pointermove", {clientX: 0})))(document.querySelector("#loss-chart .plot"))`
	b.value(pointLeft)
	b.await("#loss-chart .at", "round 1")
	b.value("document.querySelector('[value=recent]').click()")
	b.await("#loss-chart .at", "round 61")
	b.value("document.querySelector('#loss-chart .plot').focus()")
	b.press(kb.ArrowRight)
	b.await("#loss-chart .at", "round 62")

	t.Log("an update keeps the selection")
	b.value("getSelection().selectAllChildren(document.querySelector('#clients .name'))")
	f.answer(sites[5:], -25)
	b.await("#round", "Round 361")
	b.expect("getSelection()", "faro")

	t.Log("the advice outlasts its alert's place in the list, but not its culprit")
	operator := d.Admin()
	defer operator.Close()
	for range 16 {
		for _, action := range []admin.Action{admin.Pause, admin.Resume} {
			if _, err := operator.Control(t.Context(), "anomalies", admin.ControlRequest{Action: action}); err != nil {
				t.Fatal(err)
			}
		}
	}
	b.await("#alerts li:last-child", "training")
	b.await("#verdict", "robustgd client revoke faro")
	d.Enrol("faro", transport.RoleClient)
	if _, err := operator.Enrol(t.Context(), admin.ClientsRequest{Action: admin.Revoke, Name: "faro"}); err != nil {
		t.Fatal(err)
	}
	b.await("#clients tbody", "aarhus")
	b.lacks("main", "client revoke")
	b.look("revoked", 1280, "light")

	t.Log("what a client sends stays text")
	b.value("document.querySelector('nav a:last-child').click()")
	for range 5 {
		f.send(longName, longName, `["`+markup+`",1]`)
	}
	f.send(longName, "far-out", "[3e38,-3e38]")
	b.await("#round", "Round 1")
	b.await("#clients", markup)
	b.await("#alerts", markup)
	b.await("#verdict", markup)
	b.await("#loss-chart", "no loss")
	b.expect("document.querySelectorAll('main img').length", "0")
	b.look("long-names", 320, "light")

	t.Log("values that span decades get a logarithmic axis")
	f.send(longName, "far-out", "[1e-30,0]")
	b.await("#norm-chart", "log scale")
	f.send(longName, "far-out", "[0,0]")
	b.await("#norm-chart .at", "round 3")
	b.expect(`(y => y.at(-1) > y.at(-2))([...document.querySelector("#norm-chart polyline").points].map(p => p.y))`, "true") // 0 is below the least
	b.look("logarithmic", 1280, "dark")

	t.Log("it says when the daemon is away, and comes back with it")
	d.Stop()
	b.await("#verdict", "The daemon does not answer")
	d.Config.HTTP.Listen = strings.TrimPrefix(address, "http://")
	d.Start()
	b.await("#connection", "live")
	b.await("#alerts", "client suspect")

	b.expect("errors", "")
	b.expect("performance.getEntriesByType('resource').filter(r => !r.name.startsWith(location.origin + '/')).length", "0")
}

func TestIgnoredAndMissingClientsAreNamed(t *testing.T) {
	b := newBrowser(t)
	d := daemontest.Start(t, "nats.anonymous = true\nhttp.listen = '127.0.0.1:0'\n[model.m]\nsize = 2\nclients = 7\nmin_clients = 7\n"+
		"aggregator = 'trimmed-mean'\nstall_after = '1s'\noptimizer.step = 0.01")
	peer, random := daemontest.Dial(t, transport.Credentials{URL: d.URL()}), rand.New(rand.NewPCG(3, 4))
	answer := func(clients []string) {
		for _, client := range clients {
			offset := map[string]float64{"graz": 1.5}[client] // honest, but always the one that is trimmed
			peer.Say("m.grad."+client, fmt.Sprintf("[%v,%v]", 1+offset+random.Float64(), 1-offset+random.Float64()))
		}
	}
	for range 150 {
		answer(sites)
	}
	answer(sites[2:])
	b.open(d.Await("ready")["http"].(string))
	b.await("#verdict", "1 client is ignored\n\ngraz")
	b.await("#verdict", "Training has stalled\n\naarhus\nbergen")
	b.await("#clients tbody", "graz ignored")
	b.look("stalled", 1280, "light")
}

func TestThePageWithAMonitorsCredential(t *testing.T) {
	b := newBrowser(t, chromedp.IgnoreCertErrors) // the test's CA is in no trust store
	d := daemontest.New(t, strings.Replace(settings, "nats.anonymous = true", "", 1))
	d.Config.HTTP = config.HTTP{Listen: "127.0.0.1:0", Public: true, TLS: true}
	d.Start()
	user := d.Enrol("watcher", transport.RoleMonitor, longName)
	b.open(strings.Replace(d.Await("ready")["http"].(string), "//", "//"+user.User+":"+user.Password+"@", 1))
	b.await("#title", longName)
	b.expect("document.body.innerText.includes('anomalies')", "false")
}
