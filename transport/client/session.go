package client

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/robustgd/robustgd/refusal"
	"github.com/robustgd/robustgd/transport"
)

const (
	firstRetry, slowestRetry = 10 * time.Millisecond, 2 * time.Second
	// A quarantine lasts until an operator acts, and each try in it costs a frame.
	slowestQuarantineRetry = 10 * time.Second
	// A server that is starting may turn good credentials away for a moment.
	loginsToGiveUp = 3
)

// errLost says that a request or its answer did not arrive.
var errLost = errors.New("no answer from the daemon")

// backoff returns the pause after a failed attempt. It varies, so that a fleet does not come back all at once.
func backoff(attempt int, slowest time.Duration) time.Duration {
	pause := min(firstRetry<<min(attempt, 16), slowest)
	return pause/2 + rand.N(pause/2)
}

// session is what a client and its link both know of the daemon. It reads the daemon's answers, retries, and tells the user.
type session struct {
	log      *slog.Logger
	observer func(Condition, error) // may be nil

	alive context.Context // ends with the final error
	fail  context.CancelCauseFunc
	wake  chan struct{} // the link has connected again

	// trusted is set once the daemon has acknowledged a gradient, until anything goes wrong.
	trusted      atomic.Bool
	failedLogins atomic.Int32 // in a row
	lastNotice   atomic.Value // string

	// These belong to the user's goroutine.
	lineage string              // the last that the daemon named
	model   transport.ModelInfo // its last answer to info
	warning string              // in the daemon's last answer
}

func newSession(log *slog.Logger, observer func(Condition, error)) *session {
	s := &session{log: log, observer: observer, wake: make(chan struct{}, 1)}
	s.alive, s.fail = context.WithCancelCause(context.Background())
	return s
}

// stopped returns why no more can be done, or nil.
func (s *session) stopped(ctx context.Context) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if s.alive.Err() != nil {
		return context.Cause(s.alive)
	}
	return nil
}

// sleep returns early if the link connects again.
func (s *session) sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
	case <-s.wake:
	case <-s.alive.Done():
	case <-ctx.Done():
	}
	return s.stopped(ctx)
}

// persist calls try until it succeeds, or fails in a way that waiting cannot fix.
func (s *session) persist(ctx context.Context, try func() error) error {
	for attempt := 0; ; attempt++ {
		if err := s.stopped(ctx); err != nil {
			return err
		}
		err := try()
		if err == nil {
			return nil
		}
		s.trusted.Store(false)
		slowest := slowestRetry
		switch why := refusal.From(err); {
		case errors.Is(err, errLost), why.Code == refusal.Busy, why.Code == refusal.Checksum, why.Code == refusal.OutOfOrder:
		case why.Code == refusal.Paused:
			s.observe(Paused, why)
			s.notice(slog.LevelWarn, why.Message, "code", why.Code)
		case why.Code == refusal.Quarantined:
			s.observe(Paused, nil)
			s.observe(Quarantined, why)
			s.notice(slog.LevelWarn, why.Message, "code", why.Code)
			slowest = slowestQuarantineRetry
		default:
			return err
		}
		if err := s.sleep(ctx, backoff(attempt, slowest)); err != nil {
			return err
		}
	}
}

// isDaemons tells the daemon's answers from those of a proxy, or of a JetStream stream that records the same subjects.
func isDaemons(data []byte) bool {
	var keys struct {
		OK   *bool `json:"ok"`
		Size *int  `json:"size"`
	}
	return transport.IsFrame(data) || json.Unmarshal(data, &keys) == nil && (keys.OK != nil || keys.Size != nil)
}

// readAnswer takes note of an acknowledgement or a refusal, and returns the refusal as its error.
func (s *session) readAnswer(data []byte) (a transport.Answer, err error) {
	if err := json.Unmarshal(data, &a); err != nil {
		return a, fmt.Errorf("what answered is no robustgd daemon: %w", err)
	}
	if a.Lineage != "" {
		s.lineage = a.Lineage
	}
	if !a.OK {
		s.trusted.Store(false)
	}
	// Only a gradient that was taken shows that a warning is over.
	switch {
	case a.Warning == s.warning:
	case a.Warning != "":
		s.warning = a.Warning
		s.log.Warn(a.Warning)
		s.observe(Uncounted, errors.New(a.Warning))
	case a.OK:
		s.warning = ""
		s.observe(Uncounted, nil)
	}
	return a, a.Err()
}

// readRefusal is readAnswer where anything else was wanted.
func (s *session) readRefusal(data []byte) error {
	if _, err := s.readAnswer(data); err != nil {
		return err
	}
	return fmt.Errorf("what answered is no robustgd daemon: it said %.80q", data)
}

// readFrame returns the parameters in an answer. If they come as a difference, it is added to b.
func (s *session) readFrame(data []byte, b *base) (transport.Frame, error) {
	if !transport.IsFrame(data) {
		return transport.Frame{}, s.readRefusal(data)
	}
	f, why := transport.ParseFrame(data)
	if why != nil {
		return f, why
	}
	return f, b.resolve(f)
}

func (s *session) readInfo(data []byte) (info transport.ModelInfo, err error) {
	if json.Unmarshal(data, &info) != nil || info.Lineage == "" {
		return info, s.readRefusal(data)
	}
	s.lineage, s.model = info.Lineage, info
	return info, nil
}

func (s *session) observe(condition Condition, cause error) {
	if s.observer != nil {
		s.observer(condition, cause)
	}
}

// notice logs a message, unless it would repeat the last one.
func (s *session) notice(level slog.Level, message string, attributes ...any) {
	if s.lastNotice.Swap(message) != message {
		s.log.Log(context.Background(), level, message, attributes...)
	}
}

// unreachable reports a failure that the client will wait out.
func (s *session) unreachable(message string, cause error) {
	s.trusted.Store(false)
	s.observe(Unreachable, cause)
	s.notice(slog.LevelWarn, message, "error", cause)
}

// connected reports a new connection, on which the login succeeded.
func (s *session) connected(url string) {
	s.failedLogins.Store(0)
	if s.lastNotice.Load() != nil {
		s.notice(slog.LevelInfo, "connected", "url", url)
	}
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

func (s *session) loginRefused() {
	if s.failedLogins.Add(1) >= loginsToGiveUp {
		s.fail(fmt.Errorf(`%w: they are mistyped, revoked or another daemon's; "robustgd client add" makes new ones`, ErrCredentials))
	}
}

// distrust ends the session if err says that a server's certificate is wrong, and reports whether it did.
func (s *session) distrust(err error) bool {
	_, unknownCA := errors.AsType[x509.UnknownAuthorityError](err)
	_, wrongHost := errors.AsType[x509.HostnameError](err)
	_, plain := errors.AsType[tls.RecordHeaderError](err)
	switch {
	case unknownCA:
		s.fail(fmt.Errorf(`%w: the credentials' "ca" is missing, or is another daemon's: %w`, ErrCertificate, err))
	case wrongHost:
		s.fail(fmt.Errorf(`%w: dial a name that is in the daemon's "advertise" list: %w`, ErrCertificate, err))
	case plain:
		s.fail(fmt.Errorf("%w: it does not answer in TLS: %w", ErrCertificate, err))
	}
	return unknownCA || wrongHost || plain
}
