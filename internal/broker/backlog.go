package broker

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"runtime/metrics"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"go.uber.org/zap"
)

const (
	// BacklogSlack is how far the queues may grow between two checks.
	BacklogSlack = 8 << 20
	// recheckAfter spaces the checks while the broker is congested.
	recheckAfter = 20 * time.Millisecond
	// patrolEvery spaces the checks for what clients queue by themselves, such as answers to pings.
	patrolEvery = 200 * time.Millisecond
)

// backlog bounds what is queued for all connections together, where the server bounds only each one's queue.
// Beyond the budget it cuts those that let broadcasts pile up. If that is not enough, the rest is what clients
// have asked for, and the broker is congested until they have read it.
type backlog struct {
	mu         sync.Mutex
	unchecked  int64 // the most that the daemon has queued since the last check
	allowed    int64 // the most that the queues can hold if they have only the daemon's messages
	broadcasts uint64
	queues     map[uint64]queueMark // by connection
	congested  bool
	checkedAt  time.Time

	heap        heap
	allocatedAt uint64 // the last check
}

// heap reads how many bytes the process has allocated in all. No queue or subscription can grow unless that does.
type heap [1]metrics.Sample

func (h *heap) allocated() uint64 {
	h[0].Name = "/gc/heap/allocs:bytes"
	metrics.Read(h[:])
	return h[0].Value.Uint64()
}

func (h *heap) grownSince(allocated uint64) bool { return h.allocated()-allocated >= BacklogSlack }

// queueMark is a queue's length at the last check, and the count of broadcasts when it was last seen to shrink.
type queueMark struct {
	bytes int
	since uint64
}

// Sending comes before each message that the daemon publishes to clients.
func (b *Broker) Sending(subject string, bytes int, broadcast bool) {
	k := &b.backlog
	k.mu.Lock()
	defer k.mu.Unlock()
	// Copies that were not counted show in what the process has allocated.
	const largeReply = 1 << 10
	if k.unchecked >= BacklogSlack || bytes >= largeReply && k.heap.grownSince(k.allocatedAt) {
		b.checkQueues()
	}
	copies, receivers := b.server.GlobalAccount().Interest(subject), 1
	if broadcast { // Interest stops counting at the first wildcard that matches, so take the most that it could be
		copies, receivers = int(b.server.NumSubscriptions()), b.server.NumClients()
		k.broadcasts++
	}
	if copies > MaxCopies*receivers && int64(copies)*int64(bytes) > MaxPayload {
		copies = b.cutDuplicates(subject)
	}
	k.unchecked += int64(copies) * int64(len(subject)+bytes)
}

// cutDuplicates closes the connections that would get too many copies of a message, and returns the copies that remain.
func (b *Broker) cutDuplicates(subject string) (remaining int) {
	matching, err := b.server.Subsz(&server.SubszOptions{Subscriptions: true, Test: subject, Limit: math.MaxInt32})
	if err != nil { // nothing can be published on such a subject
		return 0
	}
	copies := map[uint64]int{}
	for _, s := range matching.Subs {
		copies[s.Cid]++
	}
	var greedy []uint64
	for id, n := range copies {
		if n > MaxCopies {
			greedy = append(greedy, id)
		} else {
			remaining += n
		}
	}
	b.cutAndWarn(b.describe(greedy), fmt.Sprintf("subscribe to the same messages more than %d times", MaxCopies))
	return remaining
}

// Congested reports whether requests for parameters should be refused for now.
func (b *Broker) Congested() bool {
	k := &b.backlog
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.congested && time.Since(k.checkedAt) > recheckAfter {
		b.checkQueues()
	}
	return k.congested
}

// patrol checks what grows without the daemon sending, until ctx ends: queues, also of closed connections, and subscriptions.
func (b *Broker) patrol(ctx context.Context) {
	var h heap
	var atLastCheck uint64
	var orphans peers
	var connections int
	for pause := patrolEvery; ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
		before := connections
		connections = b.server.NumClients()
		if !h.grownSince(atLastCheck) && len(orphans) == 0 && connections >= before {
			continue
		}
		began := time.Now()
		b.backlog.mu.Lock()
		b.checkQueues()
		b.backlog.mu.Unlock()
		b.checkSubscriptions()
		orphans = b.resetOrphans(orphans)
		// A fleet of thousands takes milliseconds to check, which must stay a small part of the time.
		atLastCheck, pause = h.allocated(), max(patrolEvery, 50*time.Since(began))
	}
}

func queued(c *server.ConnInfo) int64 { return int64(c.Pending) }

// checkQueues cuts connections as far as the budget demands. The backlog's lock is held.
func (b *Broker) checkQueues() {
	k, budget := &b.backlog, b.limits.Load().Backlog
	var total int64
	var behind, others []*server.ConnInfo
	queues := map[uint64]queueMark{}
	for _, c := range b.connections() {
		if c.Pending == 0 || c.AuthorizedUser == DaemonUser {
			continue
		}
		mark, known := k.queues[c.Cid]
		if !known || c.Pending < mark.bytes {
			mark.since = k.broadcasts
		}
		if mark.since < k.broadcasts {
			behind = append(behind, c)
		} else {
			others = append(others, c)
		}
		queues[c.Cid], total = queueMark{c.Pending, mark.since}, total+queued(c)
	}
	total = b.cutLargest(behind, queued, total, budget, "do not read their messages")
	// What the daemon has not sent is the clients' own doing, and refusing downloads would not stop it.
	total = b.cutLargest(others, queued, total, max(k.allowed+k.unchecked, budget)+BacklogSlack, "fill the broker's memory")
	k.allowed = min(total, k.allowed) + k.unchecked // which may not have reached the queues yet
	k.queues, k.unchecked, k.congested = queues, 0, total > budget
	k.checkedAt, k.allocatedAt = time.Now(), k.heap.allocated()
}

// cutLargest closes the candidates that hold most until total is within limit, and returns what is left of it.
func (b *Broker) cutLargest(candidates []*server.ConnInfo, held func(*server.ConnInfo) int64, total, limit int64, fault string) int64 {
	slices.SortFunc(candidates, func(x, y *server.ConnInfo) int { return cmp.Compare(held(y), held(x)) })
	n := 0
	for ; n < len(candidates) && total > limit; n++ {
		total -= held(candidates[n])
	}
	b.cutAndWarn(candidates[:n], fault)
	return total
}

func (b *Broker) cutAndWarn(connections []*server.ConnInfo, fault string) {
	if len(connections) > 0 {
		b.cut(connections)
		b.log.Warn(fmt.Sprintf("closed %d connections that %s, such as one of %.64q", len(connections), fault, connections[0].AuthorizedUser),
			zap.String("event", "slow_consumer"))
	}
}
