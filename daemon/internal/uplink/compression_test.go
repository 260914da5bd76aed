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
	must(t, err)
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
			must(t, os.WriteFile(creds, jsonx.Marshal(only(over, cloud.Enrol("gw", transport.RoleClient))), 0o600))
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
				must(t, waiting.Wait())
				whole := joinOver(ctx, t, "http", reader)
				published, err, _ := whole.next()
				must(t, err)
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
						must(t, d.Send(ctx, d.Params))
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
			must(t, err)
			train(1, false)
			train(1, true)
			gateway.Reload(model("none", fmt.Sprintf("clients = 2\nupstream.creds = %q", creds)))
			train(2, false)
		})
	}
}
