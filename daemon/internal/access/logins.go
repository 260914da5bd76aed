package access

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"golang.org/x/time/rate"

	"github.com/robustgd/robustgd/config"
	"github.com/robustgd/robustgd/daemon/internal/httpapi"
	"github.com/robustgd/robustgd/daemon/internal/natsbus"
	"github.com/robustgd/robustgd/internal/admin"
	"github.com/robustgd/robustgd/transport"
)

const (
	// MaxKeptLogins bounds the connections that stay open on behalf of HTTP users. The others log in for each request.
	MaxKeptLogins = 256
	// keptFor is how long such a connection stays open without a request.
	keptFor = time.Minute

	maxKnownLogins = 50_000
)

// logins authorises HTTP requests beside an existing NATS server. The users are that server's, so it logs in there
// as the request's user, and tries the subject. It remembers no verdict, so a revocation holds from the next request.
type logins struct {
	url      string
	settings config.NATS   // without the daemon's own credentials
	attempts *rate.Limiter // with credentials that have not worked before

	mu    sync.Mutex
	known map[login]bool // those that have worked, and not been refused since
	kept  map[login]keptConn
}

type login struct{ user, passwordHash string }

type keptConn struct {
	*nats.Conn
	idle *time.Timer
}

var userInfo = regexp.MustCompile(`[^/,]*@`)

func newLogins(n config.NATS) *logins {
	return &logins{
		url: userInfo.ReplaceAllString(n.URL, ""), settings: config.NATS{TLS: n.TLS, CA: n.CA, HandshakeFirst: n.HandshakeFirst},
		attempts: rate.NewLimiter(100, 1000), known: map[login]bool{}, kept: map[login]keptConn{},
	}
}

// Authorise implements [httpapi.Users].
func (l *logins) Authorise(user, password, subject string) error {
	who := login{user, transport.HashPassword(password)}
	l.mu.Lock()
	kept, known := l.kept[who], l.known[who]
	l.mu.Unlock()
	if kept.Conn != nil {
		kept.idle.Reset(keptFor)
		if probe(kept.Conn, subject) == nil {
			return nil
		}
		// The failure may be that of another request on this connection, so a new one decides.
		l.drop(who, kept.Conn)
	}
	if !known && !l.attempts.Allow() {
		return errors.New("too many are logging in")
	}
	nc, err := l.dial(user, password)
	if err == nil {
		err = probe(nc, subject)
	}
	if stays := err == nil && l.keep(who, nc); !stays && nc != nil {
		nc.Close()
	}
	switch {
	case errors.Is(err, nats.ErrAuthorization):
		l.mu.Lock()
		defer l.mu.Unlock()
		delete(l.known, who)
		return httpapi.ErrLogin
	case errors.Is(err, nats.ErrPermissionViolation):
		return httpapi.ErrForbidden
	case err != nil:
		return fmt.Errorf("the NATS server, which has the users, cannot be asked: %w", err)
	}
	return nil
}

// Changes implements [httpapi.Users]. The server reports none, so it counts one a second. A request that waits is
// then checked again, and a quick one only once.
func (*logins) Changes() uint64 { return uint64(time.Now().Unix()) }

func (l *logins) dial(user, password string) (*nats.Conn, error) {
	options, err := admin.ExternalOptions(l.settings)
	if err != nil {
		return nil, err
	}
	return nats.Connect(l.url, append(options, nats.Name("robustgd HTTP login"), nats.UserInfo(user, password), nats.NoReconnect(),
		nats.Timeout(transport.ConnectTimeout), nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}))...)
}

// probe tries a subject. The server closes the connection of a user that it has lost, and reports a forbidden
// subject before it answers the flush.
func probe(nc *nats.Conn, subject string) error {
	return errors.Join(nc.PublishMsg(natsbus.Probe(subject)), nc.FlushTimeout(transport.ConnectTimeout), nc.LastError())
}

// keep notes a login that has worked, and reports whether it keeps the connection.
func (l *logins) keep(who login, nc *nats.Conn) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.known) == maxKnownLogins {
		clear(l.known)
	}
	l.known[who] = true
	if _, has := l.kept[who]; has || len(l.kept) == MaxKeptLogins {
		return false
	}
	l.kept[who] = keptConn{nc, time.AfterFunc(keptFor, func() { l.drop(who, nc) })}
	return true
}

func (l *logins) drop(who login, nc *nats.Conn) {
	nc.Close()
	l.mu.Lock()
	defer l.mu.Unlock()
	if kept := l.kept[who]; kept.Conn == nc {
		kept.idle.Stop()
		delete(l.kept, who)
	}
}

// Stop closes the connections.
func (l *logins) Stop() {
	l.mu.Lock()
	all := maps.Clone(l.kept)
	l.mu.Unlock()
	for who, kept := range all {
		l.drop(who, kept.Conn)
	}
}
