package uplink_test

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/robustgd/robustgd/internal/admin"
	"github.com/robustgd/robustgd/internal/daemontest"
	"github.com/robustgd/robustgd/internal/must"
	"github.com/robustgd/robustgd/modelfile"
	"github.com/robustgd/robustgd/refusal"
	"github.com/robustgd/robustgd/transport"
)

const (
	alone      = subtracts + "clients = 1\n"
	withAPeer  = subtracts + "clients = 2\nmin_clients = 2\n"
	takesMeans = "aggregator = 'mean'"
)

func TestOneAggregateGoesUpAndNothingElseCrosses(t *testing.T) {
	s := startSite(t, alone, "aggregator = 'median'")
	s.expect(s.others(), "m.grad.a", 0, 5, refusal.UnknownModel)
	s.answer(0, 1, 2, 1e6)
	s.awaitParams(1, -2)
	if cloud := s.cloud.Status("top"); cloud.KnownClients != 1 || cloud.Clients["gw"].Accepted != 1 {
		t.Errorf("the cloud knows %+v", cloud.Clients)
	}
	if g := s.gateway.Status("m"); g.Clients["a"].Accepted != 1 || g.Clients["c"].Spent == 0 || g.Upstream.State != admin.UplinkUp {
		t.Errorf("the gateway's status is %+v", g)
	}
}

func TestALateRoundGoesUpWithWhatItHas(t *testing.T) {
	s := startSite(t, withAPeer+"max_staleness = 1", "min_clients = 2\ntolerate = 0\ntimeout = '1h'\n"+takesMeans)
	s.answer(0, 1, 3)
	others := s.others()
	s.expect(others, "top.grad.p", 0, 10, "")
	s.expect(others, "top.grad.q", 0, 10, "")
	s.awaitParams(1, -10)
	s.expect(s.devices, "m.grad.c", 0, 1, refusal.Stale)
	s.expect(others, "top.grad.p", 1, 4, "")
	if got := others.Params("top", "p"); got.Round != 2 || got.Values[0] != -13 {
		t.Errorf("the cloud has %v in round %d", got.Values, got.Round)
	}
}

func TestAShortRoundIsGivenUp(t *testing.T) {
	s := startSite(t, alone, "timeout = '50ms'\n"+takesMeans)
	s.answer(0, 1000)
	s.expect(s.others(), "top.grad.peer", 0, 10, "")
	s.awaitParams(1, -10)
	s.answer(1, 1, 1, 1)
	s.awaitParams(2, -11)
}

func TestAnUpstreamThatGoesBack(t *testing.T) {
	s := startSite(t, alone, takesMeans)
	s.cloud.Stop()
	state, earlier := s.cloud.Config.StateDir, filepath.Join(t.TempDir(), "earlier")
	must.OK(t, os.CopyFS(earlier, os.DirFS(state)))
	s.cloud.Start()
	for round := range uint64(2) {
		s.answer(round, 1, 1, 1)
		s.awaitParams(round+1, -float32(round+1))
	}
	s.answer(2, 1000)

	s.cloud.Stop()
	must.OK(t, os.RemoveAll(state))
	must.OK(t, os.Rename(earlier, state))
	s.cloud.Start()
	s.awaitParams(0, 0)
	s.answer(0, 4, 4, 4)
	s.awaitParams(1, -4)
}

func TestNoStaleGradientCrossesAnUpstreamsRollback(t *testing.T) {
	s := startSite(t, alone, "max_staleness = 5\ntimeout = '50ms'\n"+takesMeans)
	s.answer(0, 1, 1, 1)
	s.awaitParams(1, -1)
	s.answer(1, 1000) // it is held while the upstream goes back
	must.OK(t, s.control(s.cloud, "top", admin.ControlRequest{Action: admin.Rollback, To: new(uint64(0))}))
	s.awaitParams(2, 0)
	s.expect(s.devices, "m.grad.b", 1, 1000, refusal.Stale)
	if oldest := s.info("a").Oldest; oldest != 2 {
		t.Errorf("a gateway below would be told of round %d", oldest)
	}
	s.answer(2, 4, 4, 4)
	s.awaitParams(3, -4)
	s.expect(s.devices, "m.grad.d", 2, 1, "")
}

