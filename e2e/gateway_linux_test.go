package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/robustgd/robustgd/internal/admin"
	"github.com/robustgd/robustgd/internal/daemontest"
	"github.com/robustgd/robustgd/internal/jsonx"
	"github.com/robustgd/robustgd/internal/must"
	"github.com/robustgd/robustgd/transport"
)

// upstreamOf enrols a gateway, and returns the key that joins it to the cloud.
func upstreamOf(t *testing.T, cloud *daemontest.Daemon, name string) string {
	creds := filepath.Join(t.TempDir(), "upstream.json")
	must.OK(t, os.WriteFile(creds, jsonx.Marshal(cloud.Enrol(name, transport.RoleClient)), 0o600))
	return fmt.Sprintf("upstream.creds = %q", creds)
}

func TestAKilledGatewayChargesEachRoundOnce(t *testing.T) {
	t.Parallel()
	const rounds = 200
	run := func(kills uint64) (admin.Status, float32) {
		cloud := prepare(t, "", fmt.Sprintf("size = 1\nclients = 1\nrounds = %d\noptimizer.step = 0.01", rounds))
		cloud.Serve()
		gateway := prepare(t, "anonymous = true", "size = 1\nclients = 3\nmin_clients = 3\n"+upstreamOf(t, cloud, "gw"))
		process := gateway.Serve()

		var devices errgroup.Group
		var final [3][]float32
		for i, target := range []float32{1, 2, 1e6} {
			creds := transport.Credentials{URL: gateway.URL(), User: fmt.Sprint("device-", i)}
			devices.Go(func() (err error) {
				final[i], err = runDevice(t.Context(), creds, func(gradient, params []float32) {
					time.Sleep(time.Millisecond) // or the run may be over between two looks at it
					gradient[0] = params[0] - target
				})
				return err
			})
		}
		for kill := range kills {
			daemontest.Eventually(t, "training goes on", func() bool { return cloud.Status("m").Round > kill*rounds/kills })
			_ = process.End(syscall.SIGKILL)
			process = gateway.Serve()
		}
		must.OK(t, devices.Wait())
		return gateway.Status("m"), final[0][0]
	}
	calm, want := run(0)
	killed, got := run(5)
	if calm.Spent == 0 || killed.Spent != calm.Spent || killed.Steps != rounds || got != want {
		t.Errorf("%d steps to %v with %v spent, and undisturbed %d to %v with %v", killed.Steps, got, killed.Spent, calm.Steps, want, calm.Spent)
	}
}
