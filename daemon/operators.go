package daemon

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/robustgd/robustgd/daemon/internal/access"
	"github.com/robustgd/robustgd/daemon/internal/natsbus"
	"github.com/robustgd/robustgd/daemon/internal/runner"
	"github.com/robustgd/robustgd/internal/admin"
	"github.com/robustgd/robustgd/internal/experiment"
	"github.com/robustgd/robustgd/internal/store"
	"github.com/robustgd/robustgd/transport"
)

type none struct{}

// serveOperators answers the requests of monitors and admins that concern no one model. Of several daemons each
// does, so that a frozen one holds up no command.
func (d *daemon) serveOperators() error {
	return errors.Join(
		natsbus.Serve(d.link, transport.ModelsSubject, func(asker string, _ none) (any, error) { return d.modelsFor(asker) }),
		natsbus.Serve(d.link, transport.ClientsSubject, func(_ string, r admin.ClientsRequest) (any, error) { return d.enrol(r) }),
		natsbus.Serve(d.link, transport.BackupSubject, func(string, none) (any, error) {
			return d.downloads.Offer(func() (natsbus.Content, error) {
				return natsbus.Content{Write: func(w io.Writer) error { return store.Backup(w, d.leadership.store(), d.models.betweenSaves) }}, nil
			})
		}),
		natsbus.Serve(d.link, transport.DownloadSubject, func(_ string, r admin.Download) (any, error) {
			piece, err := d.downloads.Piece(r, r.MaxBytes)
			if errors.Is(err, natsbus.ErrNoDownload) && d.leadership.id() != "" {
				err = natsbus.ErrNotMine
			}
			return piece, err
		}),
	)
}

// enrol changes the enrolments. After a revocation every model forgets the name.
func (d *daemon) enrol(request admin.ClientsRequest) (any, error) {
	answer, err := d.server.Enrol(request)
	if page, isList := answer.(admin.ClientsPage); isList {
		d.fillLastSeen(page.Clients)
	}
	revoked, isRevocation := answer.(access.Revoked)
	if err != nil || !isRevocation {
		return answer, err
	}
	for _, r := range d.models.running() {
		if _, failure := r.Control(admin.ControlRequest{Operator: request.Operator, Action: admin.Revoke, Clients: revoked.Names}); failure != nil {
			err = errors.Join(err, fmt.Errorf("the users are revoked, but model %s may still hold their past against the names: %w", r.Name(), failure))
		}
	}
	return answer, err
}

// fillLastSeen enters when any model last heard from each user.
func (d *daemon) fillLastSeen(users []admin.Enrolled) {
	names := make([]string, len(users))
	for i, u := range users {
		names[i] = u.Name
	}
	for _, r := range d.models.running() {
		for i, seen := range r.LastSeen(names) {
			users[i].AddSighting(seen.Heard, seen.At)
		}
	}
}

// modelsFor lists the models that a user may ask about.
func (d *daemon) modelsFor(name string) (admin.Models, error) {
	user, _ := d.server.User(name)
	names := slices.DeleteFunc(d.cfg.Load().ModelNames(), func(name string) bool { return !user.Covers(name) })
	if len(names) == 0 {
		return admin.Models{}, fmt.Errorf("%s is kept to %s, and the daemon has no such model any more", user.Name, strings.Join(user.Models, ", "))
	}
	return admin.Models{Models: names}, nil
}

// takeMessages subscribes to what only a model's leader takes, for one model or for any: gradients, and operators' requests.
func (d *daemon) takeMessages(scope string) error {
	return errors.Join(
		d.link.Listen(scope, transport.Grad),
		natsbus.ServeModel(d.link, scope, transport.Status, func(r *runner.Runner, _ none) (any, error) {
			status, err := r.Status()
			status.Leader = d.leadership.id()
			return status, err
		}),
		natsbus.ServeModel(d.link, scope, transport.History, func(r *runner.Runner, request admin.HistoryRequest) (any, error) {
			if request.FromRound != nil {
				return r.Rounds(*request.FromRound, request.MaxBytes/2)
			}
			return r.AlertsAfter(request.After, request.MaxBytes/2)
		}),
		natsbus.ServeModel(d.link, scope, transport.Control, func(r *runner.Runner, request admin.ControlRequest) (any, error) {
			if request.Action == admin.Reset {
				return d.reset(r, request)
			}
			return r.Control(request)
		}),
		natsbus.ServeModel(d.link, scope, transport.Export, func(r *runner.Runner, which experiment.Choice) (any, error) {
			return d.downloads.Offer(func() (natsbus.Content, error) {
				unit, err := r.Export(which)
				return natsbus.Bytes(unit), err
			})
		}),
	)
}
