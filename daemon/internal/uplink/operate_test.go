package uplink_test

import (
	"bytes"
	"io"
	"strings"
	"testing"

	"github.com/robustgd/robustgd/internal/admin"
	"github.com/robustgd/robustgd/internal/must"
	"github.com/robustgd/robustgd/refusal"
	"github.com/robustgd/robustgd/transport"
)

func TestAnUplinkOverTLS(t *testing.T) {
	s := newSite(t, alone, takesMeans)
	s.cloud.Stop()
	s.cloud.Configure("nats.tls = true\n[model.top]\n" + alone)
	s.cloud.Start()
	creds := s.cloud.Enrol("secure", transport.RoleClient)
	ca := creds.CA
	creds.CA = ""
	s.install(creds)
	s.startGateway()
	s.await("the gateway distrusts the cloud", func(g admin.Status) bool { return strings.Contains(g.Upstream.Reason, "certificate") })

	creds.CA = ca
	s.install(creds)
	s.awaitParams(0, 0)
	s.answer(0, 1, 2, 3)
	s.awaitParams(1, -2)
}

func TestAGatewaysRoundOutlastsAReloadAndARestore(t *testing.T) {
	s := startSite(t, withAPeer, takesMeans)
	reload := func(keys string) any {
		return s.gateway.Reload(s.gatewayConfig("size = 2\n" + keys))["event"]
	}
	s.answer(0, 1, 2)
	if event := reload("aggregator = 'median'"); event != "reloaded" {
		t.Fatal(event)
	}
	s.expect(s.devices, "m.grad.c", 0, 9, "")
	if event := reload(takesMeans); event != "reloaded" {
		t.Fatal(event)
	}
	if verdict := s.gateway.Reload("[model.m]\n" + alone); !strings.Contains(verdict["msg"].(string), "upstream table has changed") {
		t.Fatal(verdict)
	}

	operator := s.gateway.Admin()
	defer operator.Close()
	download, err := operator.Backup(t.Context())
	must.OK(t, err)
	backup, err := io.ReadAll(download)
	must.OK(t, err)
	s.gateway.Stop()
	_, err = admin.Restore(t.Context(), s.gateway.Config, bytes.NewReader(backup), true)
	must.OK(t, err)
	s.startGateway()
	s.expect(s.devices, "m.grad.c", 0, 9, refusal.Duplicate)
	s.expect(s.others(), "top.grad.peer", 0, 4, "")
	s.awaitParams(1, -3)
}
