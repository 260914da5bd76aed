package client

import (
	"cmp"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/robustgd/robustgd/transport"
)

const (
	pingInterval  = 30 * time.Second
	slowestRedial = 2 * time.Second
	closeTimeout  = 2 * time.Second
	// A broker that is starting may turn good credentials away for a moment.
	refusalsToGiveUp = 3
	// So many connections in a row that last under briefConnection suggest that another process shares the credentials.
	briefConnection, briefToWarn = 5 * time.Second, 3
	// replyBacklog holds a refusal of every frame that can be under way.
	replyBacklog = 256
)

// link is the connection to the broker. Its callbacks only take notes, so it stays up however long the user computes.
type link struct {
	conn     *nats.Conn
	log      *slog.Logger
	observer func(Condition, error) // may be nil
	inbox    string
	replies  chan *nats.Msg
	wake     chan struct{} // a note has changed

	// These belong to the user's goroutine.
	timer     *time.Timer
	lastID    uint64
	window    int
	objection []byte // the refusal of a message that asked for no answer

	mu          sync.Mutex
	published   *piece // the newest, until it is taken
	publishes   uint64
	newest      version // of the first frame seen last
	rewinds     uint64
	fatal       error
	refusals    int
	brief       int
	connectedAt time.Time
	lastNotice  string
}

func dial(model, name string, creds transport.Credentials, log *slog.Logger, observer func(Condition, error)) (*link, error) {
	options, err := creds.Options()
	if err != nil {
		return nil, err
	}
	l := &link{
		log: log, observer: observer, window: 1, timer: time.NewTimer(0),
		replies: make(chan *nats.Msg, replyBacklog), wake: make(chan struct{}, 1),
	}
	options = append(options, transport.Persistent()...)
	options = append(options,
		nats.CustomInboxPrefix(transport.InboxPrefix(cmp.Or(creds.User, name))),
		nats.Timeout(transport.ConnectTimeout), nats.PingInterval(pingInterval),
		nats.CustomReconnectDelay(func(attempt int) time.Duration {
			wait := min(backoff(attempt+2), slowestRedial)
			return wait/2 + rand.N(wait) // so that a fleet does not come back all at once
		}),
		nats.ConnectHandler(l.onConnect), nats.ReconnectHandler(l.onConnect),
		nats.DisconnectErrHandler(l.onDisconnect), nats.ReconnectErrHandler(l.onDialError),
		nats.ErrorHandler(l.onError), nats.ClosedHandler(l.onClose))
	if l.conn, err = nats.Connect(creds.URL, options...); err != nil {
		return nil, fmt.Errorf("cannot use the credentials' URL: %w", err)
	}
	l.inbox = l.conn.NewInbox() + "."
	_, inboxErr := l.conn.ChanSubscribe(l.inbox+"*", l.replies)
	_, paramsErr := l.conn.Subscribe(transport.Params.Subject(model), l.onParams)
	if err := errors.Join(inboxErr, paramsErr); err != nil {
		l.close()
		return nil, err
	}
	return l, nil
}

func (l *link) close() {
	l.fail(ErrClosed)
	if l.conn.IsConnected() {
		_ = l.conn.FlushTimeout(closeTimeout) // a gradient that is lost here is as good as late
	}
	l.conn.Close()
}

// note changes what the link knows, and wakes the user's goroutine.
func (l *link) note(change func()) {
	l.mu.Lock()
	change()
	l.mu.Unlock()
	select {
	case l.wake <- struct{}{}:
	default:
	}
}

func (l *link) fail(err error) { l.note(func() { l.fatal = cmp.Or(l.fatal, err) }) }

func (l *link) err() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.fatal
}

// epoch rises at each sign that the daemon's lineage may have changed.
func (l *link) epoch() uint64 {
	reconnects := l.conn.Stats().Reconnects
	l.mu.Lock()
	defer l.mu.Unlock()
	return reconnects + l.rewinds
}

