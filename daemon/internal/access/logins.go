package access

import (
	"errors"
	"fmt"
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
	// grantLasts is how long a change to an existing server's users may take to reach HTTP.
	grantLasts = 30 * time.Second
	maxGrants  = 50_000
)

// logins authorises HTTP requests beside an existing NATS server. The users are that server's, so it logs in
// there as the request's user, and tries the subject.
type logins struct {
	url      string
	settings config.NATS   // without the daemon's own credentials
	attempts *rate.Limiter // with credentials that have not worked before

	mu     sync.Mutex
	grants map[grant]time.Time // until when
}

type grant struct{ user, passwordHash, subject string }

var userInfo = regexp.MustCompile(`[^/,]*@`)

func newLogins(n config.NATS) *logins {
	return &logins{
		url: userInfo.ReplaceAllString(n.URL, ""), settings: config.NATS{TLS: n.TLS, CA: n.CA, HandshakeFirst: n.HandshakeFirst},
		attempts: rate.NewLimiter(100, 1000), grants: map[grant]time.Time{},
	}
}

// Authorise implements [httpapi.Users].
func (l *logins) Authorise(user, password, subject string) error {
	g := grant{user, transport.HashPassword(password), subject}
	l.mu.Lock()
	until, known := l.grants[g]
	l.mu.Unlock()
	switch {
	case time.Now().Before(until):
		return nil
	case !known && !l.attempts.Allow():
		return errors.New("too many are logging in")
	}
	err := l.try(user, password, subject)
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.grants) == maxGrants {
		clear(l.grants)
	}
	if delete(l.grants, g); err == nil {
		l.grants[g] = time.Now().Add(grantLasts)
	}
	return err
}

// Changes implements [httpapi.Users]. They are not known, so a request that is under way finishes.
func (*logins) Changes() uint64 { return 0 }

func (l *logins) try(user, password, subject string) error {
	options, err := admin.ExternalOptions(l.settings)
	if err != nil {
		return err
	}
	nc, err := nats.Connect(l.url, append(options, nats.Name("robustgd HTTP login"), nats.UserInfo(user, password), nats.NoReconnect(),
		nats.Timeout(transport.ConnectTimeout), nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}))...)
	if err == nil {
		defer nc.Close()
		// The server reports a subject that is forbidden before it answers the flush.
		err = errors.Join(nc.PublishMsg(natsbus.Probe(subject)), nc.FlushTimeout(transport.ConnectTimeout), nc.LastError())
	}
	switch {
	case errors.Is(err, nats.ErrAuthorization):
		return httpapi.ErrLogin
	case errors.Is(err, nats.ErrPermissionViolation):
		return httpapi.ErrForbidden
	case err != nil:
		return fmt.Errorf("the NATS server, which has the users, cannot be asked: %w", err)
	}
	return nil
}
