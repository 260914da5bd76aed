package daemon

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"go.uber.org/zap"

	"github.com/robustgd/robustgd/internal/admin"
	"github.com/robustgd/robustgd/internal/broker"
	"github.com/robustgd/robustgd/internal/logs"
	"github.com/robustgd/robustgd/transport"
)

// flushTimeout bounds how long a server that has gone silent can hold up a model's loop.
const flushTimeout = 5 * time.Second

// floodPause is how long the connection of a flooding client is left unread after each message.
const floodPause = 2 * time.Millisecond

// link is the daemon's connections to NATS. It is the trainers' [trainer.Bus].
type link struct {
	url     string
	options []nats.Option
	broker  *broker.Broker // nil with an existing server

	main    *nats.Conn    // what the daemon sends, and the operators' requests
	changed chan struct{} // some connection has come up or gone down

	mu     sync.Mutex
	lanes  map[transport.Kind]*nats.Conn // what clients send through an existing server, by kind, so that a flood delays no answer
	taps   []func()                      // stop what clients send through the embedded one
	intake map[string]subscription       // by subject
	lost   uint64                        // messages that subscriptions had dropped when they ended
}

// subscription is one that ends together with the others of its scope: a model, or [wholeDaemon].
type subscription struct {
	*nats.Subscription
	scope string
}

// wholeDaemon is also the token that stands for any model in a subject.
const wholeDaemon = "*"

func (d *daemon) connect(fail func(error)) (l *link, err error) {
	n := d.cfg.Load().NATS
	l = &link{url: n.URL, changed: make(chan struct{}, 1), lanes: map[transport.Kind]*nats.Conn{}, intake: map[string]subscription{}}
	if d.access != nil {
		l.broker, l.options = d.access.broker, d.access.broker.DaemonOptions()
	} else if l.options, err = admin.ExternalOptions(n); err != nil {
		return nil, err
	}

	signal := func(*nats.Conn) {
		select {
		case l.changed <- struct{}{}:
		default:
		}
	}
	trouble := troubleReporter(d.noise)
	l.options = append(append(l.options, transport.Persistent()...),
		nats.Name("robustgd"), nats.NoEcho(), nats.NoCallbacksAfterClientClose(),
		nats.ReconnectWait(250*time.Millisecond), nats.PingInterval(20*time.Second), nats.FlusherTimeout(flushTimeout),
		nats.ConnectHandler(signal), nats.ReconnectHandler(signal),
		nats.DisconnectErrHandler(func(nc *nats.Conn, err error) { trouble(err); signal(nc) }),
		nats.ReconnectErrHandler(func(_ *nats.Conn, err error) { trouble(err) }),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { trouble(err) }),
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
		if cause := fmt.Sprintf("NATS: %.300v", err); !logged[cause] {
			logged[cause] = true
			log.Warn(cause, logs.Event("nats_error"))
		}
	}
}

func (l *link) dial() (*nats.Conn, error) {
	nc, err := nats.Connect(l.url, l.options...)
	if err != nil {
		return nil, fmt.Errorf("connecting to NATS: %w", err)
	}
	return nc, nil
}

// subscribe takes a subject on the main connection.
func (l *link) subscribe(scope, subject string, handle nats.MsgHandler) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	sub, err := l.main.Subscribe(subject, handle)
	if err == nil {
		l.intake[subject] = subscription{sub, scope}
	}
	return err
}

// A clientHandler may use data only until it returns. It reports whether the sender is flooding.
type clientHandler func(subject, reply string, data []byte) (flooding bool)

// listen takes what the clients of a scope send on one kind of subject. The embedded broker holds back each sender
// by itself, so nothing waits in between.
func (l *link) listen(scope string, kind transport.Kind, handle clientHandler) (err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	subject := kind.ClientSubject(scope, "*")
	if l.broker != nil {
		stop, err := l.broker.Tap(subject, func(subject, reply string, data []byte) {
			if handle(subject, reply, data) {
				time.Sleep(floodPause)
			}
		})
		l.taps = append(l.taps, stop)
		return err
	}

	if l.lanes[kind] == nil {
		nc, err := l.dial()
		if err != nil {
			return err
		}
		l.lanes[kind] = nc
	}
	sub, err := l.lanes[kind].Subscribe(subject, func(m *nats.Msg) { handle(m.Subject, m.Reply, m.Data) })
	if err == nil {
		l.intake[subject] = subscription{sub, scope}
	}
	return err
}

// makeRoom lets the gradients of a scope that an existing server has delivered, but that are not handled yet,
// grow to a round of this many float32 bytes, sent as float64.
func (l *link) makeRoom(scope string, roundBytes int64) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	sub, ok := l.intake[transport.Grad.ClientSubject(scope, "*")]
	if !ok {
		return nil
	}
	return sub.SetPendingLimits(nats.DefaultSubPendingMsgsLimit, int(min(max(2*roundBytes, nats.DefaultSubPendingBytesLimit), math.MaxInt32)))
}

func (l *link) connections() []*nats.Conn {
	l.mu.Lock()
	defer l.mu.Unlock()
	return append(slices.Collect(maps.Values(l.lanes)), l.main)
}

// dropped counts the messages that were lost because their handler was behind.
func (l *link) dropped() uint64 {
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

// up reports whether the server has every subscription, so that no answer to the parameters can be lost.
func (l *link) up() bool {
	for _, nc := range l.connections() {
		if nc.IsConnected() {
			_ = nc.FlushTimeout(flushTimeout) // a server that stays silent is dropped by the pings
		}
		if !nc.IsConnected() {
			return false
		}
	}
	return true
}

// stopIntake takes no more messages of a scope, and returns once those that had arrived are handled.
func (l *link) stopIntake(scope string) {
	var draining []<-chan nats.SubStatus
	l.mu.Lock()
	if scope == wholeDaemon {
		for _, stop := range l.taps {
			stop()
		}
	}
	for subject, sub := range l.intake {
		if scope != wholeDaemon && sub.scope != scope {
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

func (l *link) close() {
	_ = l.Flush() // the last answers, if anybody is there to take them
	for _, nc := range l.connections() {
		nc.Close()
	}
}

func (l *link) Publish(subject string, data []byte) error { return l.main.Publish(subject, data) }

func (l *link) Flush() error {
	if !l.main.IsConnected() {
		return nats.ErrDisconnected
	}
	return l.main.FlushTimeout(flushTimeout)
}

func (l *link) MaxPayload() int64 { return l.main.MaxPayload() }

func (l *link) HasSubscribers(subject string) bool {
	return l.broker == nil || l.broker.HasSubscribers(subject)
}
