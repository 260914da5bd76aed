package e2e

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/robustgd/robustgd/daemon"
	"github.com/robustgd/robustgd/internal/daemontest"
	"github.com/robustgd/robustgd/internal/must"
	"github.com/robustgd/robustgd/transport"
)

var abuseFor = flag.Duration("abuse", time.Second, "how long each kind of bad client goes on")

const abusedSize = 100_000

// An abuse is one bad client at work until ctx ends. It reconnects whenever the broker cuts it.
type abuse struct {
	role transport.Role
	run  func(ctx context.Context, creds transport.Credentials)
}

// dialer closes its connections when ctx ends. A client that the daemon holds back would block in a write for a minute.
type dialer struct{ ctx context.Context }

func (d dialer) Dial(network, address string) (net.Conn, error) {
	conn, err := net.Dial(network, address)
	if err == nil {
		context.AfterFunc(d.ctx, func() { conn.Close() })
	}
	return conn, err
}

func connect(ctx context.Context, creds transport.Credentials) (*nats.Conn, error) {
	return nats.Connect(creds.URL, nats.UserInfo(creds.User, creds.Password), nats.SetCustomDialer(dialer{ctx}), nats.NoReconnect(),
		nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}))
}

func flood(role transport.Role, subject func(i int) string, body []byte) abuse {
	return abuse{role, func(ctx context.Context, creds transport.Credentials) {
		for i := 0; ctx.Err() == nil; {
			nc, err := connect(ctx, creds)
			for ; err == nil && ctx.Err() == nil; i++ {
				err = nc.Publish("robustgd."+subject(i), body)
			}
			nc.Close()
		}
	}}
}

func floodOn(subject string, body []byte) abuse {
	return flood(transport.RoleClient, func(int) string { return subject }, body)
}

func reconnect(ctx context.Context, creds transport.Credentials) {
	for i := 0; ctx.Err() == nil; i++ {
		attempt := creds
		attempt.Password = attempt.Password[i%2:] // every other one is wrong
		nc, _ := connect(ctx, attempt)
		nc.Close()
	}
}

func neverRead(ctx context.Context, creds transport.Credentials) {
	for ctx.Err() == nil {
		conn, err := net.Dial("tcp", strings.TrimPrefix(creds.URL, "nats://"))
		if err != nil {
			return
		}
		fmt.Fprintf(conn, "CONNECT {\"user\":%q,\"pass\":%q,\"verbose\":false}\r\nSUB robustgd.m.reply.bad 1\r\nSUB robustgd.m.params 2\r\n", creds.User, creds.Password)
		for ; err == nil && ctx.Err() == nil; time.Sleep(100 * time.Microsecond) {
			_ = conn.SetWriteDeadline(time.Now().Add(time.Second))
			_, err = fmt.Fprint(conn, "PUB robustgd.m.get.bad 0\r\n\r\n")
		}
		conn.Close()
	}
}

func abuses() map[string]abuse {
	firstFrame := transport.Frame{Total: abusedSize, Values: make([]float32, 60_000)}.Append(nil)
	return map[string]abuse{
		"large JSON":        floodOn("m.grad.bad", slices.Concat([]byte("["), bytes.Repeat([]byte("1,"), 500_000))),
		"tiny rubbish":      floodOn("m.grad.bad", []byte("x")),
		"first frames":      floodOn("m.grad.bad", firstFrame),
		"JSON gets":         floodOn("m.get.bad", []byte(`{"format":"json"}`)),
		"large gets":        floodOn("m.get.bad", make([]byte, 1_000_000)),
		"unknown model":     floodOn("other.grad.bad", []byte("[1]")),
		"forbidden subject": floodOn("m.params", nil),
		"ever-new names":    flood(transport.RoleRelay, func(i int) string { return fmt.Sprint("m.grad.n", i) }, []byte("[1]")),
		"reconnecting":      {transport.RoleClient, reconnect},
		"never reading":     {transport.RoleClient, neverRead},
	}
}

// underAbuse plays rounds of four honest clients, which never send twice, beside one bad client.
func underAbuse(t testing.TB, a abuse) (d *daemontest.Daemon, rounds uint64, used usage) {
	d = prepare(t, "", fmt.Sprintf("size = %d\nclients = 4\nmin_clients = 4\nmax_staleness = 1_000_000\noptimizer.step = 0.01", abusedSize))
	process := d.Serve()
	var honest []*daemontest.Peer
	for i := range 4 {
		honest = append(honest, daemontest.Dial(t, d.Enrol(fmt.Sprint("c", i), transport.RoleClient)))
	}
	params, creds := honest[0].Watch("m.params"), d.Enrol("bad", a.role)

	ctx, cancel := context.WithTimeout(t.Context(), *abuseFor)
	var abusing sync.WaitGroup
	defer abusing.Wait()
	defer cancel()
	abusing.Go(func() { a.run(ctx, creds) })
	for ; ctx.Err() == nil || rounds < 3; rounds++ {
		for i, p := range honest {
			if got := p.Params("m", fmt.Sprint("c", i)).Round; got != rounds {
				t.Fatalf("got round %d, want %d", got, rounds)
			}
			must.OK(t, send(p, fmt.Sprint("c", i), rounds, slices.Repeat([]float32{float32(i)}, abusedSize)))
		}
		honest[0].AwaitRound(params, rounds+1)
	}
	return d, rounds, measure(t, process)
}

func TestOneBadClientCostsTheOthersNoGradient(t *testing.T) {
	t.Parallel()
	for name, a := range abuses() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d, rounds, _ := underAbuse(t, a)
			if steps, lines := d.Status("m").Steps, strings.Count(d.Log.String(), "\n"); steps != rounds || lines > 30 {
				t.Fatalf("%d steps in %d rounds, and %d lines in the log", steps, rounds, lines)
			}
		})
	}
}

// BenchmarkOneBadClient reports the pace of the honest clients, and the memory against what `check` prints.
func BenchmarkOneBadClient(b *testing.B) {
	all := abuses()
	all["nobody"] = abuse{transport.RoleClient, func(context.Context, transport.Credentials) {}}
	for _, name := range slices.Sorted(maps.Keys(all)) {
		b.Run(name, func(b *testing.B) {
			d, rounds, used := underAbuse(b, all[name])
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(float64(rounds)/abuseFor.Seconds(), "rounds/s")
			b.ReportMetric(float64(used.peakRSS)/1e6, "peak-MB")
			_, most := daemon.Memory(d.Config)
			b.ReportMetric(float64(most)/1e6, "check-MB")
			b.ReportMetric(float64(strings.Count(d.Log.String(), "\n")), "log-lines")
		})
	}
}