func TestARestartSendsTheSameAggregateAndChargesNothingTwice(t *testing.T) {
	s := startSite(t, withAPeer, "aggregator = 'median'")
	s.answer(0, 7) // lost with the restart, and so asked for again
	s.cloud.Stop()
	s.restartGateway()
	s.awaitParams(0, 0)
	s.answer(0, 1, 2, 1e6)
	before := s.gateway.Status("m")

	s.restartGateway()
	s.expect(s.devices, "m.grad.c", 0, 1e6, refusal.Duplicate)
	if !s.info("c").Answered {
		t.Error("a device is not told that it has answered")
	}
	s.cloud.Start()
	s.expect(s.others(), "top.grad.peer", 0, 4, "")
	s.awaitParams(1, -3)
	if after := s.gateway.Status("m"); before.Spent == 0 || after.Spent != before.Spent || after.Steps != 1 {
		t.Errorf("spent went from %v to %v, in %d steps", before.Spent, after.Spent, after.Steps)
	}
	s.answer(1, 1, 1, 1)
}

func TestAGatewayThatHasNeverHeardItsUpstreamServesNothing(t *testing.T) {
	start := filepath.Join(t.TempDir(), "start.safetensors")
	must.OK(t, modelfile.Write(start, []float64{5, 0}, modelfile.Layout{Tensors: []modelfile.Tensor{
		{Name: "bias", Shape: []int{1}, Type: "float32"}, {Name: "weight", Shape: []int{1, 1}, Type: "float32", Offset: 1},
	}}))
	s := newSite(t, alone+fmt.Sprintf("init = %q", start), takesMeans)
	s.cloud.Stop()
	s.startGateway()
	s.gateway.Await("uplink_lost")
	s.restartGateway()
	published := s.devices.Watch("m.params")
	for _, kind := range []string{"get", "info", "grad"} {
		if got := s.devices.Say("m."+kind+".a", ""); got.Code != refusal.Busy {
			t.Errorf("%s: %+v", kind, got)
		}
	}
	operator := s.gateway.Admin()
	defer operator.Close()
	if _, err := operator.Export(t.Context(), "m"); err == nil || !strings.Contains(err.Error(), "no parameters") {
		t.Errorf("export: %v", err)
	}
	if g := s.gateway.Status("m"); g.State != transport.StateWaiting || g.Upstream.State != admin.UplinkDown {
		t.Errorf("the status is %s, %+v", g.State, g.Upstream)
	}

	s.cloud.Start()
	if first := s.devices.NextFrame(published); first.Values[0] != 5 {
		t.Errorf("the first parameters are %v", first.Values)
	}
	s.gateway.Await("uplink_restored")
	if lost := s.gateway.Log.Events("uplink_lost"); lost[len(lost)-1]["alert_id"] != lost[0]["alert_id"] {
		t.Errorf("a restart raised the alert again: %v", lost)
	}
	want := []transport.Tensor{{Name: "bias", Shape: []int{1}}, {Name: "weight", Shape: []int{1, 1}, Offset: 1}}
	if got := s.info("a").Tensors; !reflect.DeepEqual(got, want) {
		t.Errorf("the tensors are %+v", got)
	}
	if exported, err := operator.Export(t.Context(), "m"); err != nil || exported.Vectors["model"][0] != 5 {
		t.Errorf("export: %+v, %v", exported, err)
	}
}

func TestAnUplinkLostInTheMiddleOfARound(t *testing.T) {
	s := startSite(t, alone, takesMeans)
	s.answer(0, 3)
	s.cloud.Stop()
	s.gateway.Await("uplink_lost")
	s.cloud.Start()
	s.gateway.Await("uplink_restored")
	s.expect(s.devices, "m.grad.b", 0, 3, "")
	s.expect(s.devices, "m.grad.c", 0, 3, "")
	s.awaitParams(1, -3)
}

func TestNewCredentialsNeedNoRestart(t *testing.T) {
	s := startSite(t, alone, takesMeans)
	operator := s.cloud.Admin()
	defer operator.Close()
	creds, err := operator.Enrol(t.Context(), admin.ClientsRequest{Action: admin.Rotate, Name: "gw"})
	must.OK(t, err)
	s.await("the status blames the credentials", func(g admin.Status) bool { return strings.Contains(g.Upstream.Reason, "credentials") })
	s.install(creds)
	s.answer(0, 1, 1, 1)
	s.awaitParams(1, -1)
}

func TestAnotherSizeIsAnAlertThatNamesBoth(t *testing.T) {
	s := newSite(t, "size = 7\nclients = 1\noptimizer.step = 1", "")
	s.startGateway()
	s.gateway.Await("uplink_lost")
	s.await("the status names both sizes", func(g admin.Status) bool {
		return strings.Contains(g.Upstream.Reason, "has 7 values, but this gateway's size is 2") && !g.Upstream.HasParams
	})
}

