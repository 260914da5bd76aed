package uplink_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/go-json-experiment/json"
	"go.uber.org/goleak"

	"github.com/robustgd/robustgd/internal/admin"
	"github.com/robustgd/robustgd/internal/daemontest"
	"github.com/robustgd/robustgd/internal/jsonx"
	"github.com/robustgd/robustgd/internal/must"
	"github.com/robustgd/robustgd/refusal"
	"github.com/robustgd/robustgd/transport"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// subtracts makes each step take the mean gradient from the parameters.
const subtracts = "size = 2\naggregator = 'mean'\noptimizer = {method = 'gd', eta = 1}\n"

// site is a cloud with the model "top", and below it the gateway "gw" with the model "m" and three devices.
type site struct {
	t              *testing.T
	cloud, gateway *daemontest.Daemon
	creds          string
	devices        *daemontest.Peer // speaks for all of them
}

// newSite starts the cloud alone.
func newSite(t *testing.T, cloudKeys, gatewayKeys string) *site {
	t.Parallel()
	s := &site{t: t, creds: filepath.Join(t.TempDir(), "gw.json"), cloud: daemontest.New(t, "[model.top]\n"+cloudKeys)}
	s.cloud.Config.NATS.Listen = daemontest.FreeAddress(t)
	s.cloud.Start()
	s.install(s.cloud.Enrol("gw", transport.RoleClient))
	s.gateway = daemontest.New(t, s.gatewayConfig("size = 2\n"+gatewayKeys))
	s.gateway.Config.NATS.Listen = daemontest.FreeAddress(t)
	return s
}

// startSite returns once the gateway has the parameters.
func startSite(t *testing.T, cloudKeys, gatewayKeys string) *site {
	s := newSite(t, cloudKeys, gatewayKeys)
	s.startGateway()
	s.await("the gateway has parameters", func(g admin.Status) bool { return g.Upstream.HasParams })
	return s
}

func (s *site) gatewayConfig(keys string) string {
	return fmt.Sprintf("nats.anonymous = true\n[model.m]\nclients = 3\n%s\nupstream = {creds = %q, model = 'top', lost_after = '300ms'}", keys, s.creds)
}

func (s *site) install(creds transport.Credentials) {
	must.OK(s.t, os.WriteFile(s.creds, jsonx.Marshal(creds), 0o600))
}

func (s *site) startGateway() {
	s.gateway.Start()
	s.devices = daemontest.Dial(s.t, transport.Credentials{URL: s.gateway.URL()})
}

func (s *site) restartGateway() {
	s.gateway.Stop()
	s.startGateway()
}

// others speaks to the cloud for the clients beside the gateway.
func (s *site) others() *daemontest.Peer {
	return daemontest.Dial(s.t, s.cloud.Enrol("others", transport.RoleRelay))
}

func (s *site) expect(p *daemontest.Peer, subject string, round uint64, x float32, want refusal.Code) {
	s.t.Helper()
	if got := p.Say(subject, fmt.Sprintf(`{"round": %d, "grad": [%v, 0]}`, round, x)); got.Code != want {
		s.t.Fatalf("%s, round %d: got %+v, want the code %q", subject, round, got, want)
	}
}

// answer has the devices a, b and so on send one first value each.
func (s *site) answer(round uint64, xs ...float32) {
	s.t.Helper()
	for i, x := range xs {
		s.expect(s.devices, fmt.Sprintf("m.grad.%c", 'a'+i), round, x, "")
	}
}

func (s *site) await(what string, holds func(admin.Status) bool) {
	s.t.Helper()
	daemontest.Eventually(s.t, what, func() bool { return holds(s.gateway.Status("m")) })
}

// awaitParams waits until the devices get a round, and checks its first value.
func (s *site) awaitParams(round uint64, x float32) (got transport.Frame) {
	s.t.Helper()
	s.await(fmt.Sprint("the gateway is at round ", round), func(g admin.Status) bool { return g.Upstream.HasParams && g.Round == round })
	if got = s.devices.Params("m", "a"); got.Round != round || !slices.Equal(got.Values, []float32{x, 0}) {
		s.t.Fatalf("the devices get %v in round %d, want [%v 0] in round %d", got.Values, got.Round, x, round)
	}
	return got
}

func (s *site) info(device string) (info transport.ModelInfo) {
	must.OK(s.t, json.Unmarshal(s.devices.Ask("m.info."+device, nil), &info))
	return info
}

func (s *site) control(d *daemontest.Daemon, model string, r admin.ControlRequest) error {
	conn := d.Admin()
	defer conn.Close()
	_, err := conn.Control(s.t.Context(), model, r)
	return err
}
