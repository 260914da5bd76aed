// Package broker is the embedded NATS server, with robustgd's users and permissions.
package broker

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"go.uber.org/zap"

	"github.com/robustgd/robustgd/internal/broker/mqtt"
	"github.com/robustgd/robustgd/transport"
)

// writeDeadline is how long a NATS client may read nothing while messages wait for it.
const writeDeadline = 30 * time.Second

// Options configure a [Broker].
type Options struct {
	Listen     string // host and port; port 0 picks a free one
	MQTT       string // the same for MQTT devices; "" for none
	Anonymous  bool
	TLS        *tls.Config // nil for none
	Users      []transport.Enrolment
	References map[string]string // see [Broker.SetReferences]
	Limits     Limits
	Log        *zap.Logger
}

// Broker is a running NATS server.
type Broker struct {
	server *server.Server
	users  *users
	mqtt   atomic.Pointer[mqtt.Gateway] // nil when it is off
	log    *zap.Logger

	limits     atomic.Pointer[Limits]
	backlog    backlog
	patrolling sync.WaitGroup
	endPatrol  func()
}

// Start returns once the broker is listening.
func Start(o Options) (*Broker, error) {
	host, port, err := splitAddress(o.Listen)
	if err != nil {
		return nil, err
	}
	patrol, endPatrol := context.WithCancel(context.Background())
	b := &Broker{users: newUsers(o), log: o.Log, endPatrol: endPatrol}
	b.SetLimits(o.Limits)
	options := &server.Options{
		ServerName: "robustgd", Host: host, Port: port,
		NoSigs: true, NoSystemAccount: true,
		CustomClientAuthentication: b,
		AuthTimeout:                transport.ConnectTimeout.Seconds(),
		TLSConfig:                  o.TLS, TLSTimeout: transport.ConnectTimeout.Seconds(),
		MaxPending: MaxPending, MaxSubTokens: maxSubjectTokens,
		MaxClosedClients: 1, // the server would keep 10,000 closed connections for a monitoring page that is off
		// A subscriber that is far behind loses messages, which it can ask for again. By default the daemon
		// would be made to wait for it, and so would every other client.
		NoFastProducerStall: true,
		PingInterval:        time.Minute,
		// A slow link is cut only when it stops moving altogether.
		WriteDeadline: writeDeadline, WriteTimeout: server.WriteTimeoutPolicyRetry,
	}
	if !o.Anonymous {
		options.MaxSubs = maxSubscriptions
	}
	if b.server, err = server.NewServer(options); err != nil {
		return nil, err
	}
	log := newServerLog(o.Log)
	b.server.SetLoggerV2(log, false, false, false)

	b.server.Start()
	if err = b.awaitListening(log); err == nil && o.MQTT != "" {
		var gateway *mqtt.Gateway
		gateway, err = mqtt.Start(mqtt.Options{
			Listen: o.MQTT, TLS: o.TLS, Dial: b.server.InProcessConn,
			MaxPayload: MaxPayload, HandshakeTimeout: transport.ConnectTimeout, Heartbeat: writeDeadline / 3, Log: o.Log,
		})
		b.mqtt.Store(gateway)
	}
	if err != nil {
		b.Stop()
		return nil, err
	}
	b.patrolling.Go(func() { b.patrol(patrol) })
	return b, nil
}

func (b *Broker) awaitListening(log *serverLog) error {
	for deadline := time.Now().Add(10 * time.Second); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		select {
		case err := <-log.fatal:
			return fmt.Errorf("the embedded NATS server cannot start: %w", err)
		default:
			if b.server.Addr() != nil {
				return nil
			}
		}
	}
	return errors.New("the embedded NATS server did not start listening")
}

func splitAddress(address string) (host string, port int, err error) {
	host, digits, err := net.SplitHostPort(address)
	if err != nil {
		return "", 0, err
	}
	if port, err = strconv.Atoi(digits); port == 0 {
		port = server.RANDOM_PORT
	}
	return host, port, err
}

// Addr returns the address that the broker really listens on.
func (b *Broker) Addr() *net.TCPAddr { return b.server.Addr().(*net.TCPAddr) }

// MQTTAddr returns the same for the MQTT listener, which must be on.
func (b *Broker) MQTTAddr() *net.TCPAddr { return b.mqtt.Load().Addr() }

// DaemonOptions returns the options of the daemon's own connections, which stay inside the process.
func (b *Broker) DaemonOptions() []nats.Option {
	return []nats.Option{nats.InProcessServer(b.server), nats.UserInfo(DaemonUser, b.users.daemonPassword)}
}

// HasSubscribers reports whether anybody would receive a message on subject.
func (b *Broker) HasSubscribers(subject string) bool {
	return b.server.GlobalAccount().SubscriptionInterest(subject)
}

// Stop closes every connection and waits for the server to end.
func (b *Broker) Stop() {
	b.endPatrol()
	b.patrolling.Wait()
	if gateway := b.mqtt.Load(); gateway != nil {
		gateway.Stop()
	}
	if listener, ok := b.server.Addr().(*net.TCPAddr); ok {
		const grace = 500 * time.Millisecond // for the last messages to those who read them
		impatience := time.AfterFunc(grace, func() { resetSockets(listener, func(netip.AddrPort) bool { return true }) })
		defer impatience.Stop()
	}
	b.server.Shutdown()
	b.server.WaitForShutdown()
}

// Counts returns the open connections, the daemon's own included, and how many have been found too slow since the start.
func (b *Broker) Counts() (connections int, slowConsumers int64) {
	return b.server.NumClients(), b.server.NumSlowConsumers()
}
