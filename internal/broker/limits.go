package broker

import (
	"slices"

	"github.com/nats-io/nats-server/v2/server"
	"go.uber.org/zap"

	"github.com/robustgd/robustgd/transport"
)

const (
	// MaxPayload is the size of the largest message.
	MaxPayload = server.MAX_PAYLOAD_SIZE
	// MaxPending is the most that the broker queues for one connection. It drops messages from three quarters of that.
	MaxPending = 16 << 20
	// MaxCopies is how many of a connection's subscriptions may match one large message.
	MaxCopies = 4

	maxSubscriptions = 256 // of one connection
	maxSubjectTokens = 16  // of one subscription; the server keeps a tree node for each

	// All connections together may have averageSubscriptions each, and spareSubscriptions more.
	averageSubscriptions, spareSubscriptions = 32, 2048
	subscriptionBytes                        = 16 << 10 // at most, with the longest subject

	operatorConnections = 64
	spareConnections    = 1024
)

// Limits bound the broker's memory. They follow from the config.
type Limits struct {
	Backlog int64 // bytes that may be queued for all connections together
	Clients int   // that fill a round of every model
}

// Connections returns how many connections one user may hold. A relay's credential may serve a whole fleet.
func (l Limits) Connections(role transport.Role) int {
	switch role {
	case transport.RoleClient:
		return 1
	case transport.RoleRelay:
		return operatorConnections + 2*l.Clients
	default:
		return operatorConnections
	}
}

// AnonymousConnections returns how many connections an anonymous broker holds in all.
func (l Limits) AnonymousConnections() int { return spareConnections + 2*l.Clients }

// SubscriptionMemory returns the most bytes that the subscriptions of so many connections take.
func SubscriptionMemory(connections int) int64 {
	return subscriptionBytes * subscriptionLimit(connections)
}

func subscriptionLimit(connections int) int64 {
	return averageSubscriptions*int64(connections) + spareSubscriptions
}

// checkSubscriptions closes the connections that have most, until all are within their common limit.
func (b *Broker) checkSubscriptions() {
	if total, limit := int64(b.server.NumSubscriptions()), subscriptionLimit(b.server.NumClients()); total > limit {
		clients := slices.DeleteFunc(b.connections(), func(c *server.ConnInfo) bool { return c.AuthorizedUser == DaemonUser })
		b.cutLargest(clients, func(c *server.ConnInfo) int64 { return int64(c.NumSubs) }, total, limit, "have too many subscriptions")
	}
}

// SetLimits puts new limits in force.
func (b *Broker) SetLimits(l Limits) { b.limits.Store(&l) }

// admit counts a connection that has logged in against its user's limit. Beyond that the oldest is closed, since it is
// most often the remains of a link that broke.
func (b *Broker) admit(e transport.Enrolment, id uint64) {
	limits := b.limits.Load()
	user, limit := e.Name, limits.Connections(e.Role)
	why := "a user connected again, so its oldest connection was closed; if that repeats, too many programs share its credential"
	if b.users.anonymous {
		user, limit = "", limits.AnonymousConnections()
		why = "the anonymous broker is full, so its oldest connection was closed; raise clients, or enrol the fleet"
	}
	if surplus := b.users.addConnection(user, id, limit, b.isOpen); len(surplus) > 0 {
		b.cut(b.describe(surplus))
		b.log.Info(why, zap.String("event", "client_replaced"), zap.String("client", user), zap.Int("limit", limit))
	}
}

func (b *Broker) isOpen(id uint64) bool { return b.server.GetClient(id) != nil }

// addConnection notes a user's newest connection, and returns the oldest open ones that are now beyond the limit.
func (u *users) addConnection(user string, id uint64, limit int, isOpen func(uint64) bool) (surplus []uint64) {
	u.mu.Lock()
	defer u.mu.Unlock()
	ids := u.live[user]
	if slices.Contains(ids, id) { // it has logged in a second time
		return nil
	}
	if len(ids) >= limit {
		ids = slices.DeleteFunc(ids, func(id uint64) bool { return !isOpen(id) })
	}
	beyond := max(len(ids)+1-limit, 0)
	surplus = slices.Clone(ids[:beyond])
	u.live[user] = append(slices.Delete(ids, 0, beyond), id)
	return surplus
}
