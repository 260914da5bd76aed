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
	// Beyond the rate, a minute has one sync, and Linux writes the other two slots back every half minute,
	// unless they are in memory. It does so sooner for a large state.
	state, savesAMinute := StateBytes(cfg), int64(5)
	if cfg.SparesFlash() && state <= store.MaxInMemory {
		savesAMinute = 1
	} else if state > 1<<20 {
		savesAMinute = 10
	}
	rest := cfg.DailyWrites / 5 // checkpoints, the history and the roster
	return max(cfg.DailyWrites, savesAMinute*24*60*state) + rest
}
