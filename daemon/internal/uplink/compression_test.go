package uplink_test

import (
	"context"
	"fmt"
	"iter"
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/robustgd/robustgd/internal/admin"
	"github.com/robustgd/robustgd/internal/daemontest"
	"github.com/robustgd/robustgd/internal/jsonx"
	"github.com/robustgd/robustgd/internal/must"
	"github.com/robustgd/robustgd/transport"
	"github.com/robustgd/robustgd/transport/client"
)

// compressedSize takes several frames on NATS, even in four bits.
const compressedSize = 130_001

// member is a Go client that a test moves on round by round.
type member struct {
	*client.Round
	next func() (*client.Round, error, bool)
}

func joinOver(ctx context.Context, t *testing.T, over string, creds transport.Credentials) *member {
	c, err := client.Connect(ctx, "m", only(over, creds), nil)
	must.OK(t, err)
	next, stop := iter.Pull2(c.Rounds(ctx))
	t.Cleanup(func() {
		stop()
		c.Close()
	})
	return &member{next: next}
}

func only(over string, creds transport.Credentials) transport.Credentials {
	if over == "http" {
		creds.URL = ""
	}
	return creds
}

// The guard's probes go to and fro between the good model and the suspect one, which no difference connects.
func TestEveryTierHoldsThePublishedPointThroughADivergence(t *testing.T) {
	for _, over := range []string{"nats", "http"} {
		t.Run(over, func(t *testing.T) {
			t.Parallel()
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			model := fmt.Sprintf("http = {listen = '127.0.0.1:0', tls = false}\n[model.m]\nsize = %d\naggregator = 'mean'\ncompression = '4bit'\n", compressedSize)
			cloud, creds := daemontest.Start(t, model+"clients = 2\nmin_clients = 2\noptimizer.step = 51"), filepath.Join(t.TempDir(), "gw.json")
			must.OK(t, os.WriteFile(creds, jsonx.Marshal(only(over, cloud.Enrol("gw", transport.RoleClient))), 0o600))
			gateway := daemontest.Start(t, model+fmt.Sprintf("clients = 2\nupstream.creds = %q", creds))
			reader := cloud.Enrol("reader", transport.RoleMonitor)
			members := []*member{
				joinOver(ctx, t, over, cloud.Enrol("a", transport.RoleClient)),
				joinOver(ctx, t, over, gateway.Enrol("b", transport.RoleClient)), joinOver(ctx, t, over, gateway.Enrol("c", transport.RoleClient)),
			}

			var probes int
			var loss float64
			for round := range uint64(12) {
				var err error
				for _, m := range members {
					m.Round, err, _ = m.next()
					must.OK(t, err)
				}
				published, err, _ := joinOver(ctx, t, "http", reader).next()
				must.OK(t, err)
				if round > 0 && slices.Max(published.Params) == 0 {
					probes++
				}
				for _, m := range members {
					if m.Number != round || !slices.Equal(m.Params, published.Params) {
						t.Fatalf("a client's round %d is not the cloud's round %d", m.Number, published.Number)
					}
					loss = 0
					for j := range m.Params {
						m.Params[j] -= float32(math.Sin(float64(j)))
						loss += float64(m.Params[j]*m.Params[j]) / compressedSize
					}
					must.OK(t, m.SendWithLoss(ctx, m.Params, loss))
				}
			}
			if probes < 2 || loss > 0.1 || members[0].Difference == nil || members[1].Difference == nil {
				t.Errorf("the start came again %d times and the loss is %v, or differences have not come back", probes, loss)
			}
		})
	}
}

func TestEveryTierHoldsExactlyThePublishedPoint(t *testing.T) {
	for _, over := range []string{"nats", "http"} {
		t.Run(over, func(t *testing.T) {
			t.Parallel()
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			model := func(compression, keys string) string {
				return fmt.Sprintf("http = {listen = '127.0.0.1:0', tls = false}\n[model.m]\nsize = %d\naggregator = 'mean'\ncompression = %q\n%s",
					compressedSize, compression, keys)
			}
			const cloudKeys = "clients = 1\noptimizer = {method = 'gd', eta = 0.5}\n"
			cloud, creds := daemontest.Start(t, model("4bit", cloudKeys)), filepath.Join(t.TempDir(), "gw.json")
			must.OK(t, os.WriteFile(creds, jsonx.Marshal(only(over, cloud.Enrol("gw", transport.RoleClient))), 0o600))
			gateway := daemontest.Start(t, model("4bit", fmt.Sprintf("clients = 2\nupstream.creds = %q", creds)))
			reader := cloud.Enrol("reader", transport.RoleMonitor)
			devices := []*member{
				joinOver(ctx, t, over, gateway.Enrol("a", transport.RoleClient)), joinOver(ctx, t, over, gateway.Enrol("b", transport.RoleClient)),
			}

			// advance takes the devices to the next round, and compares it with the cloud's in float32.
			advance := func(asDifference bool) {
				t.Helper()
				var waiting errgroup.Group // each may have to send its gradient again
				for _, d := range devices {
					waiting.Go(func() (err error) {
						d.Round, err, _ = d.next()
						return err
					})
				}
				must.OK(t, waiting.Wait())
				whole := joinOver(ctx, t, "http", reader)
				published, err, _ := whole.next()
				must.OK(t, err)
				for _, d := range devices {
					if d.Number != published.Number || !slices.Equal(d.Params, published.Params) || (d.Difference != nil) != asDifference {
						t.Fatalf("round %d came in %d payloads, and the cloud is at round %d", d.Number, len(d.Difference), published.Number)
					}
				}
			}
			train := func(rounds int, asDifference bool) {
				t.Helper()
				for range rounds {
					for _, d := range devices {
						for j := range d.Params { // which are the caller's to change
							d.Params[j] -= float32(math.Sin(float64(j)))
						}
						must.OK(t, d.Send(ctx, d.Params))
					}
					advance(asDifference)
				}
			}
			advance(false)
			train(3, true)
			if up := cloud.Status("m").Exposure; !(up > 0.05*math.Sqrt(compressedSize/2)) {
				t.Errorf("the gateway's aggregates have lost %v, so they were not compressed", up)
			}
			cloud.Reload(model("none", cloudKeys))
			train(2, false)
			cloud.Reload(model("bfloat16", cloudKeys))
			train(1, false)
			train(2, true)

			operator := cloud.Admin()
			defer operator.Close()
			_, err := operator.Control(ctx, "m", admin.ControlRequest{Action: admin.Rollback, To: new(uint64(0))})
			must.OK(t, err)
			train(1, false)
			train(1, true)
			gateway.Reload(model("none", fmt.Sprintf("clients = 2\nupstream.creds = %q", creds)))
			train(2, false)
		})
	}
}
