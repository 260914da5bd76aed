package client

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/robustgd/robustgd/transport"
)

const (
	pingInterval = 30 * time.Second
	// So many connections in a row that last under briefConnection suggest that another process shares the credentials.
	briefConnection, briefToWarn = 5 * time.Second, 3
)

// natsEvents passes what happens to a NATS connection on to the session. nats.go calls it from one goroutine,
// so the connection stays up however long the user computes.
type natsEvents struct {
	*session
	to          target
	connectedAt time.Time
	brief       int
}

// dialNATS returns a connection that is made, and made again, in the background.
func dialNATS(s *session, to target) (*nats.Conn, error) {
	options, err := to.creds.Options()
	if err != nil {
		return nil, err
	}
	e := &natsEvents{session: s, to: to}
	options = append(options, transport.Persistent()...)
	options = append(options,
		nats.CustomInboxPrefix(transport.InboxPrefix(cmp.Or(to.creds.User, to.name))),
		nats.Timeout(transport.ConnectTimeout), nats.PingInterval(pingInterval),
		nats.CustomReconnectDelay(func(attempt int) time.Duration { return backoff(attempt+2, slowestRetry) }),
		nats.ConnectHandler(e.onConnect), nats.ReconnectHandler(e.onConnect),
		nats.DisconnectErrHandler(e.onDisconnect), nats.ReconnectErrHandler(e.onDialError),
		nats.ErrorHandler(e.onError), nats.ClosedHandler(e.onClose))
	conn, err := nats.Connect(to.url, options...)
	if err != nil {
		return nil, fmt.Errorf("cannot use the URL: %w", err)
	}
	return conn, nil
}

func (e *natsEvents) onConnect(conn *nats.Conn) {
	e.connectedAt = time.Now()
	e.connected(transport.ConnectedURL(conn))
}

func (e *natsEvents) onDisconnect(_ *nats.Conn, err error) {
	if err == nil { // closed on purpose
		return
	}
	if e.brief++; time.Since(e.connectedAt) > briefConnection {
		e.brief = 0
	}
	message := "lost the connection; reconnecting"
	if e.brief >= briefToWarn {
		message = "lost the connection again; does another process use the same credentials?"
	}
	e.unreachable(message, fmt.Errorf("lost the connection: %w", err))
}

func (e *natsEvents) onDialError(_ *nats.Conn, err error) {
	message := "cannot reach the broker; still trying"
	switch {
	case e.distrust(err), errors.Is(err, nats.ErrNoServers): // after the second, the next attempt names the address and the cause
		return
	case errors.Is(err, nats.ErrSecureConnWanted):
		e.fail(fmt.Errorf("%w: %w", ErrCertificate, err))
		return
	case errors.Is(err, nats.ErrAuthorization):
		e.loginRefused()
		return
	case e.to.creds.HTTP != "":
		message += ". If a firewall is in the way, connect to " + e.to.creds.HTTP
	case errors.Is(err, os.ErrDeadlineExceeded) && !e.to.creds.HandshakeFirst:
		message += `. If it greets only after TLS, add "handshake_first": true to the credentials`
	}
	e.unreachable(message, err)
}

func (e *natsEvents) onError(_ *nats.Conn, _ *nats.Subscription, err error) {
	if errors.Is(err, nats.ErrPermissionViolation) {
		e.fail(fmt.Errorf("%w: they are for another model, name or role: %w", ErrPermission, err))
	}
}

func (e *natsEvents) onClose(conn *nats.Conn) { e.fail(errors.Join(ErrClosed, conn.LastError())) }
