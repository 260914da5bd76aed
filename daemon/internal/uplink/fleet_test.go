package uplink_test

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/robustgd/robustgd/internal/daemontest"
	"github.com/robustgd/robustgd/transport"
	"github.com/robustgd/robustgd/transport/client"
)

// keepAnswering runs a client that takes a while over each gradient, until the test ends.
func keepAnswering(t *testing.T, model string, creds transport.Credentials, takes time.Duration) {
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() {
		if err := answerRounds(t.Context(), model, creds, takes); t.Context().Err() == nil {
			t.Errorf("%s ended: %v", creds.User, err)
		}
	})
}

func answerRounds(ctx context.Context, model string, creds transport.Credentials, takes time.Duration) error {
	c, err := client.Connect(ctx, model, creds, &client.Options{Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		return err
	}
	defer c.Close()
	for round, err := range c.Rounds(ctx) {
		if err == nil {
			time.Sleep(takes)
			err = round.Send(ctx, slices.Repeat([]float32{1}, len(round.Params)))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func TestASlowGatewayGetsIntoRoundsThatRaceAheadWithoutIt(t *testing.T) {
	for _, size := range []int{2, transport.MaxFrameValues + 1} {
		t.Run(fmt.Sprint(size), func(t *testing.T) {
			s := newSite(t, fmt.Sprintf("size = %d\nclients = 2\nmin_clients = 1\ntimeout = '1s'\noptimizer.step = 1", size), "")
			s.gateway.Configure(s.gatewayConfig(fmt.Sprint("size = ", size)))
			keepAnswering(t, "top", s.cloud.Enrol("quick", transport.RoleClient), 5*time.Millisecond)
			daemontest.Eventually(t, "the cloud goes on alone", func() bool { return s.cloud.Status("top").Round > 3 })

			s.startGateway()
			for _, name := range []string{"a", "b", "c"} {
				keepAnswering(t, "m", transport.Credentials{URL: s.gateway.URL(), User: name}, 40*time.Millisecond)
			}
			taken := func() uint64 { return s.cloud.Status("top").Clients["gw"].Accepted }
			daemontest.Eventually(t, "the cloud waits for the gateway", func() bool { return taken() >= 5 })
			s.restartGateway()
			before := taken()
			daemontest.Eventually(t, "training resumes", func() bool { return taken() >= before+5 })
		})
	}
}
