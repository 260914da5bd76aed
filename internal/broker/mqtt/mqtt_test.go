package mqtt_test

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	paho "github.com/eclipse/paho.mqtt.golang"
	"github.com/eclipse/paho.mqtt.golang/packets"
	"github.com/go-json-experiment/json"
	"go.uber.org/goleak"

	"github.com/robustgd/robustgd/internal/admin"
	"github.com/robustgd/robustgd/internal/broker"
	"github.com/robustgd/robustgd/internal/daemontest"
	"github.com/robustgd/robustgd/internal/must"
	"github.com/robustgd/robustgd/transport"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestARoundAtEveryQoS(t *testing.T) {
	for keys, scheme := range map[string]string{"": "mqtt", "tls = true": "mqtts"} {
		d := start(t, keys, 2, 1)
		creds := d.Enrol("a", transport.RoleClient)
		if u := address(t, creds); u.Scheme != scheme || u.Port() == "0" || d.Await("ready")["mqtt"] != creds.MQTT {
			t.Errorf("the credentials say %s, and the log %v", u, d.Await("ready")["mqtt"])
		}
		a := join(t, creds)
		a.subscribe("robustgd/+/params/json")
		for qos := range byte(3) {
			a.publish("robustgd/m/grad/a", qos, false, "[2, -4]")
			a.expect("robustgd/m/reply/a", fmt.Sprintf(`{"ok":true,"round":%d,"received":2}`, qos))
			a.expect("robustgd/m/params/json", fmt.Sprintf(`{"round":%d,"params":[-%[1]d,%d]}`, qos+1, 2*qos+2))
		}
		must.OK(t, await(a.Unsubscribe("robustgd/+/params/json")))
		a.ask("grad", transport.Frame{Round: 3, Total: 2, Ack: true, Values: []float32{2, 2}}.Append(nil), `"ok":true`)
		a.ask("get", "", string(transport.Frame{Round: 4, Total: 2, Loss: transport.NoLoss(), Values: []float32{-4, 5}}.Append(nil)))
	}
}

func TestItIsOffUnlessAskedFor(t *testing.T) {
	d := daemontest.Start(t, "[model.m]\nsize = 1\nclients = 1\noptimizer.step = 1")
	if creds, ready := d.Enrol("a", transport.RoleClient), d.Await("ready"); creds.MQTT != "" || ready["mqtt"] != nil {
		t.Errorf("the credentials say %q, and the log %v", creds.MQTT, ready["mqtt"])
	}
}

func TestABusyPortStopsTheStart(t *testing.T) {
	taken := address(t, start(t, "", 1, 1).Enrol("a", transport.RoleClient)).Host
	d := daemontest.New(t, "[model.m]\nsize = 1\nclients = 1\noptimizer.step = 1")
	d.Config.NATS.MQTT = taken
	if err := <-d.Launch(); err == nil || !strings.Contains(err.Error(), "the MQTT listener cannot start") {
		t.Errorf("got %v", err)
	}
}

func TestLogin(t *testing.T) {
	d := start(t, "tls = true", 2, 1)
	creds := d.Enrol("a", transport.RoleClient)
	a := join(t, creds)
	for _, login := range [][2]string{{"", ""}, {"a", ""}, {"a", "wrong"}, {"b", creds.Password}, {"a\"}\r\nPING\r\n", "\xff"}} {
		wrong := creds
		wrong.User, wrong.Password = login[0], login[1]
		if _, err := dial(t, wrong); !errors.Is(err, packets.ErrorRefusedNotAuthorised) {
			t.Errorf("%q: got %v", login, err)
		}
	}
	plain := creds
	plain.MQTT = "mqtt://" + address(t, creds).Host
	if _, err := dial(t, plain); err == nil {
		t.Error("it let a client in without TLS")
	}
	a.ask("info", "", `"size":2`)
}

func TestAnonymous(t *testing.T) {
	d := start(t, "anonymous = true", 1, 1)
	a := join(t, transport.Credentials{MQTT: d.Await("ready")["mqtt"].(string), User: "a"}, func(o *paho.ClientOptions) { o.SetUsername("") })
	a.subscribe("robustgd/m/params/#")
	a.publish("robustgd/m/params", 1, false, "forged")
	a.ask("grad", "[2]", `"ok":true`)
	a.expect("robustgd/m/params", "RGD1")
	a.expect("robustgd/m/params/json", `"params":[-1]`)
}

