package natsbus

import (
	"cmp"
	"errors"
	"maps"
	"regexp"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/robustgd/robustgd/transport"
)

// vitalKinds are what clients must be able to send, or no round closes.
var vitalKinds = []transport.Kind{transport.Grad, transport.Get, transport.Info}

// denial is something that the server does not let a connection do. The server reports it once, keeps the
// connection, and does not restore a subscription when its config is fixed.
type denial struct {
	conn    *nats.Conn
	subject string // "" at the limit of subscriptions
	publish bool
}

// violation matches the server's words. nats.go has no other way to name the subject.
var violation = regexp.MustCompile(`(Publish|Subscription) to "(robustgd\.[^"]+|_INBOX\.[^"]+)"`)

// denialOf ignores refused answers, since any client can cause one by its choice of a reply-to.
func denialOf(nc *nats.Conn, err error) (d denial, ok bool) {
	if !errors.Is(err, nats.ErrPermissionViolation) {
		return denial{conn: nc}, errors.Is(err, nats.ErrMaxSubscriptionsExceeded)
	}
	match := violation.FindStringSubmatch(err.Error())
	if match == nil {
		return d, false
	}
	d = denial{nc, match[2], match[1] == "Publish"}
	model, _ := transport.Names(d.subject)
	return d, !d.publish || d.subject == transport.Params.Subject(model)
}

// stopsTraining is false for a subject that only operators or evaluators use.
func (d denial) stopsTraining() bool {
	model, _ := transport.Names(d.subject)
	return d.publish || d.subject == "" ||
		slices.ContainsFunc(vitalKinds, func(k transport.Kind) bool { return d.subject == k.ClientSubject(model, "*") })
}

func (d denial) String() string {
	switch {
	case d.publish:
		return "publish on " + d.subject
	case d.subject == "":
		return "have enough subscriptions (max_subscriptions)"
	}
	return "subscribe to " + d.subject
}

// denials holds each denial in force, with when the server last repeated it.
type denials struct {
	mu   sync.Mutex
	seen map[denial]time.Time
}

func (s *denials) add(d denial) (isNew bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, known := s.seen[d]
	s.seen[d] = time.Now()
	return !known
}

// addIfNew leaves the time of a known denial alone, since the server may not have repeated it.
func (s *denials) addIfNew(d denial) {
	if _, known := s.all()[d]; !known {
		s.add(d)
	}
}

func (s *denials) remove(unwanted func(denial) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.seen, func(d denial, _ time.Time) bool { return unwanted(d) })
}

func (s *denials) all() map[denial]time.Time {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.seen)
}

// Denied returns what the server forbids that training needs, or nil.
func (l *Link) Denied() error {
	var vital []string
	for d := range l.denials.all() {
		if d.stopsTraining() {
			vital = append(vital, d.String())
		}
	}
	if vital == nil {
		return nil
	}
	return errors.New("the NATS server does not let the daemon " + slices.Min(vital) + "; `robustgd permissions` prints what it needs")
}

// Recheck asks again for what the server has denied, and takes up what it granted at the last call. It also tries
// each model's own subjects: under a wildcard subscription, the server drops a denied model's messages in silence.
// One goroutine calls it, with time for the server to answer between calls.
func (l *Link) Recheck(models []string) {
	previous := l.recheckedAt
	l.recheckedAt = time.Now()
	for d, seen := range l.denials.all() {
		model, _ := transport.Names(d.subject)
		switch granted := seen.Before(previous); {
		case granted && d.publish:
			l.denials.remove(func(other denial) bool { return other == d })
		case granted:
			_ = d.conn.ForceReconnect() // which subscribes again; it fails only once the link is closed
		case !d.publish:
			trySubscription(d.conn, d.subject)
		default:
			if r, running := l.models.Find(model); running {
				r.Announce()
			}
		}
	}
	l.mu.Lock()
	lanes := maps.Clone(l.lanes)
	l.mu.Unlock()
	for _, kind := range vitalKinds {
		for _, model := range models {
			if lane := lanes[kind]; lane != nil {
				trySubscription(lane, kind.ClientSubject(model, "*"))
			}
		}
	}
}

// trySubscription subscribes for a moment. A refusal reaches the connection's error handler.
func trySubscription(nc *nats.Conn, subject string) {
	// Both fail only on a closed connection.
	if sub, err := nc.SubscribeSync(cmp.Or(subject, transport.ModelsSubject)); err == nil {
		_ = sub.Unsubscribe()
	}
}
