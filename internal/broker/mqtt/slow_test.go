package mqtt_test

import (
	"flag"
	"io"
	"testing"
	"time"

	"github.com/eclipse/paho.mqtt.golang/packets"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"go.uber.org/zap"

	"github.com/robustgd/robustgd/internal/broker/mqtt"
	"github.com/robustgd/robustgd/internal/daemontest"
	"github.com/robustgd/robustgd/internal/must"
	"github.com/robustgd/robustgd/transport"
)

var slowFor = flag.Duration("slow-for", 0, "also read from the daemon at 4 KB/s for this long, such as 4m")

// paced reads at a rate in bytes a second, until a time, and then at full speed.
type paced struct {
	io.Reader
	rate  int
	until time.Time
}

func (p paced) Read(into []byte) (int, error) {
	if time.Now().After(p.until) {
		return p.Reader.Read(into)
	}
	n, err := p.Reader.Read(into[:min(len(into), p.rate/10)])
	time.Sleep(time.Duration(n) * time.Second / time.Duration(p.rate))
	return n, err
}

// expectBacklog reads so many messages, slowly at first. A message that it sends meanwhile must be acknowledged before the last.
func (w wire) expectBacklog(messages int, slowly time.Duration) {
	w.t.Helper()
	must.OK(w.t, w.SetDeadline(time.Now().Add(slowly+patience)))
	must.OK(w.t, message("robustgd/m/info/a", 1, "").Write(w))
	acknowledged := false
	for in := (paced{w, 4000, time.Now().Add(slowly)}); messages > 0; {
		packet, err := packets.ReadPacket(in)
		must.OK(w.t, err)
		if _, isAck := packet.(*packets.PubackPacket); isAck {
			acknowledged = true
		} else {
			messages--
		}
	}
	if !acknowledged {
		w.t.Error("the acknowledgement waited for the whole backlog")
	}
}

// The server's deadlines are far shorter than the broker's, so that seconds stand for minutes.
func TestASlowReaderWithABacklogIsKept(t *testing.T) {
	t.Parallel()
	s, err := server.NewServer(&server.Options{
		DontListen: true, NoSigs: true, PingInterval: time.Second, WriteDeadline: time.Second, WriteTimeout: server.WriteTimeoutPolicyRetry,
	})
	must.OK(t, err)
	s.Start()
	defer s.Shutdown()
	daemontest.Eventually(t, "the server runs", func() bool { return s.ReadyForConnections(time.Second) })
	gateway, err := mqtt.Start(mqtt.Options{
		Listen: "127.0.0.1:0", Dial: s.InProcessConn,
		MaxPayload: 1 << 20, HandshakeTimeout: patience, Heartbeat: 100 * time.Millisecond, Log: zap.NewNop(),
	})
	must.OK(t, err)
	defer gateway.Stop()

	w := joinWire(t, transport.Credentials{MQTT: "mqtt://" + gateway.Addr().String(), User: "a"}, 0)
	w.subscribe("robustgd/m/params")
	sender := daemontest.Dial(t, transport.Credentials{}, nats.InProcessServer(s))
	const messages = 16
	for range messages {
		must.OK(t, sender.Publish("robustgd.m.params", make([]byte, 512<<10)))
	}
	must.OK(t, sender.FlushTimeout(patience))
	w.expectBacklog(messages, 4*time.Second)
}

func TestASlowReaderIsKeptUnderTheRealDeadlines(t *testing.T) {
	if *slowFor == 0 {
		t.Skip("it runs with -slow-for")
	}
	const size, rounds = 60_000, 32
	d := start(t, "", size, 1)
	w := joinWire(t, d.Enrol("slow", transport.RoleMonitor), 0)
	w.subscribe("robustgd/m/params")
	a := join(t, d.Enrol("a", transport.RoleClient))
	for round := range uint64(rounds) {
		a.ask("grad", transport.Frame{Round: round, Total: size, Ack: true, Values: make([]float32, size)}.Append(nil), `"ok":true`)
		daemontest.Eventually(t, "the round closes", func() bool { return d.Status("m").Round > round })
	}
	w.expectBacklog(rounds, *slowFor)
}
