package daemon

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// garbageMemory is what may pile up between two collections, unless a large fleet makes each of them dear.
const garbageMemory = 12 << 20

// TuneCollector keeps the process's garbage in proportion to what a collection has to scan, unless GOGC is set.
// Go's default follows the whole heap. That would double the memory of a large model, whose vectors cost nothing
// to scan, and collect for a small one many times a second.
func TuneCollector() {
	if os.Getenv("GOGC") == "" {
		retune(100)
	}
}

func retune(percent uint64) {
	const smallestHeap = 4 << 20 // below which the runtime does not go
	heap := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/total:bytes"}}
	metrics.Read(heap)
	live, scanned := max(heap[0].Value.Uint64(), smallestHeap), heap[1].Value.Uint64()
	// Each change stops the world, so small ones are not worth making.
	if want := max(100*max(garbageMemory, scanned)/live, 1); 4*want < 3*percent || 3*want > 4*percent {
		debug.SetGCPercent(int(want))
		percent = want
	}
	runtime.AddCleanup(new(*byte), retune, percent) // after the next collection
}
