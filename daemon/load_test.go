package daemon_test

import (
	"fmt"
	"slices"
	"sync"
	"testing"

	"github.com/robustgd/robustgd/internal/daemontest"
	"github.com/robustgd/robustgd/transport"
)

func TestAWholeFleetSendingAtOnceLosesNothing(t *testing.T) {
	for _, c := range []struct{ clients, size int }{{1000, 1000}, {100, 262_000}} {
		if testing.Short() {
			c.clients /= 4
		}
		d, watcher := startOpen(t, fmt.Sprintf("size = %d\nclients = %d\nmin_clients = %[2]d", c.size, c.clients))
		params, gradient, peers := watcher.Watch("m.params"), slices.Repeat([]float32{1}, c.size), make([]*daemontest.Peer, c.clients)
		for i := range peers {
			peers[i] = daemontest.Dial(t, transport.Credentials{URL: d.URL()})
		}
		for round := range uint64(2) {
			var sending sync.WaitGroup
			for i, p := range peers {
				sending.Go(func() {
					if err := sendUnacknowledged(p, fmt.Sprint("c", i), round, gradient, c.size); err != nil {
						t.Error(err)
					}
				})
			}
			sending.Wait()
			watcher.AwaitRound(params, round+1)
		}
		if s := d.Status("m"); s.Steps != 2 || s.KnownClients != c.clients || len(s.Clients) != min(c.clients, 200) {
			t.Fatalf("%+v: %d steps, %d clients known, %d listed", c, s.Steps, s.KnownClients, len(s.Clients))
		}
		d.Stop()
	}
}
