package daemon

import (
	"fmt"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/robustgd/robustgd/daemon/admin"
	"github.com/robustgd/robustgd/daemon/logs"
	"github.com/robustgd/robustgd/transport"
	"github.com/robustgd/robustgd/transport/broker"
)

// flushTimeout bounds how long a server that has gone silent can hold up a model's loop.
const flushTimeout = 5 * time.Second

// link is the daemon's connections to NATS. It is the trainers' [trainer.Bus].
type link struct {
	url     string
	options []nats.Option
	broker  *broker.Broker // nil with an existing server

	main    *nats.Conn   // everything but gradients, so that a flood of them delays no answer
	lanes   []*nats.Conn // gradients
	intake  []*nats.Subscription
	changed chan struct{} // some connection has come up or gone down
}

func (d *daemon) connect(fail func(error)) (l *link, err error) {
	l = &link{url: d.cfg.NATS.URL, changed: make(chan struct{}, 1)}
	if d.access != nil {
		l.broker, l.options = d.access.broker, d.access.broker.DaemonOptions()
	} else if l.options, err = admin.ExternalOptions(d.cfg.NATS); err != nil {
		return nil, err
	}

	signal := func(*nats.Conn) {
		select {
		case l.changed <- struct{}{}:
		default:
		}
	}
	trouble := func(err error) {
		if err != nil {
			d.noise.Warn(fmt.Sprintf("NATS: %.300v", err), logs.Event("nats_error"))
		}
	}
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

func (l *link) dial() (*nats.Conn, error) {
	nc, err := nats.Connect(l.url, l.options...)
	if err != nil {
		return nil, fmt.Errorf("connecting to NATS: %w", err)
	}
	return nc, nil
}

// subscribe takes a subject on the main connection.
func (l *link) subscribe(subject string, handle nats.MsgHandler) error {
	sub, err := l.main.Subscribe(subject, handle)
	if err == nil {
		l.intake = append(l.intake, sub)
	}
	return err
}

// subscribeLane takes a subject on a connection of its own, with room for backlog bytes that are not handled yet.
func (l *link) subscribeLane(subject string, backlog int, handle nats.MsgHandler) error {
	nc, err := l.dial()
	if err != nil {
		return err
	}
	l.lanes = append(l.lanes, nc)
	sub, err := nc.Subscribe(subject, handle)
	if err != nil {
		return err
	}
	l.intake = append(l.intake, sub)
	return sub.SetPendingLimits(nats.DefaultSubPendingMsgsLimit, backlog)
}

// up reports whether the server has every subscription, so that no answer to the parameters can be lost.
func (l *link) up() bool {
	for _, nc := range append([]*nats.Conn{l.main}, l.lanes...) {
		if nc.IsConnected() {
			_ = nc.FlushTimeout(flushTimeout) // a server that stays silent is dropped by the pings
		}
		if !nc.IsConnected() {
			return false
		}
	}
	return true
}

// stopIntake takes no more messages, and returns once those that had arrived are handled.
func (l *link) stopIntake() {
	var draining []<-chan nats.SubStatus
	for _, sub := range l.intake {
		if closed := sub.StatusChanged(nats.SubscriptionClosed); l.main.IsConnected() && sub.Drain() == nil {
			draining = append(draining, closed)
		}
	}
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
	for _, nc := range append(l.lanes, l.main) {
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
