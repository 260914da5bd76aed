package daemon

import (
	"github.com/robustgd/robustgd/config"
	"github.com/robustgd/robustgd/internal/store"
)

// StateBytes estimates what one round of each model writes.
func StateBytes(cfg *config.Config) (bytes int64) {
	const (
		page      = 4096
		perClient = 200 // its counts, its rhythm and its account, compressed
		sketched  = 256 // values of a client's recent gradients
	)
	for _, m := range cfg.Models {
		vectors := m.Plan.Optimizer.Memory(m.Size) + 8*int64(m.Size)
		clients := int64(m.Plan.Round.Clients) * (perClient + 8*int64(min(m.Size, sketched)))
		bytes += (vectors+clients)/page*page + page
	}
	return bytes
}

// DailyWrites estimates the most that reaches the state folder's disk in a day. It is 0 where no limit holds.
func DailyWrites(cfg *config.Config) int64 {
	if cfg.JetStream || cfg.SyncAlways {
		return 0
	}
	// No minute goes without a sync. Linux adds a copy if an unsynced save stays the newest for half a minute,
	// unless that is in memory.
	state, copiesAMinute := StateBytes(cfg), int64(2)
	if cfg.SparesFlash() && state <= store.MaxInMemory {
		copiesAMinute = 1
	}
	return cfg.DailyWrites + max(0, copiesAMinute*24*60*state-int64(store.SavesShare*float64(cfg.DailyWrites)))
}
