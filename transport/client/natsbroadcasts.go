package client

import (
	"fmt"

	"github.com/nats-io/nats.go"
)

const (
	// One subscription brings as many broadcasts as fit in broadcastBytes, within these limits.
	// It takes two to know that the first is the newest.
	minBroadcasts, maxBroadcasts = 2, 64
	broadcastBytes               = 64 << 10
)

// broadcasts is a subscription to the parameters that the broker ends after a few messages, so that rounds which
// race ahead cannot fill a slow link. Until it has ended, its last message is the newest round.
type broadcasts struct {
	conn     *nats.Conn
	messages chan *nats.Msg

	subscription *nats.Subscription // nil if there is none
	connection   uint64             // on which it was made
	left         int                // messages that it will still bring
	newest       []byte             // nil once taken
}

// renew replaces the subscription by one for frames of so many bytes.
func (b *broadcasts) renew(subject string, connection uint64, frameBytes int) (err error) {
	b.stop()
	b.connection, b.left = connection, min(max(broadcastBytes/frameBytes, minBroadcasts), maxBroadcasts)
	if b.subscription, err = b.conn.ChanSubscribe(subject, b.messages); err == nil {
		err = b.subscription.AutoUnsubscribe(b.left)
	}
	if err != nil {
		b.stop()
		return fmt.Errorf("%w: %w", errLost, err)
	}
	return nil
}

func (b *broadcasts) stop() {
	if b.subscription != nil {
		_ = b.subscription.Unsubscribe() // it may have ended by itself
	}
	b.subscription, b.left, b.newest = nil, 0, nil
}

func (b *broadcasts) receive(msg *nats.Msg) {
	if msg.Sub == b.subscription {
		b.newest, b.left = msg.Data, b.left-1
	}
}
