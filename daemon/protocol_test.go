package daemon_test

import (
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"go.uber.org/goleak"

	"github.com/robustgd/robustgd/internal/daemontest"
	"github.com/robustgd/robustgd/internal/must"
	"github.com/robustgd/robustgd/refusal"
	"github.com/robustgd/robustgd/transport"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// unitStep makes the parameters of model m minus the sum of its aggregated gradients.
const unitStep = `
[model.m.optimizer]
method = "gd"
step = 1
`

// startOpen runs an anonymous daemon whose model m has these keys, and connects to it.
func startOpen(t *testing.T, keys string) (*daemontest.Daemon, *daemontest.Peer) {
	t.Helper()
	d := daemontest.Start(t, "nats.anonymous = true\n[model.m]\n"+keys+unitStep)
	return d, daemontest.Dial(t, transport.Credentials{URL: d.URL()})
}

func expectAnswer(t *testing.T, got transport.Answer, code refusal.Code, round uint64, cause string) {
	t.Helper()
	if got.Code != code || got.OK != (code == "") || got.Round != round || !strings.Contains(got.Message, cause) {
		t.Fatalf("got %+v, want %q in round %d with %q", got, code, round, cause)
	}
}

func expectParams(t *testing.T, got transport.Frame, round uint64, values ...float32) {
	t.Helper()
	if got.Round != round || !slices.Equal(got.Values, values) {
		t.Fatalf("round %d has %v, want round %d with %v", got.Round, got.Values, round, values)
	}
}

func TestARoundInJSON(t *testing.T) {
	_, p := startOpen(t, "size = 2\nclients = 2\nmin_clients = 2\naggregator = 'mean'")
	binary, text, replies := p.Watch("m.params"), p.Watch("m.params.json"), p.Watch("m.reply.a")
	must.OK(t, p.Publish("robustgd.m.grad.a", []byte(`{"round": 0, "grad": [1, 2], "loss": 0.5}`)))
	expect := func(got []byte, want string) {
		t.Helper()
		if string(got) != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
	expect(p.Next(replies), `{"ok":true,"round":0,"received":2}`)
	info := regexp.MustCompile(`"[A-Z2-7]{26,}"`).ReplaceAll(p.Ask("m.info.a", nil), []byte("RANDOM"))
	expect(info, `{"size":2,"round":0,"max_staleness":0,"tensors":[{"name":"params","shape":[2],"offset":0}],`+
		`"state":"waiting","have":1,"need":2,"clients":2,"answered":true,"lineage":RANDOM,"frame_values":2}`)
	expect(p.Ask("m.grad.b", []byte(`[3, -3]`)), `{"ok":true,"round":0,"received":2}`)
	expect(p.Next(text), `{"round":1,"params":[-2,0.5]}`)
	expect(p.Ask("m.get.b", []byte(`{"format": "json", "offset": 1}`)), `{"round":1,"params":[0.5],"offset":1,"size":2}`)
	expectParams(t, p.NextFrame(binary), 1, -2, 0.5)
}

func TestBadInputHarmsOnlyItsSender(t *testing.T) {
	d, p := startOpen(t, "size = 2\nclients = 5\naggregator = 'mean'")
	expectAnswer(t, p.Say("other.grad.x", `[1, 2]`), refusal.UnknownModel, 0, `no model "other"`)
	expectAnswer(t, p.Say("m.grad.*", `[1, 2]`), refusal.Malformed, 0, "names are")
	expectAnswer(t, p.Say("m.get.x", `{"offset": 2}`), refusal.WrongSize, 0, "offset 2")
	expectAnswer(t, p.Say("m.get.x", `{"round": 1}`), refusal.Future, 0, "no round 1")
	for range 4 {
		expectAnswer(t, p.Say("m.grad.x", `[1, NaN]`), refusal.NonFinite, 0, "NaN")
		expectAnswer(t, p.Say("m.grad.x", `[1, null]`), refusal.Malformed, 0, "null")
		expectAnswer(t, p.Say("m.grad.x", `[1]`), refusal.WrongSize, 0, "has 1 values, but the model has 2")
	}
	for _, name := range []string{"a", "b", "c", "d", "e"} {
		expectAnswer(t, p.Say("m.grad."+name, `{"grad": [1, 2], "num_examples": 1e12}`), "", 0, "")
	}
	expectParams(t, p.Params("m", "a"), 1, -1, -2)
	expectAnswer(t, p.Say("m.grad.a!", `[1, 2]`), refusal.Malformed, 1, "names are")
	expectAnswer(t, p.Say("m.control", `[`), refusal.Malformed, 1, "neither empty")
	expectAnswer(t, p.Say("m.control", `{"action": "fly"}`), refusal.Malformed, 1, "no action")
	expectAnswer(t, p.Say("m.grad.a", `{"round": 0, "grad": [1, 2]}`), refusal.Stale, 1, "round 1 is open")
	expectAnswer(t, p.Say("m.grad.a", `{"round": 2, "grad": [1, 2]}`), refusal.Future, 1, "round 1 is open")
	expectAnswer(t, p.Say("m.grad.a", `[1, 2]`), "", 1, "")
	for range 20 {
		expectAnswer(t, p.Say("m.grad.a", `[9, 9]`), refusal.Duplicate, 1, "already")
	}

	clients := d.Status("m").Clients
	if x, a := clients["x"], clients["a"]; !x.Suspect || x.Refused[refusal.NonFinite] != 4 || a.Suspect || a.Accepted != 2 {
		t.Fatalf("x is %+v, and a is %+v", x, a)
	}
	if n := len(d.Log.Events("refused")); n != 1 {
		t.Fatalf("%d lines about refusals", n)
	}
}

func TestAStreamOfBareArraysIsAppliedInOrder(t *testing.T) {
	const count = 3000
	_, p := startOpen(t, "size = 1\nclients = 1\naggregator = 'mean'")
	params := p.Watch("m.params")
	for i := range count {
		must.OK(t, p.Publish("robustgd.m.grad.a", fmt.Appendf(nil, "[%d]", i%7+1)))
	}
	var sum float32
	for i := range count {
		sum += float32(i%7 + 1)
		expectParams(t, p.NextFrame(params), uint64(i+1), -sum)
	}
}

// sendUnacknowledged publishes a gradient in frames of an odd length.
func sendUnacknowledged(p *daemontest.Peer, client string, round uint64, gradient []float32, frameValues int) error {
	for offset := 0; offset < len(gradient); offset += frameValues {
		f := transport.Frame{Round: round, Total: len(gradient), Offset: offset, Values: gradient[offset:min(offset+frameValues, len(gradient))]}
		if err := p.Publish(transport.Grad.ClientSubject("m", client), f.Append(nil)); err != nil {
			return err
		}
	}
	return nil
}

func TestOneConnectionSendsAWholeLargeRound(t *testing.T) {
	const size, clients = 262_144, 24
	_, p := startOpen(t, fmt.Sprintf("size = %d\nclients = %d\nmin_clients = %[2]d\naggregator = 'mean'", size, clients))
	params, gradient := p.Watch("m.params"), make([]float32, size)
	for i := range gradient {
		gradient[i] = float32(i)
	}
	for i := range clients {
		must.OK(t, sendUnacknowledged(p, fmt.Sprint("c", i), 0, gradient, 100_003))
	}
	got := p.NextFrame(params).Values
	for len(got) < size {
		frame, why := transport.ParseFrame(p.Ask("m.get.c0", fmt.Appendf(nil, `{"round": 1, "offset": %d}`, len(got))))
		if why != nil || len(frame.Values) > transport.MaxFrameValues {
			t.Fatalf("%d values, %v", len(frame.Values), why)
		}
		got = append(got, frame.Values...)
	}
	for i, v := range got {
		if d := v + float32(i); d > 0.02 || d < -0.02 {
			t.Fatalf("parameter %d is %v", i, v)
		}
	}
}

func TestAShortRoundSaysSoAndStalls(t *testing.T) {
	d, p := startOpen(t, "size = 1\nclients = 5\nmin_clients = 5\ntimeout = '50ms'\nstall_after = '1s'")
	params, alerts := p.Watch("m.params"), p.Watch("m.alerts")
	for _, name := range []string{"a", "b", "c"} {
		p.Say("m.grad."+name, "[1]")
	}
	expectParams(t, p.NextFrame(params), 0, 0)
	daemontest.Eventually(t, "the log says 3 of 5", func() bool { return strings.Contains(d.Log.String(), "has 3 of 5 gradients") })
	d.Await("round_stalled")
	if s := d.Status("m"); s.State != "waiting" || s.Have != 3 || s.Need != 5 || s.Steps != 0 {
		t.Fatalf("status %+v", s)
	}
	p.Say("m.grad.d", "[1]")
	p.Say("m.grad.e", "[1]")

	conn := d.Admin()
	defer conn.Close()
	for i, event := range []string{"round_stalled", "round_resumed"} {
		var published, stored map[string]any
		must.OK(t, json.Unmarshal(p.Next(alerts), &published))
		history, err := conn.Alerts([]string{"m"}).Next(t.Context())
		must.OK(t, err)
		must.OK(t, json.Unmarshal(history[i].JSON, &stored))
		if logged := d.Await(event); !reflect.DeepEqual(logged, published) || !reflect.DeepEqual(logged, stored) || logged["alert_id"] != float64(i+1) {
			t.Fatalf("logged    %v\npublished %v\nstored    %v", logged, published, stored)
		}
	}
}

func TestATimeoutClosesARoundThatHasMinClients(t *testing.T) {
	_, p := startOpen(t, "size = 1\nclients = 2\nmin_clients = 1\ntimeout = '20ms'")
	params := p.Watch("m.params")
	p.Say("m.grad.a", "[1]")
	p.AwaitRound(params, 1)
	expectParams(t, p.Params("m", "a"), 1, -1)
}

func TestModelsAreSeparateAndFinish(t *testing.T) {
	d, p := startOpen(t, "size = 1\nclients = 1\nrounds = 2\n[model.n]\nsize = 3\nclients = 1\noptimizer.step = 1\n")
	p.Say("m.grad.a", "[1]")
	p.Say("m.grad.a", "[1]")
	expectAnswer(t, p.Say("m.grad.a", "[1]"), refusal.Finished, 2, "finished")
	if !p.Params("m", "a").Finished || d.Status("m").State != "finished" {
		t.Fatal("the model does not say that it has finished")
	}
	expectParams(t, p.Params("n", "a"), 0, 0, 0, 0)
}

func TestAStepThatOverflowsIsDiscarded(t *testing.T) {
	d, p := startOpen(t, "size = 1\nclients = 1\naggregator = 'mean'")
	p.Say("m.grad.a", "[3e38]")
	p.Say("m.grad.a", "[3e38]")
	expectParams(t, p.Params("m", "a"), 2, -3e38)
	d.Await("step_rejected")
}
