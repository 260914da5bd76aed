package e2e

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/robustgd/robustgd/internal/daemontest"
	"github.com/robustgd/robustgd/internal/must"
	"github.com/robustgd/robustgd/internal/store"
	"github.com/robustgd/robustgd/transport"
)

var writeFixture = flag.Bool("fixture", false, "write the fixture of this version's state format, if there is none")

const fixtureModel = `
size = 8
clients = 6
min_clients = 5
optimizer = {method = "ra-tmm", smoothness = 10, convexity = 0.1}
budget = {scale = 1, on_suspect = "quarantine"}
`

// stored is what a daemon shows of the state that it opened. The credentials and keys of a fixture guard nothing.
type stored struct {
	Relay       transport.Credentials
	Round       uint64
	Model       []float64
	Params      []float32
	Spent       float64
	Exposure    float64
	Clients     map[string]string
	Alerts      []string
	Checkpoints int
}

func (s *stored) readFrom(t *testing.T, d *daemontest.Daemon) *daemontest.Peer {
	relay := s.Relay
	relay.URL = d.URL()
	p, status, o := daemontest.Dial(t, relay), d.Status("m"), outcomeOf(t, d)
	s.Round, s.Spent, s.Exposure, s.Checkpoints = status.Round, status.Spent, status.Exposure, len(status.Checkpoints)
	s.Model, s.Alerts, s.Params, s.Clients = o.model, o.alerts, p.Params("m", "c0").Values, map[string]string{}
	for name, c := range status.Clients {
		s.Clients[name] = fmt.Sprint(c.Accepted, c.Spent, c.Suspect, c.Quarantined)
	}
	return p
}

// playFixtureRound has the last client lie from round 20.
func playFixtureRound(p *daemontest.Peer) {
	params := p.Params("m", "c0")
	for i := 5; i >= 0; i-- {
		gradient := answer(i, params)
		if i == 5 && params.Round >= 20 {
			gradient[0] = 1e6
		}
		p.Say(fmt.Sprint("m.grad.c", i), string(transport.Frame{Round: params.Round, Total: len(gradient), Ack: true, Values: gradient}.Append(nil)))
	}
}

func makeFixture(t *testing.T, dir string) {
	must.OK(t, os.Mkdir(dir, 0o755)) // a fixture is never written twice
	d := prepare(t, "tls = true", fixtureModel)
	d.Serve()
	s := stored{Relay: d.Enrol("front", transport.RoleRelay)}
	p := daemontest.Dial(t, s.Relay)
	for range 40 {
		playFixtureRound(p)
	}
	s.readFrom(t, d)
	d.Command("backup", "--out", filepath.Join(dir, "backup.tar.gz"))
	writeExpected(t, filepath.Join(dir, "expected.json"), s)
	makeExperimentFixture(t, dir)
}

func readExpected[T any](t *testing.T, path string) (want T) {
	data, err := os.ReadFile(path)
	must.OK(t, err)
	must.OK(t, json.Unmarshal(data, &want))
	return want
}

func writeExpected(t *testing.T, path string, s any) {
	expected, err := json.Marshal(s, jsontext.Multiline(true), json.Deterministic(true))
	must.OK(t, err)
	must.OK(t, os.WriteFile(path, expected, 0o644))
}

func TestTheStateOfEveryFormatOpensWhole(t *testing.T) {
	if *writeFixture {
		makeFixture(t, fmt.Sprint("testdata/format-", store.Format))
	}
	for format := 1; format <= store.Format; format++ {
		dir := fmt.Sprint("testdata/format-", format)
		want := readExpected[stored](t, filepath.Join(dir, "expected.json"))

		d := prepare(t, "tls = true", fixtureModel)
		d.Command("restore", filepath.Join(dir, "backup.tar.gz"))
		d.Serve()
		got := stored{Relay: want.Relay}
		p := got.readFrom(t, d)
		if !reflect.DeepEqual(got, want) || len(d.Log.Events("config_changed")) > 0 {
			t.Fatalf("format %d opened as\n%+v, not\n%+v", format, got, want)
		}
		playFixtureRound(p)
		d.Command("rollback", "m")
		if s := d.Status("m"); s.Round != want.Round+2 || s.Steps != 20 {
			t.Fatalf("format %d: a round and a rollback lead to round %d, step %d", format, s.Round, s.Steps)
		}
	}
}
