package e2e

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/robustgd/robustgd/internal/daemontest"
)

// BenchmarkSensorsWrites reports what the kernel sends to the disk for the preset's whole fleet, at several paces.
// The first fifth of the time is left out, since a new model makes many checkpoints.
func BenchmarkSensorsWrites(b *testing.B) {
	preset, err := os.ReadFile("../cmd/robustgd/presets/sensors.toml")
	must(b, err)
	toml := strings.NewReplacer(`"127.0.0.1:4222"`, `"127.0.0.1:0"`, `mqtt = "127.0.0.1:1883"`, "anonymous = true", "model.sensors", "model.m").Replace(string(preset))
	var running sync.WaitGroup
	for _, every := range []time.Duration{100 * time.Millisecond, 5 * time.Second, 15 * time.Second, 30 * time.Second} {
		d := daemontest.New(b, toml)
		process := d.Serve()
		p := dial(b, d)
		running.Go(func() {
			gradient, ticks := make([]float32, 50), time.Tick(every)
			play := func(long time.Duration) {
				for end := time.Now().Add(long); time.Now().Before(end); <-ticks {
					params := p.Params("m", "sensor-0")
					for client := range 200 {
						for i, x := range params.Values {
							gradient[i] = x - 1 + float32(rand.NormFloat64())
						}
						if err := send(p, fmt.Sprint("sensor-", client), params.Round, gradient); err != nil {
							b.Error(err)
						}
					}
				}
			}
			play(*wearFor / 5)
			before, began := measure(b, process), time.Now()
			play(*wearFor * 4 / 5)
			perDay := float64(measure(b, process).written-before.written) * 24 / time.Since(began).Hours()
			slot, _ := os.Stat(filepath.Join(d.Config.StateDir, "models", "m", "slot-0"))
			b.Logf("a round every %v: %d steps, a state of %d bytes, %.2f GB a day", every, d.Status("m").Steps, slot.Size(), perDay/1e9)
		})
	}
	running.Wait()
}
