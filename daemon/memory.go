package daemon

import (
	"fmt"
	"os"
	"runtime/debug"

	"github.com/KimMachineGun/automemlimit/memlimit"

	"github.com/robustgd/robustgd/config"
	"github.com/robustgd/robustgd/daemon/internal/access"
	"github.com/robustgd/robustgd/daemon/internal/httpapi"
	"github.com/robustgd/robustgd/daemon/internal/model"
	"github.com/robustgd/robustgd/daemon/internal/natsbus"
	"github.com/robustgd/robustgd/daemon/internal/params"
	"github.com/robustgd/robustgd/internal/broker"
	"github.com/robustgd/robustgd/internal/logs"
)

const (
	// codeMemory is the binary's resident pages, and idleMemory the heap of the runtime and the broker.
	codeMemory, idleMemory = 24 << 20, 4 << 20
	// garbageMemory is what may pile up between two collections.
	garbageMemory = 12 << 20
	// connectionMemory is the broker's buffers and goroutines for one client.
	connectionMemory = 128 << 10
	// httpConnectionMemory is the same for HTTP, with TLS and a small body.
	httpConnectionMemory = 96 << 10
	// inFlightMemory is the most that a client of ours has under way at once.
	inFlightMemory = 1 << 20
	// rosterMemory holds as many clients as a model remembers, with their share of garbage.
	rosterMemory = 104 << 20
	// historyMemory holds a history of rounds with the most figures, and its encoding.
	historyMemory = 8 << 20
	// largestMessage is the embedded broker's payload limit, and the default of any other.
	largestMessage = 1 << 20
)

// Memory returns the bytes that the daemon needs for a config with a fleet that behaves, and those
// that it stays within whatever clients do. The embedded broker's connections beyond a round's clients come on top.
func Memory(cfg *config.Config) (usual, most int64) {
	usual = codeMemory + idleMemory + garbageMemory
	var extra, largestState int64
	for _, m := range cfg.Models {
		rules, vector := m.Plan.Round, 4*int64(m.Size)
		clients := int64(rules.Clients)
		usual += m.Plan.Memory() + (clients+2)*vector // the gradients, and the parameters of two rounds
		if m.Gateway {                                // the uplink's copies of the parameters and the aggregate
			usual += 2 * vector
		}
		if difference := m.Plan.DifferenceSize(); difference > 0 { // each round's payloads, and its frame
			usual += 3 * difference
			extra += 2 * int64(params.Capacity(rules.Tolerate)-2) * difference
		}
		if m.Gateway { // the point to which the uplink adds a difference, if the upstream sends those
			usual += vector
		}
		extra += int64(rules.Slots()-rules.Clients+params.Capacity(rules.Tolerate)-2)*vector + model.QueueBytes + rosterMemory
		if vector/2 < largestMessage || m.Plan.Compression != "" && vector/8 < largestMessage { // whole gradients, in the fewest bits, get in beside unfinished ones
			extra += clients * vector
		}
		// An evaluator's model, and a best one in float64 on its way to the store.
		if evaluated := 3 * vector; m.Evaluation.Metric != "" {
			usual, extra = usual+evaluated, extra+(params.MaxLent-1)*vector
		} else if !m.Gateway {
			extra += (params.MaxLent + 1) * vector
		}
		extra += historyMemory
		if cfg.NATS.URL == "" {
			usual += clients * (connectionMemory + min(vector, inFlightMemory))
		}
		largestState = max(largestState, 2*vector)
	}
	if cfg.NATS.URL == "" {
		extra += access.Backlog(cfg) + broker.BacklogSlack
	} else {
		extra += natsbus.PendingBytes(cfg)
	}
	if cfg.HTTP.Listen != "" { // JSON is held beside its values
		extra += int64(httpConnections(cfg))*httpConnectionMemory + 2*httpapi.BufferedBytes
		if cfg.NATS.URL != "" {
			extra += access.MaxKeptLogins * connectionMemory
		}
	}
	return usual, usual + extra + natsbus.MaxDownloads*largestState
}

// memoryLimit returns the most memory that this process can have, and whose limit that is. It is 0 if none is known.
// Neither source needs /proc/meminfo, which the unit's sandbox hides.
func memoryLimit() (bytes int64, whose string) {
	machine, _ := memlimit.FromSystem()
	if cgroup, err := memlimit.FromCgroup(); err == nil && (cgroup < machine || machine == 0) {
		return int64(cgroup), "the limit of this cgroup (MemoryMax, or the container's)"
	}
	return int64(machine), "this machine's memory"
}

// CheckMemory refuses a config that this process has too little memory for, even with a fleet that behaves.
func CheckMemory(cfg *config.Config) error {
	usual, _ := Memory(cfg)
	if limit, whose := memoryLimit(); limit > 0 && usual > limit {
		return fmt.Errorf("the config needs %d MB of memory, and %s is %d MB: lower size or clients, or give the daemon more", usual/1e6, whose, limit/1e6)
	}
	return nil
}

// checkMemory also warns of a limit that clients who misbehave could drive the daemon into.
func (d *daemon) checkMemory(cfg *config.Config) error {
	err := CheckMemory(cfg)
	_, most := Memory(cfg)
	if limit, whose := memoryLimit(); err == nil && limit > 0 && most > limit {
		d.log.Warn(fmt.Sprintf("clients that misbehave can make the daemon use %d MB of memory, and %s is %d MB", most/1e6, whose, limit/1e6),
			logs.Event("memory_tight"))
	}
	return err
}

// FitCollector sets the garbage collector of the process for a config, unless GOGC or GOMEMLIMIT do. By default
// garbage may grow as large as the heap, which would double the memory of a large model.
func FitCollector(cfg *config.Config) {
	if os.Getenv("GOGC") != "" || os.Getenv("GOMEMLIMIT") != "" {
		return
	}
	heap := int64(idleMemory) // with the smallest fleet that closes a round
	for _, m := range cfg.Models {
		heap += m.Plan.Memory() + int64(m.Plan.Round.MinClients)*(4*int64(m.Size)+connectionMemory)
	}
	_, most := Memory(cfg)
	debug.SetGCPercent(int(max(100*garbageMemory/heap, 1)))
	debug.SetMemoryLimit(most - codeMemory)
}
