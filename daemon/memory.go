package daemon

import (
	"github.com/robustgd/robustgd/config"
	"github.com/robustgd/robustgd/daemon/trainer"
	"github.com/robustgd/robustgd/internal/broker"
)

const (
	// baseMemory is the resident code, the runtime and the broker.
	baseMemory = 28 << 20
	// connectionMemory is the broker's buffers and goroutines for one client.
	connectionMemory = 128 << 10
	// inFlightMemory is the most that a client of ours has under way at once.
	inFlightMemory = 1 << 20
	// rosterMemory holds as many clients as a model remembers, with their share of garbage.
	rosterMemory = 48 << 20
	// largestMessage is the embedded broker's payload limit, and the default of any other.
	largestMessage = 1 << 20
)

// Memory returns the bytes that the daemon needs for a config with a fleet that behaves, and those
// that it stays near whatever the tolerated clients do.
func Memory(cfg *config.Config) (usual, most int64) {
	usual = baseMemory + garbageMemory
	var extra int64
	for _, m := range cfg.Models {
		rules, vector := m.Plan.Round, 4*int64(m.Size)
		clients := int64(rules.Clients)
		usual += m.Plan.Memory() + (clients+1)*vector + min(vector, 4*trainer.CachedValues)
		if m.Gateway { // the uplink's copies of the parameters and the aggregate
			usual += 2 * vector
		}
		extra += (int64(rules.Slots())-clients)*vector + trainer.QueueBytes + rosterMemory
		if vector/2 < largestMessage { // whole gradients, even in float16, get in beside unfinished ones
			extra += clients * vector
		}
		if cfg.NATS.URL == "" {
			usual += clients * (connectionMemory + min(vector, inFlightMemory))
			extra += int64(max(rules.Tolerate, 1)) * broker.MaxPending * 3 / 4 // for those who refuse to read
		}
	}
	return usual, usual + extra
}