func (l *link) onParams(msg *nats.Msg) {
	if first, err := parsePiece(msg.Data); err == nil && first.Offset == 0 {
		l.saw(first)
		l.note(func() { l.published, l.publishes = &first, l.publishes+1 })
	}
}

// saw looks at a first frame for signs that the daemon has gone back, which an external broker would hide.
func (l *link) saw(first piece) {
	l.mu.Lock()
	defer l.mu.Unlock()
	v := first.version()
	if l.newest != (version{}) && v.round <= l.newest.round && v != l.newest {
		l.rewinds++
	}
	l.newest = v
}

// takePublished returns the newest first frame that was published since the last call, or nil.
func (l *link) takePublished() *piece {
	l.mu.Lock()
	defer l.mu.Unlock()
	first := l.published
	l.published = nil
	return first
}

// dropPublished forgets a publication of this round, which a gradient is about to answer.
func (l *link) dropPublished(round uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.published != nil && l.published.Round == round {
		l.published = nil
	}
}

func (l *link) publishCount() uint64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.publishes
}

func (l *link) onConnect(conn *nats.Conn) {
	var again bool
	l.note(func() { l.refusals, l.connectedAt, again = 0, time.Now(), l.lastNotice != "" })
	if again {
		l.notice(l.log.Info, "connected", "url", transport.ConnectedURL(conn))
	}
}

func (l *link) onDisconnect(_ *nats.Conn, err error) {
	if err == nil { // closed on purpose
		return
	}
	l.observe(Unreachable, fmt.Errorf("lost the connection: %w", err))
	message := "lost the connection; reconnecting"
	l.note(func() {
		if l.brief++; time.Since(l.connectedAt) > briefConnection {
			l.brief = 0
		}
		if l.brief >= briefToWarn {
			message = "lost the connection again; does another process use the same credentials?"
		}
	})
	l.notice(l.log.Warn, message, "error", err)
}

func (l *link) onDialError(_ *nats.Conn, err error) {
	_, unknownCA := errors.AsType[x509.UnknownAuthorityError](err)
	_, wrongHost := errors.AsType[x509.HostnameError](err)
	switch {
	case unknownCA:
		l.fail(fmt.Errorf(`%w: the credentials' "ca" is missing, or is another daemon's: %w`, ErrCertificate, err))
	case wrongHost:
		l.fail(fmt.Errorf(`%w: dial a name that is in the daemon's "advertise" list: %w`, ErrCertificate, err))
	case errors.Is(err, nats.ErrSecureConnWanted):
		l.fail(fmt.Errorf("%w: %w", ErrCertificate, err))
	case errors.Is(err, nats.ErrAuthorization):
		l.note(func() {
			if l.refusals++; l.refusals >= refusalsToGiveUp {
				l.fatal = cmp.Or(l.fatal, fmt.Errorf(`%w: they are mistyped, revoked or another daemon's; "robustgd client add" makes new ones`, ErrCredentials))
			}
		})
	case !errors.Is(err, nats.ErrNoServers): // the next attempt names the address and the cause
		l.observe(Unreachable, err)
		l.notice(l.log.Warn, "cannot reach the broker; still trying", "error", err)
	}
}

func (l *link) onError(_ *nats.Conn, _ *nats.Subscription, err error) {
	if errors.Is(err, nats.ErrPermissionViolation) {
		l.fail(fmt.Errorf("%w: they are for another model, name or role: %w", ErrPermission, err))
	}
}

func (l *link) onClose(conn *nats.Conn) {
	l.fail(errors.Join(ErrClosed, conn.LastError()))
}

// notice logs a message, unless it would repeat the last one.
func (l *link) notice(log func(string, ...any), message string, attributes ...any) {
	l.mu.Lock()
	repeated := l.lastNotice == message
	l.lastNotice = message
	l.mu.Unlock()
	if !repeated {
		log(message, attributes...)
	}
}

// takenCount differs from publishCount if a publication is waiting to be taken.
func (l *link) takenCount() uint64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.published != nil {
		return l.publishes - 1
	}
	return l.publishes
}
