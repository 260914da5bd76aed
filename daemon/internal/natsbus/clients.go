package natsbus

import (
	"cmp"
	"errors"
	"strings"

	"github.com/robustgd/robustgd/daemon/internal/model"
	"github.com/robustgd/robustgd/daemon/internal/runner"
	"github.com/robustgd/robustgd/refusal"
	"github.com/robustgd/robustgd/transport"
)

// sharedKinds are what a daemon hears for every model, whether or not it leads it.
var sharedKinds = []transport.Kind{transport.Get, transport.Info, transport.Model, transport.Report, transport.Cohort}

// ListenShared takes all that clients send but their gradients.
func (l *Link) ListenShared() (err error) {
	for _, kind := range sharedKinds {
		err = errors.Join(err, l.Listen(WholeDaemon, kind))
	}
	return err
}

// Listen takes what the clients of a scope send on one kind of subject to their models.
func (l *Link) Listen(scope string, kind transport.Kind) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.server.listen(l, scope, kind, func(subject, reply string, data []byte) bool { return l.route(kind, subject, reply, data) })
}

func (l *Link) route(kind transport.Kind, subject, reply string, data []byte) (flooding bool) {
	name, client := transport.Names(subject)
	named, inbox := transport.ValidName(name) && transport.ValidName(client), l.inbox(reply, client)
	switch r, running := l.models.Find(name); {
	case named && running:
		return l.pass(r, model.Message{Kind: kind, Client: client, From: &sender{l, name, client, inbox}}, data)
	case !l.strays.Allow():
		return true
	case named:
		if why, ours := l.models.Absent(name); ours {
			l.refuse(cmp.Or(inbox, transport.Reply.ClientSubject(name, client)), 0, why)
		}
	case inbox != "":
		var round uint64
		if running {
			round = r.Round()
		}
		l.refuse(inbox, round, refusal.New(refusal.Malformed, "model and client names are %s", transport.NameRule))
	}
	return false
}

// pass parses a message for its model, unless its sender is past its allowance.
func (l *Link) pass(r *runner.Runner, msg model.Message, data []byte) (flooding bool) {
	throttled, handle := r.Throttle(msg.Client)
	switch msg.Bytes = len(data); {
	case !handle:
		return true
	case throttled != nil:
		msg.Bytes, msg.Refusal = 0, throttled
	case msg.Kind == transport.Grad:
		msg.Frame, msg.Refusal = transport.ParseGradient(data)
	case msg.Kind == transport.Report:
		msg.Report, msg.Refusal = transport.ParseFigures(data)
		r.Report(msg)
		return false
	case msg.Kind == transport.Cohort:
		msg.Cohort, msg.Refusal = transport.ParseCohortList(data)
	case msg.Kind == transport.Info:
	case l.server.Congested():
		msg.Refusal = refusal.New(refusal.Busy, "too many clients have yet to read the parameters that they asked for; try again")
	default:
		msg.Get, msg.Refusal = transport.ParseGetRequest(data)
		most := l.frameValues(r.Size())
		if msg.Get.Format == "json" {
			most = l.jsonValues()
		}
		msg.Get.Count = min(cmp.Or(msg.Get.Count, most), most)
	}
	msg.Observer = msg.Kind == transport.Model || msg.Kind == transport.Report || msg.Kind != transport.Grad && l.server.Observes(msg.Client)
	r.Handle(msg)
	return throttled != nil
}

// inbox returns a message's reply-to if the daemon may answer there, or else "". NATS does not check a
// reply-to against its sender's permissions, so a client could otherwise have the daemon publish anywhere.
func (l *Link) inbox(reply, sender string) string {
	const longest = 256
	owner, ok := transport.InboxOwner(reply)
	if !ok || len(reply) > longest || strings.ContainsAny(reply, "*>") {
		return ""
	}
	// Relays and operators ask under other names than their own. A client's inboxes get only its own answers.
	if owner != sender && l.server.isClient(l.models, owner) {
		return ""
	}
	return reply
}
