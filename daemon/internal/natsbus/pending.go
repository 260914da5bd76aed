package natsbus

import (
	"math"

	"github.com/nats-io/nats.go"

	"github.com/robustgd/robustgd/config"
	"github.com/robustgd/robustgd/transport"
)

// pendingMessages bounds the messages that wait for one subscription's handler.
const pendingMessages = 100_000

// PendingBytes returns the most that an existing server's messages take up while they wait to be handled.
func PendingBytes(cfg *config.Config) int64 {
	const perMessage = 256
	subscriptions := int64(len(sharedKinds))
	bytes := subscriptions * nats.DefaultSubPendingBytesLimit
	if !cfg.JetStream {
		return bytes + gradientBytes(cfg.Models...) + (subscriptions+1)*pendingMessages*perMessage
	}
	for _, m := range cfg.Models {
		bytes, subscriptions = bytes+gradientBytes(m), subscriptions+1
	}
	return bytes + subscriptions*pendingMessages*perMessage
}

// gradientBytes is room for a round of each model, sent as float64.
func gradientBytes(models ...config.Model) (bytes int64) {
	for _, m := range models {
		bytes += 8 * int64(m.Clients) * int64(m.Size)
	}
	return min(max(bytes, nats.DefaultSubPendingBytesLimit), math.MaxInt32)
}

// MakeRoom lets the gradients of a scope that an existing server has delivered, but that are not handled yet,
// grow to a round of each of these models.
func (l *Link) MakeRoom(scope string, models ...config.Model) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	sub, ok := l.intake[transport.Grad.ClientSubject(scope, "*")]
	if !ok {
		return nil
	}
	return sub.SetPendingLimits(pendingMessages, int(gradientBytes(models...)))
}

// Dropped counts the messages that were lost because their handler was behind.
func (l *Link) Dropped() uint64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	total := l.lost
	for _, sub := range l.intake {
		total += sub.dropped()
	}
	return total
}

func (s subscription) dropped() uint64 {
	n, _ := s.Dropped()
	return uint64(max(n, 0))
}
