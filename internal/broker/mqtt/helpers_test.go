package mqtt_test

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"strings"
	"testing"
	"time"

	paho "github.com/eclipse/paho.mqtt.golang"
	"github.com/eclipse/paho.mqtt.golang/packets"

	"github.com/robustgd/robustgd/internal/daemontest"
	"github.com/robustgd/robustgd/internal/must"
	"github.com/robustgd/robustgd/transport"
)

const patience = time.Minute

// start runs a model "m" that steps by minus half the mean gradient.
func start(t testing.TB, natsKeys string, size, clients int) *daemontest.Daemon {
	t.Helper()
	return daemontest.Start(t, fmt.Sprintf(`
[nats]
mqtt = "127.0.0.1:0"
%s
[model.m]
size = %d
clients = %d
min_clients = %[3]d
aggregator = "mean"
optimizer = {method = "gd", step = 0.5, eta = 0.5}
`, natsKeys, size, clients))
}

func address(t testing.TB, creds transport.Credentials) *url.URL {
	t.Helper()
	u, err := url.Parse(creds.MQTT)
	must.OK(t, err)
	return u
}

func awaitLog(t testing.TB, d *daemontest.Daemon, text string) {
	t.Helper()
	daemontest.Eventually(t, "the log says "+text, func() bool { return strings.Contains(d.Log.String(), text) })
}

// sensor is a paho client.
type sensor struct {
	paho.Client
	t     testing.TB
	name  string
	inbox chan paho.Message
}

func dial(t testing.TB, creds transport.Credentials, adjust ...func(*paho.ClientOptions)) (*sensor, error) {
	s := &sensor{t: t, name: creds.User, inbox: make(chan paho.Message, 1000)}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(creds.CA))
	options := paho.NewClientOptions().AddBroker(creds.MQTT).SetUsername(creds.User).SetPassword(creds.Password).
		SetTLSConfig(&tls.Config{RootCAs: roots}).SetProtocolVersion(4).SetAutoReconnect(false).
		SetDefaultPublishHandler(func(_ paho.Client, m paho.Message) { s.inbox <- m })
	for _, f := range adjust {
		f(options)
	}
	s.Client = paho.NewClient(options)
	t.Cleanup(func() { s.Disconnect(1000) })
	return s, await(s.Connect())
}

func await(token paho.Token) error {
	if !token.WaitTimeout(patience) {
		return errors.New("no answer")
	}
	return token.Error()
}

// join connects, and subscribes to the client's replies.
func join(t testing.TB, creds transport.Credentials, adjust ...func(*paho.ClientOptions)) *sensor {
	t.Helper()
	s, err := dial(t, creds, adjust...)
	must.OK(t, err)
	if !s.subscribe("robustgd/m/reply/" + s.name) {
		t.Fatal("a client may not read its own replies")
	}
	return s
}

// subscribe reports whether the filter was granted.
func (s *sensor) subscribe(filter string) bool {
	s.t.Helper()
	token := s.Subscribe(filter, 1, nil)
	must.OK(s.t, await(token))
	return token.(*paho.SubscribeToken).Result()[filter] == 0
}

func (s *sensor) publish(topic string, qos byte, retain bool, payload any) {
	s.t.Helper()
	must.OK(s.t, await(s.Publish(topic, qos, retain, payload)))
}

func (s *sensor) next() paho.Message {
	s.t.Helper()
	select {
	case m := <-s.inbox:
		return m
	case <-time.After(patience):
		s.t.Fatal(s.name + " received nothing")
		return nil
	}
}

func (s *sensor) expect(topic, part string) {
	s.t.Helper()
	if m := s.next(); m.Topic() != topic || !strings.Contains(string(m.Payload()), part) {
		s.t.Fatalf("%s got %.200q on %s, want %s on %s", s.name, m.Payload(), m.Topic(), part, topic)
	}
}

// ask sends on one of the client's own topics. The very next message must be the answer.
func (s *sensor) ask(kind string, payload any, part string) {
	s.t.Helper()
	s.publish("robustgd/m/"+kind+"/"+s.name, 0, false, payload)
	s.expect("robustgd/m/reply/"+s.name, part)
}

// wire is a bare connection, for what paho will not send.
type wire struct {
	net.Conn
	t testing.TB
}

func dialWire(t testing.TB, creds transport.Credentials) wire {
	t.Helper()
	conn, err := net.Dial("tcp", address(t, creds).Host)
	must.OK(t, err)
	t.Cleanup(func() { conn.Close() })
	must.OK(t, conn.SetDeadline(time.Now().Add(patience)))
	return wire{conn, t}
}

func joinWire(t testing.TB, creds transport.Credentials, keepAlive uint16) wire {
	t.Helper()
	w := dialWire(t, creds)
	w.exchange(&packets.ConnectPacket{
		FixedHeader: packets.FixedHeader{MessageType: packets.Connect}, ProtocolName: "MQTT", ProtocolVersion: 4, CleanSession: true,
		Keepalive: keepAlive, UsernameFlag: true, Username: creds.User, PasswordFlag: true, Password: []byte(creds.Password),
	})
	return w
}

func (w wire) exchange(p packets.ControlPacket) packets.ControlPacket {
	w.t.Helper()
	must.OK(w.t, p.Write(w))
	answer, err := packets.ReadPacket(w)
	must.OK(w.t, err)
	return answer
}

func (w wire) subscribe(filter string) {
	w.t.Helper()
	ack := w.exchange(&packets.SubscribePacket{
		FixedHeader: packets.FixedHeader{MessageType: packets.Subscribe, Qos: 1}, MessageID: 1, Topics: []string{filter}, Qoss: []byte{0},
	})
	if ack.(*packets.SubackPacket).ReturnCodes[0] != 0 {
		w.t.Fatal(filter + " was refused")
	}
}

func (w wire) expectClose() {
	w.t.Helper()
	n, err := w.Read(make([]byte, 1))
	if n > 0 || errors.Is(err, os.ErrDeadlineExceeded) {
		w.t.Fatalf("the connection is still open: read %d bytes, %v", n, err)
	}
}

func message(topic string, qos byte, payload string) *packets.PublishPacket {
	return &packets.PublishPacket{
		FixedHeader: packets.FixedHeader{MessageType: packets.Publish, Qos: qos}, MessageID: 7, TopicName: topic, Payload: []byte(payload),
	}
}
