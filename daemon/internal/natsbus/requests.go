package natsbus

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/nats-io/nats.go"

	"github.com/robustgd/robustgd/config"
	"github.com/robustgd/robustgd/daemon/internal/runner"
	"github.com/robustgd/robustgd/internal/admin"
	"github.com/robustgd/robustgd/internal/jsonx"
	"github.com/robustgd/robustgd/refusal"
	"github.com/robustgd/robustgd/transport"
)

// ErrNotMine leaves a request unanswered.
var ErrNotMine = errors.New("it is another daemon's to answer")

// Serve answers the operators' JSON requests on a subject with handle's result: bytes as they are, and anything else
// as JSON. asker is the user in whose inboxes the answer goes, so no other can read it.
func Serve[Request any](l *Link, subject string, handle func(asker string, request Request) (any, error)) error {
	return l.subscribe(WholeDaemon, subject, func(msg *nats.Msg) {
		asker, _ := transport.InboxOwner(msg.Reply)
		answer(l, msg, func() uint64 { return 0 }, func(request Request) (any, error) { return handle(asker, request) })
	})
}

// ServeModel is [Serve] for requests about the model of a scope.
func ServeModel[Request any](l *Link, scope string, kind transport.Kind, handle func(*runner.Runner, Request) (any, error)) error {
	return l.subscribe(scope, kind.Subject(scope), func(msg *nats.Msg) {
		name, _ := transport.Names(msg.Subject)
		r, running := l.models.Find(name)
		if !running {
			why, ours := l.models.Absent(name)
			if inbox := l.inbox(msg.Reply, ""); ours && inbox != "" {
				l.refuse(inbox, 0, why)
			}
			return
		}
		answer(l, msg, r.Round, func(request Request) (any, error) {
			result, err := handle(r, request)
			if !r.Leads() {
				return nil, ErrNotMine
			}
			return result, err
		})
	})
}

func answer[Request any](l *Link, msg *nats.Msg, round func() uint64, handle func(Request) (any, error)) {
	inbox := l.inbox(msg.Reply, "")
	if inbox == "" {
		return
	}
	var request Request
	if len(bytes.TrimSpace(msg.Data)) > 0 {
		if err := json.Unmarshal(msg.Data, &request); err != nil {
			l.refuse(inbox, round(), refusal.New(refusal.Malformed, "the request is neither empty nor the JSON object that this subject takes"))
			return
		}
	}
	if signed, ok := any(&request).(interface{ AskedBy(user string) }); ok {
		user, _ := transport.InboxOwner(inbox)
		signed.AskedBy(user)
	}
	limit := l.MaxPayload()
	if asked, err := strconv.ParseInt(msg.Header.Get(admin.LimitHeader), 10, 64); err == nil && asked >= config.MinPayload {
		limit = min(limit, asked)
	}
	if paged, ok := any(&request).(interface{ LimitTo(bytes int64) }); ok {
		paged.LimitTo(limit)
	}
	result, err := handle(request)
	if err == nil {
		data, isBytes := result.([]byte)
		if !isBytes {
			data = jsonx.Marshal(result)
		}
		if int64(len(data)) > limit {
			err = refusal.New(refusal.TooLarge, "the answer takes %d bytes, and max_payload on its way is %d; raise that, or ask through another server", len(data), limit)
		} else {
			err = l.main.Publish(inbox, data)
		}
	}
	if err != nil && !errors.Is(err, ErrNotMine) {
		l.refuse(inbox, round(), refusal.From(err))
	}
}

// CheckAlone fails if another daemon answers in this NATS account. Each would refuse the other's clients, and a
// command such as backup would get the answer of either. Call it before serving. It cannot tell while the link is down.
func (l *Link) CheckAlone() error {
	const patience = time.Second // a daemon lists its models without waiting for a step
	if !l.main.IsConnected() {
		return nil
	}
	answers, err := l.main.SubscribeSync(l.main.NewInbox())
	if err != nil {
		return err
	}
	defer answers.Unsubscribe() //nolint:errcheck // it fails only on a closed connection
	if err := l.main.PublishRequest(transport.ModelsSubject, answers.Subject, nil); err != nil {
		return err
	}
	for deadline := time.Now().Add(patience); ; { // a stream that records the subject answers too
		answer, err := answers.NextMsg(time.Until(deadline))
		if err != nil {
			return nil // nobody answers
		}
		var other admin.Models
		if json.Unmarshal(answer.Data, &other) == nil && other.Models != nil {
			return fmt.Errorf("another daemon, with the models %.200q, already answers in this NATS account: "+
				`give each its own account, or put all the models into one config`, other.Models)
		}
	}
}
