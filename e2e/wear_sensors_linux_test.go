package e2e

import (
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/robustgd/robustgd/daemon"
	"github.com/robustgd/robustgd/internal/daemontest"
	"github.com/robustgd/robustgd/internal/must"
	"github.com/robustgd/robustgd/internal/store"
)

func sensorsPreset(t testing.TB) *daemontest.Daemon {
	preset, err := os.ReadFile("../cmd/robustgd/presets/sensors.toml")
	must.OK(t, err)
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

// stateSize returns the bytes of the newest snapshot.
func stateSize(t testing.TB, d *daemontest.Daemon) int64 {
	m := store.Folder(d.Config.StateDir).Model("m")
	_, _, err := m.Load()
	if err != nil {
		t.Error(err)
	}
	return m.Newest().Bytes
}

func TestTheSensorsPresetSparesItsDiskAsCheckSays(t *testing.T) {
	t.Parallel()
	d, began := sensorsPreset(t), time.Now()
	process := d.Serve()
	p := dial(t, d)
	for round := range uint64(30) {
		playSensors(t, p)
		daemontest.Eventually(t, "the round closes", func() bool { return p.Params("m", "sensor-0").Round > round })
	}
	// The last rounds are in memory alone, and a kill loses none of them.
	_ = process.End(syscall.SIGKILL)
	if onDisk := roundOfACopy(t, d); onDisk >= 29 && time.Since(began) < store.SyncInterval {
		t.Errorf("the disk has round %d", onDisk)
	}
	if process = d.Serve(); d.Status("m").Round != 30 {
		t.Errorf("round %d after a kill", d.Status("m").Round)
	}
	if size, estimate := stateSize(t, d), daemon.StateBytes(d.Config); size > estimate*11/10 || size < estimate/2 {
		t.Errorf("the state has %d bytes, and check expects %d", size, estimate)
	}
	if out := d.Command("check"); !strings.Contains(out, "about 500 MB a day at any pace") {
		t.Error(out)
	}

	// After a clean stop the folder alone has everything, as a replaced container needs.
	p = dial(t, d)
	for round := uint64(30); round < 40; round++ {
		playSensors(t, p)
		daemontest.Eventually(t, "the round closes", func() bool { return p.Params("m", "sensor-0").Round > round })
	}
	if must.OK(t, process.End(syscall.SIGTERM)); roundOfACopy(t, d) != 40 {
		t.Error("a clean stop left rounds in memory")
	}
}

func roundOfACopy(t *testing.T, d *daemontest.Daemon) uint64 {
	copied := t.TempDir()
	must.OK(t, os.CopyFS(copied, os.DirFS(d.Config.StateDir)))
	snapshot, _, err := store.Folder(copied).Model("m").Load()
	must.OK(t, err)
	return snapshot.Round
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
			b.Logf("a round every %v: %d steps, a state of %d bytes, %.2f GB a day", every, d.Status("m").Steps, stateSize(b, d), perDay/1e9)
		})
	}
	running.Wait()
}
