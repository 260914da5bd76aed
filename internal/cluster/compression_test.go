package cluster_test

import (
	"context"
	"fmt"
	"iter"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/robustgd/robustgd/internal/codec"
	"github.com/robustgd/robustgd/internal/daemontest"
	"github.com/robustgd/robustgd/internal/must"
	"github.com/robustgd/robustgd/transport/client"
)

// The step is far too large, so the takeovers fall among the guard's probes, and then in sound training.
func TestACompressedRoundKeepsItsValuesAcrossTakeovers(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	url := startServers(t, 1, "").url()
	toml := configFor(t, "jetstream", url, fmt.Sprintf("[model.m]\nsize = %d\nclients = 1\ncompression = '4bit'\noptimizer.step = 51\n", codec.MinValues+1))
	leader := daemontest.Start(t, toml)
	leader.Await("leading")
	c, err := client.Connect(ctx, "m", credentials(url, "a"), nil)
	must.OK(t, err)
	defer c.Close()
	next, stop := iter.Pull2(c.Rounds(ctx))
	defer stop()
	whole := daemontest.Dial(t, credentials(url, "b"))

	var loss float64
	for round := range uint64(12) {
		r, err, _ := next()
		must.OK(t, err)
		if round%2 == 1 {
			standby := daemontest.Start(t, toml)
			leader.Stop()
			leader = standby
			leader.Await("leading")
		}
		if published := whole.Params("m", "b"); r.Number != round || !slices.Equal(r.Params, published.Values) {
			t.Fatalf("the client's round %d is not the leader's round %d", r.Number, published.Round)
		}
		if round > 6 && r.Difference == nil {
			t.Errorf("round %d came whole", round)
		}
		loss = 0
		for j := range r.Params {
			r.Params[j] -= float32(math.Sin(float64(j)))
			loss += float64(r.Params[j]*r.Params[j]) / codec.MinValues
		}
		must.OK(t, r.SendWithLoss(ctx, r.Params, loss))
	}
	if loss > 0.1 {
		t.Errorf("the loss is %v", loss)
	}
}
