package daemon

import (
	"github.com/robustgd/robustgd/config"
	"github.com/robustgd/robustgd/daemon/trainer"
	"github.com/robustgd/robustgd/transport/broker"
)

const (
	// codeMemory is the part of the binary that is resident, and that the Go runtime does not count.
	codeMemory = 20 << 20
	// spareMemory covers the runtime, the records of known clients, and messages on their way.
	spareMemory = 48 << 20
	// connectionMemory is the broker's buffers and goroutines for one client.
	connectionMemory = 128 << 10
	// largestMessage is the embedded broker's payload limit, and the default of any other.
	largestMessage = 1 << 20
)

// Memory returns the bytes that the daemon stays within on a config, whatever its tolerated clients do.
// A quiet fleet needs less.
func Memory(cfg *config.Config) int64 {
	total := int64(codeMemory + spareMemory)
	for _, m := range cfg.Models {
		rules, vector := m.Plan.Round, 4*int64(m.Size)
		slots := int64(rules.Slots())
		if vector/2 < largestMessage { // whole gradients, even in float16, get in beside unfinished ones
			slots += int64(rules.Clients)
		}
		total += m.Plan.Memory() + (slots+1)*vector + trainer.QueueBytes
		if m.Gateway { // the uplink's copies of the parameters and the aggregate
			total += 2 * vector
		}
		if cfg.NATS.URL == "" {
			total += int64(rules.Clients)*connectionMemory + int64(rules.Tolerate)*broker.MaxPending/2
		}
	}
	return total
}

// GCPercent returns a setting for [runtime/debug.SetGCPercent] that allows about the same garbage whatever the
// model's size. Go's default would double the memory of a large model, whose vectors cost nothing to scan.
func GCPercent(cfg *config.Config) int {
	const garbage, leastLive = 12 << 20, 4 << 20
	live := int64(leastLive)
	for _, m := range cfg.Models {
		live += m.Plan.Memory() + roundBytes(m)
	}
	return int(max(100*garbage/live, 3))
}
