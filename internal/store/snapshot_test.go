package store

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"slices"
	"testing"
	"time"

	"github.com/robustgd/robustgd/internal/round"
	"github.com/robustgd/robustgd/robustgd"
	"github.com/robustgd/robustgd/robustgd/optim"
)

// Whatever a state file holds, even under good checksums, it is refused or the model trains on.
func FuzzReadSnapshot(f *testing.F) {
	settings := robustgd.Settings{Size: 2, Clients: 3, Optimizer: optim.Settings{Method: "ra-tmm", Smoothness: 2, Convexity: 1}}
	gradients := func(e *robustgd.Engine) []robustgd.Gradient {
		return []robustgd.Gradient{
			{Client: "a", Round: e.Round(), Values: []float32{1, 2}},
			{Client: "b", Round: e.Round(), Values: []float32{2, 1}},
			{Client: "c", Round: e.Round(), Values: []float32{1e6, 0}},
		}
	}
	engine, err := robustgd.New(settings, nil)
	check(f, err)
	for range 12 {
		check(f, engine.Step(gradients(engine)))
	}
	seed := Snapshot{Rounds: round.State{Clients: []round.ClientState{{Name: "a", Accepted: 1}}, LeftOut: []string{"b"}}}
	seed.Engine, seed.Vectors = engine.State()
	unit, err := seed.Bytes()
	check(f, err)
	f.Add(unit)

	f.Fuzz(func(t *testing.T, data []byte) {
		if data = bytes.Clone(data); len(data) >= headerSize+crc32.Size {
			end := len(data) - crc32.Size
			binary.LittleEndian.PutUint32(data[32:], crc32.ChecksumIEEE(data[:32]))
			binary.LittleEndian.PutUint32(data[end:], crc32.Checksum(data[:end], castagnoli))
		}
		snapshot, err := ReadSnapshot(bytes.NewReader(data), int64(len(data)))
		if err != nil {
			return
		}
		engine, _, err := robustgd.Restore(settings, snapshot.Engine, snapshot.Vectors)
		if err != nil || engine.Paused() {
			return
		}
		round.NewCollector(engine.Plan().Round).Restore(snapshot.Rounds, snapshot.Rounds.Clients)
		before := engine.Round()
		if engine.Step(gradients(engine)) == nil && engine.Status().Round != before+1 {
			t.Fatalf("round %d follows %d", engine.Round(), before)
		}
	})
}

// BenchmarkSave reports the quickest save too, which a busy machine disturbs least.
func BenchmarkSave(b *testing.B) {
	for _, size := range []int{1000, 1_000_000, 25_000_000} {
		for _, sync := range []bool{false, true} {
			b.Run(fmt.Sprintf("%d/sync=%v", size, sync), func(b *testing.B) {
				slots, s := Folder(b.TempDir()).Slots("m"), &Snapshot{Vectors: map[string][]float64{ModelVector: slices.Repeat([]float64{1}, size)}}
				if err := slots.Create(s); err != nil {
					b.Fatal(err)
				}
				quickest := time.Hour
				for b.Loop() {
					began := time.Now()
					if err := slots.Save(s, func(int64) bool { return sync }); err != nil {
						b.Fatal(err)
					}
					quickest = min(quickest, time.Since(began))
				}
				b.ReportMetric(quickest.Seconds()*1000, "quickest-ms")
			})
		}
	}
}
