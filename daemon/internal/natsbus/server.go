package natsbus

import (
	"time"

	"github.com/nats-io/nats.go"

	"github.com/robustgd/robustgd/config"
	"github.com/robustgd/robustgd/internal/admin"
	"github.com/robustgd/robustgd/internal/broker"
	"github.com/robustgd/robustgd/transport"
)

// floodPause is how long the connection of a flooding client is left unread after each message.
const floodPause = 2 * time.Millisecond

// Server is the NATS server that a [Link] leads to: [Embedded] or [Existing].
type Server interface {
	// Observes reports whether a name is that of a user who reads parameters but sends no gradients.
	Observes(name string) bool
	// HasSubscribers may say true when it cannot know.
	HasSubscribers(subject string) bool
	// Sending and Congested are those of [broker.Broker].
	Sending(subject string, bytes int, broadcast bool)
	Congested() bool

	// isClient reports whether a user is known to speak only for itself.
	isClient(models Models, user string) bool
	dialling() (url string, options []nats.Option, err error)
	// payload returns the size of the largest message, given the limit of the server itself.
	payload(limit int64) int64
	// listen takes what the clients of a scope send on one kind of subject. The link's lock is held.
	listen(l *Link, scope string, kind transport.Kind, handle clientHandler) error
}

// A clientHandler may use data only until it returns. It reports whether the sender is flooding.
type clientHandler func(subject, reply string, data []byte) (flooding bool)

// Embedded is the broker inside the daemon. It holds back each sender by itself, so no message waits in between.
type Embedded struct{ *broker.Broker }

// Observes goes by the role. A relay only reads under its own name, and sends under those of its clients.
func (e Embedded) Observes(name string) bool {
	user, _ := e.User(name)
	return user.Role == transport.RoleMonitor || user.Role == transport.RoleAdmin || user.Role == transport.RoleEvaluator || user.Role == transport.RoleRelay
}

func (e Embedded) isClient(_ Models, name string) bool {
	user, _ := e.User(name)
	return user.Role == transport.RoleClient || user.Role == transport.RoleEvaluator
}

func (e Embedded) dialling() (string, []nats.Option, error) { //nolint:unparam // an existing server's can fail
	return "", e.DaemonOptions(), nil
}

func (Embedded) payload(limit int64) int64 { return limit }

func (e Embedded) listen(l *Link, scope string, kind transport.Kind, handle clientHandler) error {
	stop, err := e.Tap(kind.ClientSubject(scope, "*"), func(subject, reply string, data []byte) {
		if handle(subject, reply, data) {
			time.Sleep(floodPause)
		}
	})
	l.taps = append(l.taps, stop)
	return err
}

// Existing is the server of nats.url. Each kind of message has a connection of its own, so that a flood delays no answer.
type Existing struct{ Settings config.NATS }

// User knows nobody, since the users are that server's business.
func (Existing) User(string) (transport.Enrolment, bool) { return transport.Enrolment{}, false }

// Observes cannot know.
func (Existing) Observes(string) bool { return false }

// HasSubscribers cannot know.
func (Existing) HasSubscribers(string) bool { return true }

// Sending does nothing, since the queues are not in the daemon's memory.
func (Existing) Sending(string, int, bool) {}

// Congested is false for the same reason.
func (Existing) Congested() bool { return false }

// isClient goes by who has sent gradients. A relay sends none under its own name, and no client can send one under a relay's.
func (Existing) isClient(models Models, name string) bool { return models.HasTrained(name) }

func (e Existing) dialling() (string, []nats.Option, error) {
	options, err := admin.ExternalOptions(e.Settings)
	return e.Settings.URL, options, err
}

func (e Existing) payload(limit int64) int64 { return e.Settings.Payload(limit) }

func (Existing) listen(l *Link, scope string, kind transport.Kind, handle clientHandler) error {
	lane := kind
	if kind == transport.Model || kind == transport.Report || kind == transport.Cohort { // too few to need their own
		lane = transport.Get
	}
	if l.lanes[lane] == nil {
		nc, err := l.dial()
		if err != nil {
			return err
		}
		l.lanes[lane] = nc
	}
	return l.add(l.lanes[lane], scope, kind.ClientSubject(scope, "*"), func(m *nats.Msg) {
		if m.Header.Get(probeHeader) == "" {
			handle(m.Subject, m.Reply, m.Data)
		}
	})
}

const probeHeader = "Robustgd-Probe"

// Probe returns a message that tries a permission on an existing server, and that no daemon acts on.
func Probe(subject string) *nats.Msg {
	return &nats.Msg{Subject: subject, Header: nats.Header{probeHeader: {"1"}}}
}
