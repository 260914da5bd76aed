package daemon

import (
	"cmp"
	"errors"
	"math"
	"strings"

	"github.com/nats-io/nats.go"

	"github.com/robustgd/robustgd/config"
	"github.com/robustgd/robustgd/daemon/trainer"
	"github.com/robustgd/robustgd/internal/jsonx"
	"github.com/robustgd/robustgd/refusal"
	"github.com/robustgd/robustgd/transport"
	"github.com/robustgd/robustgd/transport/broker"
)

// sharedLane carries the gradients of every model that has no lanes of its own.
const sharedLane = "shared"

// subscribeClients routes the clients' three subjects to the trainers.
func (d *daemon) subscribeClients() error {
	return errors.Join(
		d.routeGradients(d.cfg.Load()),
		d.link.subscribe(wholeDaemon, transport.Get.ClientSubject("*", "*"), "", d.handler(transport.Get)),
		d.link.subscribe(wholeDaemon, transport.Info.ClientSubject("*", "*"), "", d.handler(transport.Info)),
	)
}

// routeGradients makes room for the rounds of a config. Lanes that an earlier one needed stay.
func (d *daemon) routeGradients(cfg *config.Config) error {
	var errs []error
	var shared int64 // bytes in one round of each model on the shared lane
	for _, m := range cfg.Models {
		lanes := brokerModel(m).Lanes
		if d.access == nil || lanes == 1 {
			shared += roundBytes(m)
			continue
		}
		for n := range lanes {
			subject := broker.LaneSubject(m.Name, n)
			errs = append(errs, d.link.subscribeLane(wholeDaemon, subject, subject, backlog(roundBytes(m)), d.handler(transport.Grad)))
		}
	}
	errs = append(errs, d.link.subscribeLane(wholeDaemon, sharedLane, transport.Grad.ClientSubject("*", "*"), backlog(shared), d.handler(transport.Grad)))
	if d.access != nil && d.link.up() {
		for _, m := range cfg.Models {
			errs = append(errs, d.access.broker.SetModel(brokerModel(m)))
		}
	}
	return errors.Join(errs...)
}

func (d *daemon) handler(kind transport.Kind) nats.MsgHandler {
	return func(msg *nats.Msg) {
		model, client := transport.Names(msg.Subject)
		if !transport.ValidName(model) || !transport.ValidName(client) {
			if inbox := d.inbox(msg, ""); inbox != "" && d.strays.Allow() {
				refuse(d.link, inbox, refusal.New(refusal.Malformed, "model and client names are %s", transport.NameRule))
			}
			return
		}
		m := trainer.Message{Kind: kind, Client: client, Inbox: d.inbox(msg, client), Data: msg.Data}
		if t, ok := d.models.find(model); ok {
			t.Handle(m)
		} else if why := d.absent(model); why != nil && d.strays.Allow() {
			refuse(d.link, cmp.Or(m.Inbox, transport.Reply.ClientSubject(model, client)), why)
		}
	}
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

// absent says why no trainer here answers for a model.
func (d *daemon) absent(model string) *refusal.Error {
	return refusal.New(refusal.UnknownModel, "there is no model %.64q; the daemon has %.200s", model, strings.Join(d.cfg.Load().ModelNames(), ", "))
}

func refuse(bus trainer.Bus, subject string, why *refusal.Error) {
	_ = bus.Publish(subject, jsonx.Marshal(transport.Refuse(0, why))) // the link is down, so the sender asks again
}
