package daemon

import (
	"cmp"
	"errors"
	"math"
	"strings"

	"github.com/nats-io/nats.go"
	"golang.org/x/time/rate"

	"github.com/robustgd/robustgd/config"
	"github.com/robustgd/robustgd/daemon/trainer"
	"github.com/robustgd/robustgd/internal/jsonx"
	"github.com/robustgd/robustgd/refusal"
	"github.com/robustgd/robustgd/transport"
	"github.com/robustgd/robustgd/transport/broker"
)

// subscribeClients routes the clients' three subjects to the trainers.
func (d *daemon) subscribeClients() error {
	unknown := rate.NewLimiter(1000, 1000) // no trainer's allowance covers these answers
	handler := func(kind transport.Kind) nats.MsgHandler {
		return func(msg *nats.Msg) {
			model, client := transport.Names(msg.Subject)
			if !transport.ValidName(model) || !transport.ValidName(client) {
				if inbox := d.inbox(msg, ""); inbox != "" && unknown.Allow() {
					d.refuse(inbox, refusal.New(refusal.Malformed, "model and client names are %s", transport.NameRule))
				}
				return
			}
			m := trainer.Message{Kind: kind, Client: client, Inbox: d.inbox(msg, client), Data: msg.Data}
			if t := d.trainers[model]; t != nil {
				t.Handle(m)
			} else if unknown.Allow() {
				d.refuse(cmp.Or(m.Inbox, transport.Reply.ClientSubject(model, client)), d.unknownModel(model))
			}
		}
	}

	var errs []error
	var shared int64 // bytes in one round of each model that has no lanes of its own
	for _, m := range d.cfg.Models {
		lanes := broker.Lanes(m.Clients, m.Size)
		if d.access == nil || lanes == 1 {
			shared += roundBytes(m)
			continue
		}
		for n := range lanes {
			errs = append(errs, d.link.subscribeLane(broker.LaneSubject(m.Name, n), backlog(roundBytes(m)), handler(transport.Grad)))
		}
	}
	return errors.Join(append(errs,
		d.link.subscribeLane(transport.Grad.ClientSubject("*", "*"), backlog(shared), handler(transport.Grad)),
		d.link.subscribe(transport.Get.ClientSubject("*", "*"), handler(transport.Get)),
		d.link.subscribe(transport.Info.ClientSubject("*", "*"), handler(transport.Info)),
	)...)
}

func roundBytes(m config.Model) int64 { return 4 * int64(m.Clients) * int64(m.Size) }

// backlog leaves room for a whole round in float64. It is used only while a handler is behind.
func backlog(roundBytes int64) int {
	return int(min(max(2*roundBytes, nats.DefaultSubPendingBytesLimit), math.MaxInt32))
}

// inbox returns the message's reply-to if the daemon may answer there, or else "". NATS does not check a
// reply-to against its sender's permissions, so a client could otherwise have the daemon publish anywhere.
func (d *daemon) inbox(msg *nats.Msg, sender string) string {
	const longest = 256
	owner, ok := transport.InboxOwner(msg.Reply)
	if !ok || len(msg.Reply) > longest || strings.ContainsAny(msg.Reply, "*>") {
		return ""
	}
	if d.access != nil && owner != sender {
		// Relays and operators ask under other names than their own. A client's inboxes get only its own answers.
		if user, enrolled := d.access.broker.User(owner); enrolled && user.Role == transport.RoleClient {
			return ""
		}
	}
	return msg.Reply
}

func (d *daemon) unknownModel(model string) *refusal.Error {
	return refusal.New(refusal.UnknownModel, "there is no model %.64q; the daemon has %.200s", model, strings.Join(d.names, ", "))
}

func (d *daemon) refuse(subject string, why *refusal.Error) {
	_ = d.link.Publish(subject, jsonx.Marshal(transport.Refuse(0, why))) // the link is down, so the sender asks again
}