func TestAClientKeepsToItsOwnTopics(t *testing.T) {
	for _, size := range []int{1, 1 << 20} {
		d := start(t, "", size, 2)
		a, b := join(t, d.Enrol("a", transport.RoleClient)), join(t, d.Enrol("b", transport.RoleClient))
		b.subscribe("robustgd/m/params")
		for _, filter := range []string{
			"#", "robustgd/#", "robustgd/m/params/#", "robustgd/m/reply/b", "robustgd/m/reply/+", "robustgd/m/grad/b",
			"robustgd/m/alerts", "$SYS/#", "robustgd/m/params.json", "robustgd/m/params 1\r\nSUB > 2",
		} {
			if a.subscribe(filter) {
				t.Errorf("%q was granted", filter)
			}
		}
		first := transport.Frame{Total: size, Ack: true, Values: []float32{1}}.Append(nil)
		for _, topic := range []string{
			"robustgd/m/grad/b", "robustgd/m/get/b", "robustgd/m/reply/b", "robustgd/m/params",
			"robustgd/m/grad/+", "robustgd/m/grad/*", "robustgd.m.grad.a", "robustgd/m/grad/a robustgd.m.params", "robustgd/m/grad/a/",
		} {
			for qos := range byte(3) {
				a.publish(topic, qos, true, first)
			}
		}
		b.ask("info", "", `"have":0`)

		values := slices.Repeat([]float32{2}, min(size, 1<<17))
		for _, s := range []*sensor{a, b} {
			for offset := 0; offset < size; offset += len(values) {
				frame := transport.Frame{Total: size, Offset: offset, Ack: true, Values: values}
				s.ask("grad", frame.Append(nil), fmt.Sprintf(`"received":%d}`, offset+len(values)))
			}
		}
		if params, why := transport.ParseFrame(b.next().Payload()); why != nil || params.Round != 1 || params.Values[0] != -1 {
			t.Errorf("size %d: got round %d, %v", size, params.Round, why)
		}
		a.ask("info", "", `"round":1`) // and no parameters before it, from half of a refused filter
	}
}

func TestAClientIDEvictsNobody(t *testing.T) {
	d := start(t, "", 1, 2)
	asA := func(o *paho.ClientOptions) { o.SetClientID("a").SetCleanSession(false) }
	a := join(t, d.Enrol("a", transport.RoleClient), asA)
	b := join(t, d.Enrol("b", transport.RoleClient), asA)
	a.ask("grad", "[1]", `"ok":true`)
	b.ask("info", "", `"answered":false`)
}

func TestWhatEndsAConnection(t *testing.T) {
	t.Parallel()
	d := start(t, "", 1, 1)
	conn := d.Admin()
	defer conn.Close()
	for _, action := range []admin.ClientsRequest{{Action: admin.Revoke, Name: "revoked"}, {Action: admin.Rotate, Name: "rotated"}} {
		creds := d.Enrol(action.Name, transport.RoleClient)
		w := joinWire(t, creds, 0)
		_, err := conn.Enrol(t.Context(), action)
		must.OK(t, err)
		w.expectClose()
		if _, err := dial(t, creds); !errors.Is(err, packets.ErrorRefusedNotAuthorised) {
			t.Errorf("%s came back: %v", action.Name, err)
		}
	}

	creds := d.Enrol("a", transport.RoleClient)
	earlier := joinWire(t, creds, 0)
	silent := joinWire(t, creds, 1)
	earlier.expectClose()
	silent.expectClose()

	connected, stranger := joinWire(t, creds, 0), dialWire(t, creds)
	d.Stop()
	connected.expectClose()
	stranger.expectClose()
}

func TestNothingOutlivesAConnection(t *testing.T) {
	d := start(t, "", 1, 3)
	credsA, credsRelay := d.Enrol("a", transport.RoleClient), d.Enrol("relay", transport.RoleRelay)
	files := func() map[string]string {
		all := map[string]string{}
		must.OK(t, filepath.WalkDir(d.Config.StateDir, func(path string, _ fs.DirEntry, err error) error {
			if info, errStat := os.Stat(path); errStat == nil {
				all[path] = fmt.Sprint(info.Size(), info.ModTime())
			}
			return err
		}))
		return all
	}
	d.Status("m") // is answered once the first checkpoint is written
	before := files()

	lasting := func(o *paho.ClientOptions) {
		o.SetClientID("a").SetCleanSession(false).SetWill("robustgd/m/grad/a", "[1]", 1, true)
	}
	for range 20 { // each connection cuts the one before, which would release its will
		a := join(t, credsA, lasting)
		a.publish("robustgd/m/params", 2, true, "retained")
		a.publish("robustgd/m/info/a", 1, true, "")
		a.expect("robustgd/m/reply/a", `"have":0`)
	}
	late := join(t, credsRelay)
	late.subscribe("robustgd/m/params")
	late.ask("info", "", `"have":0`)
	if after := files(); !maps.Equal(before, after) {
		t.Errorf("the state folder changed from %v to %v", before, after)
	}
}

