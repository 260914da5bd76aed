package e2e

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/robustgd/robustgd/daemon"
	"github.com/robustgd/robustgd/internal/daemontest"
)

func sensorsPreset(t testing.TB) *daemontest.Daemon {
	preset, err := os.ReadFile("../cmd/robustgd/presets/sensors.toml")
	must(t, err)
	toml := strings.NewReplacer(`"127.0.0.1:4222"`, `"127.0.0.1:0"`, `mqtt = "127.0.0.1:1883"`, "anonymous = true", "model.sensors", "model.m").Replace(string(preset))
	return daemontest.New(t, toml)
}

func playSensors(t testing.TB, p *daemontest.Peer) {
	gradient := make([]float32, 50)
	params := p.Params("m", "sensor-0")
	for client := range 200 {
		for i, x := range params.Values {
			gradient[i] = x - 1 + float32(rand.NormFloat64())
		}
		if err := send(p, fmt.Sprint("sensor-", client), params.Round, gradient); err != nil {
			t.Error(err)
		}
	}
}

func TestCheckKnowsWhatTheSensorsPresetWrites(t *testing.T) {
	d := sensorsPreset(t)
	d.Serve()
	p := dial(t, d)
	for round := range uint64(30) {
		playSensors(t, p)
		daemontest.Eventually(t, "the round closes", func() bool { return p.Params("m", "sensor-0").Round > round })
	}
	slot, err := os.Stat(filepath.Join(d.Config.StateDir, "models", "m", "slot-0"))
	must(t, err)
	if estimate := daemon.StateBytes(d.Config); slot.Size() > estimate*11/10 || slot.Size() < estimate/2 {
		t.Errorf("the state has %d bytes, and check expects %d", slot.Size(), estimate)
	}
	if out := d.Command("check"); !regexp.MustCompile(`Flash writes .* about \d+ MB a day at any pace`).MatchString(out) {
		t.Error(out)
	}
}

// BenchmarkSensorsWrites reports what the kernel sends to the disk for the preset's whole fleet, at several paces.
// The first fifth of the time is left out, since a new model makes many checkpoints.
func BenchmarkSensorsWrites(b *testing.B) {
	var running sync.WaitGroup
	for _, every := range []time.Duration{100 * time.Millisecond, 5 * time.Second, 15 * time.Second, 30 * time.Second} {
		d := sensorsPreset(b)
		process := d.Serve()
		p := dial(b, d)
		running.Go(func() {
			ticks := time.Tick(every)
			play := func(long time.Duration) {
				for end := time.Now().Add(long); time.Now().Before(end); <-ticks {
					playSensors(b, p)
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
