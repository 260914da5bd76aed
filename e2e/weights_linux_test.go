package e2e

import (
	"fmt"
	"math"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/robustgd/robustgd/internal/daemontest"
	"github.com/robustgd/robustgd/internal/must"
	"github.com/robustgd/robustgd/transport"
)

// averaging is a model that moves by the mean of two clients' values, under whatever weights follow.
const averaging = "size = 1\nclients = 2\nmin_clients = 2\naggregator = 'mean'\n"

const unitStep = "optimizer = {method = 'gd', eta = 1}\n"

func claim(t *testing.T, p *daemontest.Peer, client string, value float32, examples int) {
	t.Helper()
	if answer := p.Say("m.grad."+client, fmt.Sprintf(`{"grad": [%v], "examples": %d}`, value, examples)); !answer.OK {
		t.Fatalf("%s: %+v", client, answer)
	}
}

func expectModel(t *testing.T, p *daemontest.Peer, round uint64, want float64) {
	t.Helper()
	daemontest.Eventually(t, "the step is published", func() bool { return p.Params("m", "a").Round == round })
	if got := p.Params("m", "a").Values[0]; math.Abs(float64(got)-want) > 1e-5 {
		t.Fatalf("round %d has %v, want %v", round, got, want)
	}
}

func TestWeightsFollowTheConfigAcrossReloads(t *testing.T) {
	t.Parallel()
	d := prepare(t, "anonymous = true", averaging+unitStep)
	process := d.Serve()
	plain, err := os.ReadFile(d.Config.Path)
	must.OK(t, err)
	p, model := dial(t, d), 0.0
	for i, c := range []struct {
		keys     string
		shareOfA float64
	}{
		{"", 0.5},
		{"claimed_weights = true", 0.75},
		{"claimed_weights = true\nweights = {a = 1, b = 9}", 0.1},
		{"weights = {a = 8, absent = 2}", 0.8},
		{"", 0.5},
	} {
		must.OK(t, os.WriteFile(d.Config.Path, []byte(string(plain)+c.keys), 0o600))
		must.OK(t, process.Signal(syscall.SIGHUP))
		daemontest.Eventually(t, "the reload is over", func() bool { return len(d.Log.Events("reloaded")) > i })
		claim(t, p, "a", -1, 300)
		claim(t, p, "b", 0, 100)
		model += c.shareOfA
		expectModel(t, p, uint64(i+1), model)
	}
}

func TestCheckNamesAWeightThatFitsNoClient(t *testing.T) {
	t.Parallel()
	d := prepare(t, "", averaging+unitStep+"weights = {site-a = 100, site-b = 5}")
	d.Serve()
	d.Enrol("site_a", transport.RoleClient)
	d.Enrol("site-b", transport.RoleClient)
	if out := d.Command("check"); !strings.Contains(out, "knows no client called site-a\n") {
		t.Error(out)
	}
}

func TestAGatewayClaimsWhatItsDevicesDo(t *testing.T) {
	t.Parallel()
	cloud := prepare(t, "", averaging+unitStep+"claimed_weights = true")
	cloud.Serve()
	// The liar's claim is cut to a third, which is 200, so the gateway claims 600.
	gateway := prepare(t, "anonymous = true", "size = 1\nclients = 5\nmin_clients = 5\nclaimed_weights = true\n"+upstreamOf(t, cloud, "gw"))
	gateway.Serve()
	daemontest.Eventually(t, "the gateway has parameters", func() bool { return gateway.Status("m").Upstream.HasParams })
	devices := dial(t, gateway)
	for i, examples := range []int{100, 100, 100, 100, 1e9} {
		claim(t, devices, fmt.Sprint("device-", i), -1, examples)
	}
	site := daemontest.Dial(t, cloud.Enrol("a", transport.RoleClient))
	claim(t, site, "a", 0, 200)
	expectModel(t, site, 1, 0.75)
}
