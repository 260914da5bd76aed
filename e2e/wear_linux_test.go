package e2e

import (
	"flag"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"
)

var wearFor = flag.Duration("wear", time.Hour, "how long BenchmarkDiskWrites runs")

// BenchmarkDiskWrites reports what the kernel sends to the disk for daemons that run side by side at fixed paces.
func BenchmarkDiskWrites(b *testing.B) {
	var running sync.WaitGroup
	for _, c := range []struct {
		size  int
		every time.Duration
	}{{50, time.Second}, {50, 20 * time.Millisecond}, {1_000_000, 5 * time.Minute}, {1_000_000, time.Second}} {
		d := prepare(b, "anonymous = true", fmt.Sprintf("size = %d\nclients = 1\noptimizer.step = 0.001", c.size))
		process := d.Serve()
		p, before := dial(b, d), measure(b, process)
		running.Go(func() {
			gradient, ticks := slices.Repeat([]float32{1}, c.size), time.Tick(c.every)
			for range *wearFor / c.every {
				if err := send(p, "a", p.Params("m", "a").Round, gradient); err != nil {
					b.Error(err)
				}
				<-ticks
			}
			// Pages that are still waiting to be written back count as written.
			written := float64(measure(b, process).written - before.written)
			b.Logf("%d values, a round every %v: %d steps, %.1f MB written, or %.2f GB a day",
				c.size, c.every, d.Status("m").Steps, written/1e6, written/1e9*24/wearFor.Hours())
		})
	}
	running.Wait()
}
