package daemon

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/nats-io/nats.go"

	"github.com/robustgd/robustgd/daemon/trainer"
	"github.com/robustgd/robustgd/internal/admin"
	"github.com/robustgd/robustgd/internal/jsonx"
	"github.com/robustgd/robustgd/internal/store"
	"github.com/robustgd/robustgd/refusal"
	"github.com/robustgd/robustgd/transport"
)

type none struct{}

// errNotMine leaves a request unanswered.
var errNotMine = errors.New("it is another daemon's to answer")

// subscribeOperators answers the requests of monitors and admins. Of several daemons, each answers those that
// concern no one model, so that a frozen one holds up no command.
func (d *daemon) subscribeOperators() (err error) {
	if d.member == nil {
		err = d.subscribeModelOperators(wholeDaemon)
	}
	return errors.Join(err,
		d.link.subscribe(wholeDaemon, transport.ModelsSubject, func(msg *nats.Msg) {
			answer(d, d.link, noRound, msg, func(none) (any, error) { return d.modelsFor(msg.Reply) })
		}),
		serve(d, transport.BackupSubject, func(none) (any, error) {
			return d.downloads.offer(func(w io.Writer) error { return store.Backup(w, d.store, d.models.still) }), nil
		}),
		serve(d, transport.DownloadSubject, func(r admin.Download) (any, error) {
			if d.member != nil && d.downloads.find(r.ID) == nil {
				return nil, errNotMine
			}
			return d.downloads.piece(r, d.link.MaxPayload())
		}),
		serve(d, transport.ClientsSubject, func(r admin.ClientsRequest) (any, error) {
			if d.access == nil {
				return nil, errors.New("with nats.url, users belong to that server; `robustgd permissions` prints what to give them")
			}
			return d.access.act(r)
		}),
	)
}

// modelsFor lists the models that the owner of an inbox may ask about, since no other user can read the answer.
func (d *daemon) modelsFor(inbox string) (admin.Models, error) {
	var user transport.Enrolment
	if owner, _ := transport.InboxOwner(inbox); d.access != nil {
		user, _ = d.access.broker.User(owner)
	}
	names := slices.DeleteFunc(d.cfg.Load().ModelNames(), func(name string) bool { return !user.Covers(name) })
	if len(names) == 0 {
		return admin.Models{}, fmt.Errorf("%s is kept to %s, and the daemon has no such model any more", user.Name, strings.Join(user.Models, ", "))
	}
	return admin.Models{Models: names}, nil
}

// subscribeModelOperators answers the requests about one model, or about any.
func (d *daemon) subscribeModelOperators(scope string) error {
	return errors.Join(
		serveModel(d, scope, transport.Status, func(t *trainer.Trainer, _ none) (any, error) {
			status, err := t.Status()
			if d.member != nil {
				status.Leader = d.member.ID()
			}
			return status, err
		}),
		serveModel(d, scope, transport.History, func(t *trainer.Trainer, r admin.HistoryRequest) (any, error) { return t.History(r.After) }),
		serveModel(d, scope, transport.Control, func(t *trainer.Trainer, r admin.ControlRequest) (any, error) { return t.Control(r) }),
		serveModel(d, scope, transport.Export, func(t *trainer.Trainer, _ none) (any, error) {
			unit, err := t.Export()
			if err != nil {
				return nil, err
			}
			download := d.downloads.offer(func(w io.Writer) error {
				_, err := w.Write(unit)
				return err
			})
			download.Size = int64(len(unit))
			return download, nil
		}),
	)
}

func serve[Request any](d *daemon, subject string, handle func(Request) (any, error)) error {
	return d.link.subscribe(wholeDaemon, subject, func(msg *nats.Msg) { answer(d, d.link, noRound, msg, handle) })
}

func serveModel[Request any](d *daemon, scope string, kind transport.Kind, handle func(*trainer.Trainer, Request) (any, error)) error {
	return d.link.subscribe(scope, kind.Subject(scope), func(msg *nats.Msg) {
		model, _ := transport.Names(msg.Subject)
		if t, ok := d.models.find(model); ok {
			answer(d, t.bus, t.Round, msg, func(r Request) (any, error) { return handle(t.Trainer, r) })
		} else if why, inbox := d.absent(model), d.inbox(msg.Reply, ""); why != nil && inbox != "" {
			refuse(d.link, inbox, noRound(), why)
		}
	})
}

// answer replies to a JSON request with handle's result: bytes as they are, and anything else as JSON.
func answer[Request any](d *daemon, bus trainer.Bus, round func() uint64, msg *nats.Msg, handle func(Request) (any, error)) {
	inbox := d.inbox(msg.Reply, "")
	if inbox == "" {
		return
	}
	var request Request
	if len(bytes.TrimSpace(msg.Data)) > 0 {
		if err := json.Unmarshal(msg.Data, &request); err != nil {
			refuse(bus, inbox, round(), refusal.New(refusal.Malformed, "the request is neither empty nor the JSON object that this subject takes"))
			return
		}
	}
	result, err := handle(request)
	if err == nil {
		data, isBytes := result.([]byte)
		if !isBytes {
			data = jsonx.Marshal(result)
		}
		err = bus.Publish(inbox, data)
	}
	if err != nil && !errors.Is(err, errNotMine) {
		refuse(bus, inbox, round(), refusal.From(err))
	}
}
