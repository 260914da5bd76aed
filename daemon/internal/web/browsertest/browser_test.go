// Package browsertest drives the page in Chromium. SCREENSHOTS=FOLDER keeps pictures of it.
package browsertest

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/robustgd/robustgd/internal/daemontest"
	"github.com/robustgd/robustgd/internal/testneed"
)

func TestMain(m *testing.M) { daemontest.Main(m) }

type browser struct {
	t   *testing.T
	ctx context.Context
}

func newBrowser(t *testing.T, extra ...chromedp.ExecAllocatorOption) browser {
	t.Helper()
	if testing.Short() {
		t.Skip("a browser is slow to start")
	}
	t.Parallel()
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
	daemontest.Eventually(b.t, "the charts fit", func() bool {
		return b.value("[...document.querySelectorAll('.plot svg')].every(e => e.clientWidth == e.parentNode.clientWidth)") == "true"
	})
	if folder := os.Getenv("SCREENSHOTS"); folder != "" {
		picture, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
		if err == nil {
			err = os.WriteFile(filepath.Join(folder, name+".png"), picture, 0o644)
		}
		if err != nil {
			b.t.Fatal(err)
		}
	}
	b.expect("/NaN|undefined|null|Infinity/.test(document.body.outerHTML)", "false")
	b.expect("errors", "")
	b.expect("[document.documentElement, ...document.querySelectorAll('.card, .scroll')].filter(e => e.scrollWidth > e.clientWidth).length", "0")
	return b.value("getComputedStyle(document.body).backgroundColor")
}

// open loads the page, and from then on collects its errors for look.
func (b browser) open(address string) {
	b.t.Helper()
	b.do(chromedp.Navigate(address))
	b.await("#connection", "live")
	b.value(`(window.errors = [], addEventListener("error", e => errors.push(e.message)),
		addEventListener("unhandledrejection", e => errors.push(e.reason)),
		new ReportingObserver(r => errors.push(...r.map(x => x.body.effectiveDirective)), {types: ["csp-violation"], buffered: true}).observe())`)
}

// press sends keys to whatever has the focus.
func (b browser) press(keys string) {
	b.t.Helper()
	for _, key := range keys {
		// One event carries the key and its text, as from a keyboard, or the page could not hold the text back.
		events := kb.Encode(key)
		down := *events[0]
		down.Text = events[1].Text
		for _, event := range []input.DispatchKeyEventParams{down, *events[len(events)-1]} {
			if _, err := chromedp.Call(b.ctx, input.DispatchKeyEvent, event); err != nil {
				b.t.Fatal(err)
			}
		}
	}
}

// lacks checks that an element does not show text.
func (b browser) lacks(selector, text string) {
	b.t.Helper()
	if got := b.value(fmt.Sprintf("document.querySelector(%q).innerText", selector)); strings.Contains(got, text) {
		b.t.Errorf("%s shows %q in %q", selector, text, got)
	}
}
