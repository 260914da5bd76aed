package broker

import (
	"cmp"
	"fmt"
	"math"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"go.uber.org/zap"
)

const (
	// BacklogSlack is how far the queues may grow between two looks at them.
	BacklogSlack = 8 << 20
	// recheckAfter spaces the looks while the broker is congested.
	recheckAfter = 20 * time.Millisecond
)

// backlog bounds what is queued for all connections together, where the server bounds only each one's queue.
// Beyond the budget it cuts those that let broadcasts pile up. If that is not enough, the rest is what clients
// have asked for, and the broker is congested until they have read it.
type backlog struct {
	mu         sync.Mutex
	budget     int64
	unseen     int64 // the most that has been queued since the last look
	broadcasts uint64
	queues     map[uint64]queueMark // by connection
	congested  bool
	lookedAt   time.Time
}

// queueMark is a queue's length at the last look, and the count of broadcasts when it was last seen to shrink.
type queueMark struct {
	bytes int
	since uint64
}

// SetBacklog sets how many bytes may be queued for all connections together.
func (b *Broker) SetBacklog(budget int64) {
	b.backlog.mu.Lock()
	defer b.backlog.mu.Unlock()
	b.backlog.budget = budget
}

// Sending comes before each message that the daemon publishes to clients.
func (b *Broker) Sending(subject string, bytes int, broadcast bool) {
	copies, k := b.server.GlobalAccount().Interest(subject), &b.backlog
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.unseen >= BacklogSlack {
		b.look()
	}
	k.unseen += int64(copies) * int64(len(subject)+bytes)
	if broadcast {
		k.broadcasts++
	}
}

// Congested reports whether requests for parameters should be refused for now.
func (b *Broker) Congested() bool {
	k := &b.backlog
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.congested && time.Since(k.lookedAt) > recheckAfter {
		b.look()
	}
	return k.congested
}

func (b *Broker) look() {
	k := &b.backlog
	var total int64
	var behind []*server.ConnInfo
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
		}
		queues[c.Cid], total = queueMark{c.Pending, mark.since}, total+int64(c.Pending)
	}

	slices.SortFunc(behind, func(x, y *server.ConnInfo) int { return cmp.Compare(y.Pending, x.Pending) })
	cut := 0
	for ; cut < len(behind) && total > k.budget; cut++ {
		total -= int64(behind[cut].Pending)
	}
	if cut > 0 {
		b.cut(behind[:cut])
		b.users.log.Warn(fmt.Sprintf("closed %d connections that do not read their messages, such as one of %.64q", cut, behind[0].AuthorizedUser),
			zap.String("event", "slow_consumer"))
	}
	k.queues, k.unseen, k.congested, k.lookedAt = queues, 0, total > k.budget, time.Now()
}

func (b *Broker) connections() []*server.ConnInfo {
	// Connz fails only for options that these are not.
	list, _ := b.server.Connz(&server.ConnzOptions{Username: true, Limit: math.MaxInt32})
	return list.Conns
}

// cut closes connections, and frees their queues at once.
func (b *Broker) cut(connections []*server.ConnInfo) {
	peers := map[netip.AddrPort]bool{}
	for _, c := range connections {
		_ = b.server.DisconnectClientByID(c.Cid) // an error means that it has already gone
		from := net.JoinHostPort(c.IP, strconv.Itoa(c.Port))
		if c.IP == "" { // the MQTT gateway names a connection after its device's address
			from = c.Name
		}
		peer, _ := netip.ParseAddrPort(from)
		peers[netip.AddrPortFrom(peer.Addr().WithZone(""), peer.Port())] = true
	}
	isCut := func(peer netip.AddrPort) bool { return peers[peer] }
	resetSockets(b.Addr(), isCut)
	if b.mqtt != nil {
		resetSockets(b.MQTTAddr(), isCut)
	}
}
