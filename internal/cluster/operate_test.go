package cluster_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/robustgd/robustgd/internal/daemontest"
	"github.com/robustgd/robustgd/internal/jsonx"
	"github.com/robustgd/robustgd/internal/must"
	"github.com/robustgd/robustgd/modelfile"
	"github.com/robustgd/robustgd/transport"
)

// upstreamOf starts a cloud whose model m has one client, and returns the key that makes a model that client.
func upstreamOf(t *testing.T, size int) (*daemontest.Daemon, string) {
	cloud := daemontest.Start(t, fmt.Sprintf("[model.m]\nsize = %d\nclients = 1\noptimizer.step = 0.1", size))
	creds := filepath.Join(t.TempDir(), "gw.json")
	must.OK(t, os.WriteFile(creds, jsonx.Marshal(cloud.Enrol("gw", transport.RoleClient)), 0o600))
	return cloud, fmt.Sprintf("upstream.creds = %q\n", creds)
}

func TestAGatewayFailsOverAndChargesEachRoundOnce(t *testing.T) {
	t.Parallel()
	url := startServers(t, 1, "").url()
	cloud, upstream := upstreamOf(t, 3)
	toml := configFor(t, "jetstream", url, "[model.m]\nsize = 3\nclients = 5\nmin_clients = 5\n"+upstream)
	first := daemontest.New(t, toml)
	leader := first.Serve()
	first.Await("leading")
	second := daemontest.Start(t, toml)
	f := startFleet(t, url, "m", time.Millisecond)
	f.awaitRound(t, 10)
	_ = leader.End(syscall.SIGKILL)
	second.Await("leading")
	f.awaitRound(t, f.round()+10)
	f.stop()
	daemontest.Eventually(t, "the cloud has taken a step for each of the gateway's", func() bool {
		return cloud.Status("m").Steps == second.Status("m").Steps
	})
	if len(f.forks) > 0 {
		t.Fatal(f.forks)
	}
}

func TestAStandbyRefusesAReloadThatItCouldNotLeadOn(t *testing.T) {
	t.Parallel()
	url := startServers(t, 1, "").url()
	withTensor := func(name string) string {
		path := filepath.Join(t.TempDir(), "start.safetensors")
		must.OK(t, modelfile.Write(path, []float64{1}, modelfile.Layout{Tensors: []modelfile.Tensor{{Name: name, Shape: []int{1}, Type: "float32"}}}))
		return modelTable("m", 1) + fmt.Sprintf("init = %q\n", path)
	}
	head, table := configFor(t, "jetstream", url, ""), withTensor("weight")
	daemontest.Start(t, head+table).Await("leading")
	standby := daemontest.Start(t, head+table)
	_, upstream := upstreamOf(t, 1)
	for want, table := range map[string]string{
		"other names or shapes":      withTensor("bias"),
		"upstream table has changed": "[model.m]\nsize = 1\nclients = 5\n" + upstream,
		"reloaded /":                 table + "budget.warn_at = 0.5",
	} {
		if verdict := standby.Reload(head + table); !strings.Contains(verdict["msg"].(string), want) {
			t.Errorf("got %v, want %q", verdict, want)
		}
	}
}
