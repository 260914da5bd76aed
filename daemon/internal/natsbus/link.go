// Package natsbus is the adapter for NATS, and through the broker's gateway for MQTT. It keeps the daemon's
// connections, and turns subjects into the models' messages and their replies back into subjects.
package natsbus

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"go.uber.org/zap"
	"golang.org/x/time/rate"

	"github.com/robustgd/robustgd/daemon/internal/runner"
	"github.com/robustgd/robustgd/internal/admin"
	"github.com/robustgd/robustgd/internal/logs"
	"github.com/robustgd/robustgd/transport"
)

// flushTimeout bounds how long a server that has gone silent can hold up a model's loop.
const flushTimeout = 5 * time.Second

// Models are those that a [Link] brings messages to.
type Models interface {
	runner.Directory
	// HasTrained reports whether any of them has ever accepted a gradient under a name.
	HasTrained(client string) bool
}

// Link is the daemon's connections to NATS.
type Link struct {
	server  Server
	models  Models
	strays  *rate.Limiter // for the answers that no model's allowance covers
	url     string
	options []nats.Option

	main    *nats.Conn // what the daemon sends, and the operators' requests
	changed chan struct{}
	// publishing has the broker check its queues between any two messages, and not once for a whole burst.
	publishing sync.Mutex

	denials     denials
	recheckedAt time.Time

	mu     sync.Mutex
	lanes  map[transport.Kind]*nats.Conn // what clients send through an existing server
	taps   []func()                      // stop what clients send through the embedded one
	intake map[string]subscription       // by subject
	lost   uint64                        // messages that subscriptions had dropped when they ended
}

// subscription is one that ends together with the others of its scope: a model, or [WholeDaemon].
type subscription struct {
	*nats.Subscription
	scope string
}

// WholeDaemon is the scope of every model. It is also the token that stands for any model in a subject.
const WholeDaemon = "*"

// Connect returns a link that keeps reconnecting until ctx ends, and calls fail if the server will not have it any more.
func Connect(ctx context.Context, server Server, models Models, log *zap.Logger, fail func(error)) (l *Link, err error) {
	l = &Link{
		server: server, models: models, strays: rate.NewLimiter(1000, 1000),
		changed: make(chan struct{}, 1), lanes: map[transport.Kind]*nats.Conn{}, intake: map[string]subscription{},
		denials: denials{seen: map[denial]time.Time{}},
	}
	if l.url, l.options, err = server.dialling(); err != nil {
		return nil, err
	}

	signal := func(*nats.Conn) {
		select {
		case l.changed <- struct{}{}:
		default:
		}
	}
	trouble := troubleReporter(log)
	l.options = append(append(l.options, transport.Persistent()...),
		nats.Name("robustgd"), nats.NoEcho(), nats.NoCallbacksAfterClientClose(),
		nats.ReconnectWait(250*time.Millisecond), nats.PingInterval(20*time.Second), nats.FlusherTimeout(flushTimeout),
		nats.Timeout(flushTimeout), nats.SetCustomDialer(dialer{ctx}),
		nats.ConnectHandler(signal), nats.ReconnectHandler(signal),
		nats.DisconnectErrHandler(func(nc *nats.Conn, err error) {
			l.denials.remove(func(d denial) bool { return d.conn == nc })
			trouble(err)
			signal(nc)
		}),
		nats.ReconnectErrHandler(func(_ *nats.Conn, err error) { trouble(err) }),
		nats.ErrorHandler(func(nc *nats.Conn, _ *nats.Subscription, err error) {
			trouble(err)
			if d, ok := denialOf(nc, err); ok && l.denials.add(d) {
				signal(nc)
			}
		}),
		nats.ReconnectOnFlusherError(),
		// nats.go gives up for good after a server error that it does not know. Ending is then better than idling.
		nats.ClosedHandler(func(nc *nats.Conn) {
			fail(fmt.Errorf("the NATS server closed the connection for good: %w", nc.LastError()))
		}),
	)
	l.main, err = l.dial()
	return l, err
}

