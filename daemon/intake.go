package daemon

import (
	"cmp"
	"errors"
	"strings"

	"github.com/robustgd/robustgd/config"
	"github.com/robustgd/robustgd/daemon/trainer"
	"github.com/robustgd/robustgd/internal/jsonx"
	"github.com/robustgd/robustgd/refusal"
	"github.com/robustgd/robustgd/transport"
)

// subscribeClients routes the clients' three subjects to the trainers. Among several daemons, only a model's leader
// takes its gradients.
func (d *daemon) subscribeClients() (err error) {
	kinds := []transport.Kind{transport.Get, transport.Info}
	if d.member == nil {
		kinds = append(kinds, transport.Grad)
	}
	for _, kind := range kinds {
		err = errors.Join(err, d.link.listen(wholeDaemon, kind, d.handler(kind)))
	}
	return errors.Join(err, d.fitIntake(d.cfg.Load()))
}

// fitIntake readies the way in for the models of a config.
func (d *daemon) fitIntake(cfg *config.Config) error {
	if d.access != nil {
		d.access.broker.SetReferences(cfg.References())
	}
	var rounds int64
	for _, m := range cfg.Models {
		rounds += roundBytes(m)
	}
	return d.link.makeRoom(wholeDaemon, rounds)
}

func (d *daemon) handler(kind transport.Kind) clientHandler {
	return func(subject, reply string, data []byte) (flooding bool) {
		model, client := transport.Names(subject)
		named, inbox := transport.ValidName(model) && transport.ValidName(client), d.inbox(reply, client)
		switch t, running := d.models.find(model); {
		case named && running:
			return t.Handle(trainer.Message{Kind: kind, Client: client, Inbox: inbox, Data: data})
		case !d.strays.Allow():
			return true
		case named:
			if why := d.absent(model); why != nil {
				refuse(d.link, cmp.Or(inbox, transport.Reply.ClientSubject(model, client)), noRound(), why)
			}
		case inbox != "":
			round := noRound
			if running {
				round = t.Round
			}
			refuse(d.link, inbox, round(), refusal.New(refusal.Malformed, "model and client names are %s", transport.NameRule))
		}
		return false
	}
}

func roundBytes(m config.Model) int64 { return 4 * int64(m.Clients) * int64(m.Size) }

// inbox returns a message's reply-to if the daemon may answer there, or else "". NATS does not check a
// reply-to against its sender's permissions, so a client could otherwise have the daemon publish anywhere.
func (d *daemon) inbox(reply, sender string) string {
	const longest = 256
	owner, ok := transport.InboxOwner(reply)
	if !ok || len(reply) > longest || strings.ContainsAny(reply, "*>") {
		return ""
	}
	if d.access != nil && owner != sender {
		// Relays and operators ask under other names than their own. A client's inboxes get only its own answers.
		if user, enrolled := d.access.broker.User(owner); enrolled && user.Role == transport.RoleClient {
			return ""
		}
	}
	return reply
}

// absent says why no trainer here answers for a model. It returns nil if the answer is another daemon's to give.
func (d *daemon) absent(model string) *refusal.Error {
	if d.member != nil {
		if known, vacant := d.member.Find(model); vacant {
			return refusal.New(refusal.Busy, "%s is between two leaders; try again", model)
		} else if _, own := d.cfg.Load().Model(model); known || own {
			return nil
		}
	}
	return refusal.New(refusal.UnknownModel, "there is no model %.64q; the daemon has %.200s", model, strings.Join(d.cfg.Load().ModelNames(), ", "))
}

// noRound is the round of a refusal that concerns no running model.
func noRound() uint64 { return 0 }

func refuse(bus trainer.Bus, subject string, round uint64, why *refusal.Error) {
	_ = bus.Publish(subject, jsonx.Marshal(transport.Refuse(round, why))) // the link is down, so the sender asks again
}
