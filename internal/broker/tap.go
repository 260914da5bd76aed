package broker

import (
	"bytes"
	"sync"
	"unsafe" // also for go:linkname

	"github.com/nats-io/nats-server/v2/server"
)

// This file alone reaches into the server, for the subscriptions that it gives its own subsystems.
//
// An ordinary subscriber has a queue in the server that no publisher waits for. One client that floods, or a
// fleet that sends a large round all at once, overruns it, and everybody's messages in it are lost. An internal
// subscription has no queue: it is called by the goroutine that reads the sender's socket, so TCP holds back
// that sender and nobody else. It also spares each message three copies.
//
// The compiler cannot check these declarations against the server's. TestTheServerStillHasWhatTapUses does.

type internalHandler = func(subscription, sender unsafe.Pointer, account *server.Account, subject, reply string, message []byte)

//go:linkname subscribeInternal github.com/nats-io/nats-server/v2/server.(*Account).subscribeInternal
func subscribeInternal(account *server.Account, subject string, handle internalHandler) (unsafe.Pointer, error)

//go:linkname splitHeaders github.com/nats-io/nats-server/v2/server.(*client).msgParts
func splitHeaders(sender unsafe.Pointer, message []byte) (headers, data []byte)

// Tap calls handle for each message on a subject that its sender's permissions allow: in order for one connection,
// and side by side for several. While handle runs, nothing more is read from that connection. data is valid only
// until it returns. stop waits for the calls that are under way, and no more follow.
func (b *Broker) Tap(subject string, handle func(subject, reply string, data []byte)) (stop func(), err error) {
	var gate sync.RWMutex
	stopped := false
	_, err = subscribeInternal(b.server.GlobalAccount(), subject, func(_, sender unsafe.Pointer, _ *server.Account, subject, reply string, message []byte) {
		gate.RLock()
		defer gate.RUnlock()
		if !stopped {
			_, data := splitHeaders(sender, message)
			handle(subject, reply, bytes.TrimSuffix(data, []byte("\r\n"))) // the protocol's line ending, which is always there
		}
	})
	return func() {
		gate.Lock()
		defer gate.Unlock()
		stopped = true
	}, err
}