// troubleReporter logs a cause that repeats once a minute. Every connection reports it at every retry, which would
// use up a throttled log's allowance and hide the next cause, such as a wrong password once the server is up.
func troubleReporter(log *zap.Logger) func(error) {
	var (
		mu     sync.Mutex
		logged = map[string]bool{}
		since  = time.Now()
	)
	return func(err error) {
		if err == nil {
			return
		}
		mu.Lock()
		defer mu.Unlock()
		if time.Since(since) >= time.Minute {
			clear(logged)
			since = time.Now()
		}
		if cause := fmt.Sprintf("NATS: %.300v", admin.ExplainSilence(err)); !logged[cause] {
			logged[cause] = true
			log.Warn(cause, logs.Event("nats_error"))
		}
	}
}

func (l *Link) dial() (*nats.Conn, error) {
	nc, err := nats.Connect(l.url, l.options...)
	if err != nil {
		return nil, fmt.Errorf("connecting to NATS: %w", err)
	}
	return nc, nil
}

// subscribe takes a subject on the main connection.
func (l *Link) subscribe(scope, subject string, handle nats.MsgHandler) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.add(l.main, scope, subject, handle)
}

func (l *Link) add(nc *nats.Conn, scope, subject string, handle nats.MsgHandler) error {
	sub, err := nc.Subscribe(subject, handle)
	if err != nil {
		return err
	}
	l.intake[subject] = subscription{sub, scope}
	return sub.SetPendingLimits(pendingMessages, nats.DefaultSubPendingBytesLimit)
}

// Conn returns the main connection.
func (l *Link) Conn() *nats.Conn { return l.main }

// Changed signals that some connection has come up or gone down, or was denied something.
func (l *Link) Changed() <-chan struct{} { return l.changed }

// State reports at once whether every connection is up, and how often they have come back.
func (l *Link) State() (connected bool, reconnects uint64) {
	connected = true
	for _, nc := range l.connections() {
		connected, reconnects = connected && nc.IsConnected(), reconnects+nc.Stats().Reconnects
	}
	return connected, reconnects
}

func (l *Link) connections() []*nats.Conn {
	l.mu.Lock()
	defer l.mu.Unlock()
	return append(slices.Collect(maps.Values(l.lanes)), l.main)
}

// Up reports whether the server has seen every subscription, so that no answer to the parameters can be lost
// unless it is [Link.Denied].
func (l *Link) Up() bool {
	for _, nc := range l.connections() {
		if nc.IsConnected() {
			_ = nc.FlushTimeout(flushTimeout) // a server that stays silent is dropped by the pings
		}
		if !nc.IsConnected() {
			return false
		}
		if d, ok := denialOf(nc, nc.LastError()); ok && d.subject != "" && !d.publish { // the error handler may not have run yet
			l.denials.addIfNew(d)
		}
	}
	return true
}

// StopIntake takes no more messages of a scope, and returns once those that had arrived are handled.
func (l *Link) StopIntake(scope string) {
	var draining []<-chan nats.SubStatus
	l.mu.Lock()
	if scope == WholeDaemon {
		for _, stop := range l.taps {
			stop()
		}
	}
	for subject, sub := range l.intake {
		if scope != WholeDaemon && sub.scope != scope {
			continue
		}
		l.lost += sub.dropped()
		delete(l.intake, subject)
		if closed := sub.StatusChanged(nats.SubscriptionClosed); l.main.IsConnected() && sub.Drain() == nil {
			draining = append(draining, closed)
		} else {
			_ = sub.Unsubscribe() // it fails only if the subscription has ended anyway
		}
	}
	l.mu.Unlock()
	timeout := time.After(flushTimeout)
	for _, closed := range draining {
		select {
		case <-closed:
		case <-timeout:
			return
		}
	}
}

// Close ends the connections.
func (l *Link) Close() {
	_ = l.Flush() // the last answers, if anybody is there to take them
	for _, nc := range l.connections() {
		nc.Close()
	}
}

// Flush returns once the server has everything published so far.
func (l *Link) Flush() error {
	if !l.main.IsConnected() {
		return nats.ErrDisconnected
	}
	return l.main.FlushTimeout(flushTimeout)
}

// MaxPayload is the size of the largest message.
func (l *Link) MaxPayload() int64 { return l.server.payload(l.main.MaxPayload()) }
