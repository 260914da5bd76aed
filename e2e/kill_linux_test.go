package e2e

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/robustgd/robustgd/internal/daemontest"
	"github.com/robustgd/robustgd/internal/must"
	"github.com/robustgd/robustgd/internal/store"
	"github.com/robustgd/robustgd/transport"
)

var kills = flag.Int("kills", 25, "times to kill the daemon")

const killedModel = `
clients = 5
min_clients = 5
max_staleness = 2
budget.window = 10
`

// answer is what client i sends for these parameters. The last client lies in spells, so alerts come and go.
func answer(i int, params transport.Frame) []float32 {
	noise, gradient := rand.New(rand.NewPCG(uint64(i), params.Round)), make([]float32, len(params.Values))
	for j, v := range params.Values {
		if gradient[j] = v - 1 + float32(noise.NormFloat64()); i == 4 && params.Round%400 > 380 {
			gradient[j] *= 1000
		}
	}
	return gradient
}

// witness plays the fleet, and holds the daemon to every round that it has published.
type witness struct {
	t         *testing.T
	published map[uint64]string
	latest    uint64
}

// play answers rounds until the given one, or until the daemon dies. It calls begun once it is under way.
func (w *witness) play(d *daemontest.Daemon, until uint64, begun func()) {
	died, frames := make(chan struct{}), make(chan *nats.Msg, 16)
	p := daemontest.Dial(w.t, transport.Credentials{URL: d.URL()}, nats.ClosedHandler(func(*nats.Conn) { close(died) }))
	defer p.Close()
	_, err := p.ChanSubscribe("robustgd.m.params", frames)
	must.OK(w.t, err)
	params := p.Params("m", "c0")
	for begun(); ; {
		sum := transport.Fingerprint(params.Append(nil))
		if before, seen := w.published[params.Round]; params.Round < w.latest || (seen && before != sum) {
			w.t.Fatalf("round %d was published after round %d, or with other values than before", params.Round, w.latest)
		}
		if w.published[params.Round], w.latest = sum, params.Round; params.Round >= until {
			return
		}
		for i := range 5 {
			_ = send(p, fmt.Sprint("c", i), params.Round, answer(i, params)) // the daemon may be dead
		}
		select {
		case msg := <-frames:
			params, _ = transport.ParseFrame(msg.Data)
		case <-died:
			return
		case <-time.After(time.Minute):
			w.t.Fatalf("round %d never closed", params.Round)
		}
	}
}

// outcome is everything that must not depend on the kills.
type outcome struct {
	model  []float64
	ledger string
	alerts []string
}

func outcomeOf(t *testing.T, d *daemontest.Daemon) (o outcome) {
	conn := d.Admin()
	defer conn.Close()
	snapshot, err := conn.Export(t.Context(), "m")
	must.OK(t, err)
	s := d.Status("m")
	o.model, o.ledger = snapshot.Vectors[store.ModelVector], fmt.Sprint(s.Steps, s.Spent, s.Budget, s.Exposure)
	for _, name := range []string{"c0", "c4"} {
		o.ledger += fmt.Sprint(" ", s.Clients[name].Accepted, s.Clients[name].Verdict)
	}
	alerts, err := conn.Alerts([]string{"m"}).Next(t.Context())
	must.OK(t, err)
	var skipped uint64
	if len(alerts) > 0 && alerts[0].ID > 1e12 { // by a restore into an empty folder
		skipped = alerts[0].ID - 1
	}
	for _, a := range alerts {
		o.alerts = append(o.alerts, fmt.Sprint(a.ID-skipped, " ", a.Round, " ", a.Event, " ", a.Client))
	}
	return o
}

func TestARunKilledAtAnyMomentGoesOnToTheSameBits(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name, optimizer, keys string
		kills                 int
	}{
		{"momentum", `{method = "ra-tmm", smoothness = 10, convexity = 0.1}`, "size = 2000", *kills},
		{"switch", `{smoothness = 10, convexity = 0.1, switch_at = "auto"}`, "size = 2000", max(2, *kills/5)},
		{"auto", `{step = "auto"}`, "size = 2000", max(2, *kills/5)},
		{"diverging adam", `{method = "adam", step = 100}`, "size = 2000", max(2, *kills/5)},
		{"compressed", `{step = 0.1}`, "size = 4097\ncompression = '4bit'", max(2, *kills/5)},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			alerts := killAndCompare(t, killedModel+c.keys+"\noptimizer = "+c.optimizer, c.kills)
			if diverged := strings.Contains(fmt.Sprint(alerts), "rolled_back"); diverged != strings.HasPrefix(c.name, "diverging") {
				t.Errorf("the alerts were %q", alerts)
			}
		})
	}
}

// killAndCompare returns the alerts that a killed run and an undisturbed one have in common.
func killAndCompare(t *testing.T, model string, kills int) []string {
	random, w := rand.New(rand.NewPCG(1, 2)), &witness{t: t, published: map[uint64]string{}}
	killed, start := prepare(t, "anonymous = true", model), filepath.Join(t.TempDir(), "start.tar.gz")
	for i := range kills {
		delay := time.Duration(random.Int64N(int64(30 * time.Millisecond)))
		if i%5 == 0 { // while it starts, the first time included
			p := killed.Spawn()
			time.Sleep(delay)
			_ = p.End(syscall.SIGKILL)
			continue
		}
		if i == 1 { // the undisturbed run starts from this backup, and so has the same secret seed
			p := killed.Serve()
			killed.Command("backup", "--out", start)
			_ = p.End(syscall.SIGKILL)
		}
		for w.latest < 6 { // after each of the rounds in which divergence is found and undone
			p := killed.Serve()
			w.play(killed, w.latest+1, func() {})
			_ = p.End(syscall.SIGKILL)
		}
		p := killed.Serve()
		w.play(killed, 1<<62, func() { time.AfterFunc(delay, func() { _ = p.Kill() }) })
		_ = p.End(syscall.SIGKILL)
	}
	end := max(w.latest+2, 800)
	killed.Serve()
	w.play(killed, end, func() {})

	calm := prepare(t, "anonymous = true", model)
	calm.Command("restore", start)
	calm.Serve()
	w.latest = 0
	w.play(calm, end, func() {})

	got, want := outcomeOf(t, killed), outcomeOf(t, calm)
	if !slices.Equal(got.model, want.model) || got.ledger != want.ledger || !slices.Equal(got.alerts, want.alerts) || len(want.alerts) < 4 {
		t.Fatalf("after the kills: %s\n%q\nundisturbed:     %s\n%q", got.ledger, got.alerts, want.ledger, want.alerts)
	}
	log := killed.Log.String()
	for id := range len(want.alerts) {
		if !strings.Contains(log, fmt.Sprintf(`"alert_id":%d,`, id+1)) {
			t.Errorf("alert %d is not in the log", id+1)
		}
	}
	t.Logf("%d kills, %d rounds, %d alerts, %d torn writes passed over", kills, end, len(want.alerts), len(killed.Log.Events("state_damaged")))
	return want.alerts
}
