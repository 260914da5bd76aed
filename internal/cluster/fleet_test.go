package cluster_test

import (
	"context"
	"hash/crc32"
	"log/slog"
	"sync"
	"testing"
	"time"

	"github.com/robustgd/robustgd/internal/daemontest"
	"github.com/robustgd/robustgd/internal/simd"
	"github.com/robustgd/robustgd/transport"
	"github.com/robustgd/robustgd/transport/client"
)

// gradientOf never settles, so that a step which was lost or repeated shows in every later round. Mallory lies in spells.
func gradientOf(who int, round uint64, params, into []float32) {
	for i, p := range params {
		noise := (round*2654435761 + uint64(i)*40503 + uint64(who)*97) * 0x9E3779B97F4A7C15 >> 54
		if into[i] = p/100 + float32(noise)/1024; clientNames[who] == "mallory" && round%150 >= 140 {
			into[i] *= 1e4
		}
	}
}

// fleet is one model's clients, and all that they or a witness have been shown.
type fleet struct {
	stop func()

	mu     sync.Mutex
	shown  map[uint64]uint32 // a checksum of each round's first frame
	forks  []uint64
	newest uint64
}

// startFleet runs the Go client, unchanged. Each takes pace to compute a gradient.
func startFleet(t testing.TB, url, model string, pace time.Duration) *fleet {
	ctx, cancel := context.WithCancel(t.Context())
	var clients sync.WaitGroup
	f := &fleet{shown: map[uint64]uint32{}, stop: func() { cancel(); clients.Wait() }}
	t.Cleanup(f.stop)
	for who, name := range clientNames {
		clients.Go(func() {
			if err := f.play(ctx, credentials(url, name), model, who, pace); ctx.Err() == nil && err != nil {
				t.Errorf("client %s of %s: %v", name, model, err)
			}
		})
	}
	return f
}

func (f *fleet) play(ctx context.Context, creds transport.Credentials, model string, who int, pace time.Duration) error {
	c, err := client.Connect(ctx, model, creds, &client.Options{Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		return err
	}
	defer c.Close()
	var gradient []float32
	for round, err := range c.Rounds(ctx) {
		if err != nil {
			return err
		}
		f.see(round.Number, round.Params)
		gradient = append(gradient[:0], round.Params...)
		gradientOf(who, round.Number, round.Params, gradient)
		time.Sleep(pace)
		if err := round.Send(ctx, gradient); err != nil {
			return err
		}
	}
	return nil
}

func (f *fleet) see(round uint64, params []float32) {
	sum := crc32.ChecksumIEEE(simd.Bytes(params[:min(len(params), 1<<16)]))
	f.mu.Lock()
	defer f.mu.Unlock()
	if earlier, seen := f.shown[round]; seen && earlier != sum {
		f.forks = append(f.forks, round)
	}
	f.shown[round], f.newest = sum, max(f.newest, round)
}

func (f *fleet) round() uint64 {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.newest
}

func (f *fleet) awaitRound(t testing.TB, round uint64) {
	t.Helper()
	daemontest.Eventually(t, "training goes on", func() bool { return f.round() >= round })
}