func TestAnUpstreamThatPausesFinishesAndTrainsOn(t *testing.T) {
	s := startSite(t, alone+"rounds = 1", takesMeans)
	must.OK(t, s.control(s.cloud, "top", admin.ControlRequest{Action: admin.Pause}))
	s.answer(0, 1, 1, 1)
	daemontest.Eventually(t, "the devices hear of the pause", func() bool { return s.info("a").State == transport.StatePaused })
	must.OK(t, s.control(s.cloud, "top", admin.ControlRequest{Action: admin.Resume}))
	if !s.awaitParams(1, -1).Finished {
		t.Error("the devices are not told that training has finished")
	}
	s.expect(s.devices, "m.grad.a", 1, 1, refusal.Finished)

	s.cloud.Stop()
	s.cloud.Configure("[model.top]\n" + alone)
	s.cloud.Start()
	s.await("training goes on", func(g admin.Status) bool { return g.State != transport.StateFinished })
	s.answer(1, 1, 1, 1)
	s.awaitParams(2, -2)
}

func TestAQuarantinedGatewaySaysSoUntilItIsReleased(t *testing.T) {
	s := startSite(t, "size = 2\nclients = 5\nmin_clients = 3\ntimeout = '1h'\noptimizer.step = 1\nbudget.on_suspect = 'quarantine'", takesMeans)
	others := s.others()
	for round := uint64(0); !s.cloud.Status("top").Clients["gw"].Quarantined; round++ {
		s.await("the round is open", func(g admin.Status) bool { return g.Round == round })
		s.answer(round, 1e6, 1e6, 1e6)
		daemontest.Eventually(t, "the aggregate has gone up", func() bool { return s.cloud.Status("top").Have == 1 })
		for i := range 4 {
			s.expect(others, fmt.Sprint("top.grad.peer", i), round, float32(i), "")
		}
	}
	round := s.cloud.Status("top").Round
	s.await("the round is open", func(g admin.Status) bool { return g.Round == round })
	s.answer(round, 1, 1, 1)
	s.gateway.Await("gateway_quarantined")

	must.OK(t, s.control(s.cloud, "top", admin.ControlRequest{Action: admin.Release, Client: "gw"}))
	s.gateway.Await("gateway_released")
	if have := s.cloud.Status("top").Have; have != 1 {
		t.Errorf("the cloud's round has %d gradients", have)
	}
}

func TestAGatewayHasNoModelOfItsOwn(t *testing.T) {
	s := startSite(t, alone, "")
	if err := s.control(s.gateway, "m", admin.ControlRequest{Action: admin.Rollback}); err == nil || !strings.Contains(err.Error(), "roll back its upstream") {
		t.Errorf("rollback: %v", err)
	}
	if verdict := s.gateway.Reload(s.gatewayConfig("size = 2\n" + takesMeans)); verdict["event"] != "reloaded" {
		t.Errorf("reload: %v", verdict)
	}
	s.answer(0, 1, 1, 4)
	s.awaitParams(1, -2)

	s.gateway.Stop()
	s.gateway.Configure("[model.m]\n" + alone)
	if err := <-s.gateway.Launch(); err == nil || !strings.Contains(err.Error(), "a gateway's") {
		t.Errorf("a start without the upstream: %v", err)
	}
}

func TestAGatewayBelowAGateway(t *testing.T) {
	middle := newSite(t, alone, takesMeans)
	middle.startGateway()
	leaf := &site{t: t, creds: filepath.Join(t.TempDir(), "c.json")}
	leaf.install(transport.Credentials{URL: middle.gateway.URL(), User: "c"})
	leaf.gateway = daemontest.New(t, strings.Replace(leaf.gatewayConfig("size = 2\n"+takesMeans), "model = 'top'", "model = 'm'", 1))
	leaf.startGateway()
	leaf.awaitParams(0, 0)
	leaf.answer(0, 3, 6, 9)
	middle.answer(0, 1, 2)
	leaf.awaitParams(1, -3)
}

func TestAGatewayThatIsAlwaysLateSaysSo(t *testing.T) {
	s := startSite(t, subtracts+"clients = 2\nmin_clients = 1\ntimeout = '1ms'", "timeout = '1h'\n"+takesMeans)
	others := s.others()
	for round := range uint64(4) {
		s.awaitParams(round, 0)
		s.expect(others, "top.grad.quick", round, 0, "")
		daemontest.Eventually(t, "the cloud goes on", func() bool { return s.cloud.Status("top").Round > round })
		s.answer(round, 1, 1, 1)
	}
	s.await("the status gives the cause", func(g admin.Status) bool { return strings.Contains(g.Upstream.Reason, "not being counted") })
	s.awaitParams(4, 0)
	s.answer(4, 1, 1, 1)
	s.await("the trouble is over", func(g admin.Status) bool { return g.Upstream.Reason == "" })
}
