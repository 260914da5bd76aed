package daemon

import (
	"bytes"
	"errors"

	"github.com/go-json-experiment/json"
	"github.com/nats-io/nats.go"

	"github.com/robustgd/robustgd/daemon/admin"
	"github.com/robustgd/robustgd/daemon/trainer"
	"github.com/robustgd/robustgd/internal/jsonx"
	"github.com/robustgd/robustgd/refusal"
	"github.com/robustgd/robustgd/transport"
)

// subscribeOperators answers the requests of monitors and admins.
func (d *daemon) subscribeOperators() error {
	type none struct{}
	return errors.Join(
		serveModel(d, transport.Status, func(t *trainer.Trainer, _ none) (any, error) { return t.Status() }),
		serveModel(d, transport.History, func(t *trainer.Trainer, r admin.HistoryRequest) (any, error) { return t.History(r.After) }),
		serveModel(d, transport.Control, func(t *trainer.Trainer, r admin.ControlRequest) (any, error) { return t.Control(r) }),
		serveModel(d, transport.Export, func(t *trainer.Trainer, _ none) (any, error) {
			unit, err := t.Export()
			if err != nil {
				return nil, err
			}
			return d.downloads.offer(unit), nil
		}),
		serve(d, transport.ModelsSubject, func(string, none) (any, error) { return admin.Models{Models: d.names}, nil }),
		serve(d, transport.DownloadSubject, func(_ string, r admin.Download) (any, error) {
			return d.downloads.piece(r, d.link.MaxPayload()), nil
		}),
		serve(d, transport.ClientsSubject, func(_ string, r admin.ClientsRequest) (any, error) {
			if d.access == nil {
				return nil, errors.New("with nats.url, users belong to that server; `robustgd permissions` prints what to give them")
			}
			return d.access.act(r)
		}),
	)
}

// serve answers JSON requests on a subject with handle's result: bytes as they are, and anything else as JSON.
func serve[Request any](d *daemon, subject string, handle func(subject string, r Request) (any, error)) error {
	return d.link.subscribe(subject, func(msg *nats.Msg) {
		inbox := d.inbox(msg, "")
		if inbox == "" {
			return
		}
		var request Request
		if len(bytes.TrimSpace(msg.Data)) > 0 {
			if err := json.Unmarshal(msg.Data, &request); err != nil {
				d.refuse(inbox, refusal.New(refusal.Malformed, "the request is neither empty nor the JSON object that this subject takes"))
				return
			}
		}
		result, err := handle(msg.Subject, request)
		if err == nil {
			data, isBytes := result.([]byte)
			if !isBytes {
				data = jsonx.Marshal(result)
			}
			err = d.link.Publish(inbox, data)
		}
		if err != nil {
			d.refuse(inbox, refusal.From(err))
		}
	})
}

func serveModel[Request any](d *daemon, kind transport.Kind, handle func(*trainer.Trainer, Request) (any, error)) error {
	return serve(d, kind.Subject("*"), func(subject string, r Request) (any, error) {
		model, _ := transport.Names(subject)
		if d.trainers[model] == nil {
			return nil, d.unknownModel(model)
		}
		return handle(d.trainers[model], r)
	})
}