func TestARepeatAtQoS2CountsOnce(t *testing.T) {
	d := start(t, "", 1, 1)
	w := joinWire(t, d.Enrol("a", transport.RoleClient), 0)
	for range 2 {
		w.exchange(message("robustgd/m/grad/a", 2, "[2]"))
		w.exchange(message("robustgd/m/grad/a", 2, "[100]"))
		w.exchange(&packets.PubrelPacket{FixedHeader: packets.FixedHeader{MessageType: packets.Pubrel, Qos: 1}, MessageID: 7})
	}
	daemontest.Eventually(t, "two steps are made", func() bool { return d.Status("m").Round >= 2 })
	join(t, d.Enrol("b", transport.RoleClient)).ask("get", `{"format":"json"}`, `{"round":2,"params":[-2]}`)
}

func TestBadPacketsCloseOnlyTheirConnection(t *testing.T) {
	d := start(t, "", 1, 1)
	creds, other := d.Enrol("a", transport.RoleClient), join(t, d.Enrol("b", transport.RoleClient))
	for _, opening := range []string{
		"GET / HTTP/1.1\r\n\r\n", "\x10\xff\xff\xff\x7f\x00\x04MQTT\x04", "\x10\x0c\x00\x04AMQP\x04\x02\x00\x00\x00\x00", "\x10\x0c\x00\xffMQTT\x04\x02\x00\x00\x00\x00",
	} {
		w := dialWire(t, creds)
		fmt.Fprint(w, opening)
		w.expectClose()
	}
	awaitLog(t, d, "did not begin with an MQTT CONNECT")
	for _, packet := range []string{"\x30\xff\xff\xff\x7f", "\x30\x01\x00", "\x36\x05\x00\x01a\x00\x01", "\x20\x02\x00\x00", "\xf0\x00"} {
		w := joinWire(t, creds, 0)
		fmt.Fprint(w, packet)
		w.expectClose()
	}
	other.ask("info", "", `"have":0`)
}

func TestLittleIsKeptForADeviceThatStopsReading(t *testing.T) {
	d := start(t, "", transport.MaxFrameValues, 1)
	stuck := joinWire(t, d.Enrol("stuck", transport.RoleClient), 0)
	stuck.subscribe("robustgd/m/params")
	a := join(t, d.Enrol("a", transport.RoleClient))
	frame := transport.Frame{Total: transport.MaxFrameValues, Ack: true, Values: make([]float32, transport.MaxFrameValues)}
	for ; frame.Round*4*transport.MaxFrameValues < 4*broker.MaxPending; frame.Round++ {
		a.ask("grad", frame.Append(nil), `"ok":true`)
	}
	must.OK(t, stuck.SetReadDeadline(time.Now().Add(2*time.Second)))
	// The sockets' buffers come on top of the broker's.
	if kept, _ := io.Copy(io.Discard, stuck); kept == 0 || kept > 2*broker.MaxPending {
		t.Fatalf("%d bytes were kept for it", kept)
	}
}

// PubSubClient drops a packet of over 256 bytes, with its header and topic. The numbers here are as long as any.
func TestASmallBufferTakesTheParametersInParts(t *testing.T) {
	const size, buffer = 50, 256
	name := strings.Repeat("n", 32)
	d := start(t, "", size, 1)
	w := joinWire(t, d.Enrol(name, transport.RoleClient), 0)
	w.subscribe("robustgd/m/reply/" + name)
	w.exchange(message("robustgd/m/grad/"+name, 0, "["+strings.Repeat("2.4691357e-6,", size)+"]\x00"))
	daemontest.Eventually(t, "a step is made", func() bool { return d.Status("m").Round == 1 })

	for format, count := range map[string]int{"binary": 32, "json": 5} {
		var params []float32
		for len(params) < size {
			request := fmt.Sprintf(`{"round":1,"offset":%d,"count":%d,"format":%q}`, len(params), count, format)
			reply := w.exchange(message("robustgd/m/get/"+name, 0, request)).(*packets.PublishPacket)
			const header = 3
			if header+reply.RemainingLength > buffer {
				t.Fatalf("%s got %d bytes", request, header+reply.RemainingLength)
			}
			var part transport.JSONParams
			if frame, why := transport.ParseFrame(reply.Payload); why == nil {
				part.Params = frame.Values
			} else if err := json.Unmarshal(reply.Payload, &part); err != nil || len(part.Params) == 0 {
				t.Fatalf("%s got %q", request, reply.Payload)
			}
			params = append(params, part.Params...)
		}
		if want := slices.Repeat([]float32{-2.4691357e-6 / 2}, size); !slices.Equal(params, want) {
			t.Errorf("%s: got %v", format, params)
		}
	}
}
