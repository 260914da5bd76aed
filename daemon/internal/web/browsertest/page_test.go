// Package browsertest drives the page in Chromium. SCREENSHOTS=FOLDER keeps pictures of it.
package browsertest

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/nats-io/nats.go"

	"github.com/robustgd/robustgd/config"
	"github.com/robustgd/robustgd/internal/daemontest"
	"github.com/robustgd/robustgd/internal/testneed"
	"github.com/robustgd/robustgd/transport"
)

const longName = "vibration-of-the-bearings-on-line-4-in-the-northern-plant-2027-b"

const settings = `
nats.anonymous = true
http.listen = "127.0.0.1:0"
[model.anomalies]
size = 8
clients = 7
min_clients = 7
optimizer = {smoothness = 40, convexity = 0.01, noise = 0}
budget.window = 100
[model.` + longName + `]
size = 2
clients = 1
optimizer.step = 0.1
`

type browser struct {
	t   *testing.T
	ctx context.Context
}

func newBrowser(t *testing.T, extra ...chromedp.ExecAllocatorOption) browser {
	t.Helper()
	if testing.Short() {
		t.Skip("a browser is slow to start")
	}
	path := testneed.Program(t, "chromium")
	// The sandbox does not start as root or in a container, and the browser sees only the test's own page.
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(path), chromedp.NoSandbox, chromedp.StartTimeout(2*time.Minute))
	ctx, stopBrowser := chromedp.NewExecAllocator(context.WithoutCancel(t.Context()), append(options, extra...)...)
	ctx, closeTab := chromedp.NewContext(ctx)
	t.Cleanup(func() { closeTab(); stopBrowser() })
	return browser{t, ctx}
}

func (b browser) do(actions ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	if err := chromedp.Do(b.ctx, actions...); err != nil {
		b.t.Fatal(err)
	}
}

// value returns a script's result as text.
func (b browser) value(script string) string {
	b.t.Helper()
	text, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("String("+script+")"))
	if err != nil {
		b.t.Fatal(script, err)
	}
	return text
}

func (b browser) expect(script, want string) {
	b.t.Helper()
	if got := b.value(script); got != want {
		b.t.Errorf("%s is %q, want %q", script, got, want)
	}
}

// await waits until the first element that matches selector shows text.
func (b browser) await(selector, text string) {
	b.t.Helper()
	var got string
	for deadline := time.Now().Add(time.Minute); !strings.Contains(got, text); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			b.t.Fatalf("%s shows %q, want %q", selector, got, text)
		}
		got = b.value(fmt.Sprintf("document.querySelector(%q)?.innerText", selector))
	}
}

// look checks that the page fits a screen, and returns the colour behind it.
func (b browser) look(name string, width int64, scheme string) string {
	b.t.Helper()
	b.do(chromedp.EmulateViewport(width, 800))
	media := emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}}
	if _, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, media); err != nil {
		b.t.Fatal(err)
	}
	picture, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
	if folder := os.Getenv("SCREENSHOTS"); err == nil && folder != "" {
		err = os.WriteFile(filepath.Join(folder, name+".png"), picture, 0o644)
	}
	if err != nil {
		b.t.Fatal(err)
	}
	b.expect("[document.documentElement, ...document.querySelectorAll('.card, .scroll')].filter(e => e.scrollWidth > e.clientWidth).length", "0")
	return b.value("getComputedStyle(document.body).backgroundColor")
}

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

func (f *fleet) train(until int, scale float64) {
	f.t.Helper()
	for ; f.round < until; f.round++ {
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

	b.do(chromedp.Navigate(address + "/#anomalies"))
	b.await("#budget-chart", "No round has closed")
	b.value(`(window.errors = [], addEventListener("error", e => errors.push(e.message)),
		addEventListener("unhandledrejection", e => errors.push(e.reason)),
		new ReportingObserver(r => errors.push(...r.map(x => x.body.effectiveDirective)), {types: ["csp-violation"], buffered: true}).observe())`)
	b.look("new", 1280, "light")

	t.Log("it follows training without a reload")
	f.train(220, 1)
	b.await("#round", "Round 220")
	b.await("#headline", "no active alert")
	b.look("honest", 1280, "light")
	f.train(360, -25)
	f.answer(sites[:5], 1)
	b.await("#round", "Waiting for faro, graz")
	b.await("#headline", "budget exceeded")
	b.await("#clients tbody", "faro suspect")
	b.expect(`[...document.querySelectorAll("#clients tr > :nth-child(4)")].slice(0, 3).map(e => e.textContent).join().replace(/1\d(\.\d)?%/, "a sixth")`, "Share,0.01%,a sixth")
	b.await("#alerts", "robustgd client revoke faro")
	b.await("#bounds", "budget.scale is not set")
	b.expect("document.querySelectorAll('.plot polyline').length", "4")
	b.expect("/NaN|undefined|null|Infinity/.test(document.body.outerHTML)", "false")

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
	b.await("#loss-chart .at", "round 1 · ")
	b.value("document.querySelector('[value=recent]').click()")
	b.await("#loss-chart .at", "round 61 · ")

	t.Log("an update keeps the selection")
	b.value("getSelection().selectAllChildren(document.querySelector('#clients .name'))")
	f.answer(sites[5:], -25)
	b.await("#round", "Round 361")
	b.expect("getSelection()", "faro")

	t.Log("what a client sends stays text")
	const markup = "<img src=x>"
	b.value("document.querySelector('nav a:last-child').click()")
	for range 5 {
		f.send(longName, longName, `["`+markup+`",1]`)
	}
	f.send(longName, "far-out", "[3e38,-3e38]")
	b.await("#round", "Round 1")
	b.await("#clients", markup)
	b.await("#alerts", markup)
	b.await("#loss-chart", "no loss")
	b.expect("document.querySelectorAll('main img').length", "0")
	b.look("long-names", 320, "light")

	t.Log("values that span decades get a logarithmic axis")
	f.send(longName, "far-out", "[1e-30,0]")
	b.await("#norm-chart", "log scale")
	b.look("logarithmic", 1280, "dark")

	t.Log("it says when the daemon is away, and comes back with it")
	d.Stop()
	b.await("#notices", "The daemon does not answer")
	b.look("offline", 1280, "dark")
	d.Config.HTTP.Listen = strings.TrimPrefix(address, "http://")
	d.Start()
	b.await("#connection", "live")
	b.await("#alerts", "client suspect")

	b.expect("errors", "")
	b.expect("performance.getEntriesByType('resource').filter(r => !r.name.startsWith(location.origin + '/')).length", "0")
}

func TestThePageWithAMonitorsCredential(t *testing.T) {
	b := newBrowser(t, chromedp.IgnoreCertErrors) // the test's CA is in no trust store
	d := daemontest.New(t, strings.Replace(settings, "nats.anonymous = true", "", 1))
	d.Config.HTTP = config.HTTP{Listen: "127.0.0.1:0", Public: true, TLS: true}
	d.Start()
	user := d.Enrol("watcher", transport.RoleMonitor, longName)
	b.do(chromedp.Navigate(strings.Replace(d.Await("ready")["http"].(string), "//", "//"+user.User+":"+user.Password+"@", 1)))
	b.await("#headline", longName)
	b.expect("document.body.innerText.includes('anomalies')", "false")
}
