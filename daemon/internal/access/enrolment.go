package access

import (
	"errors"
	"fmt"

	"go.uber.org/zap"

	"github.com/robustgd/robustgd/internal/admin"
	"github.com/robustgd/robustgd/internal/logs"
	"github.com/robustgd/robustgd/internal/store"
	"github.com/robustgd/robustgd/transport"
)

// Revoked answers a revocation.
type Revoked struct {
	Names []string `json:"-"`
}

// Enrol keeps the broker's users and the stored enrolments the same.
func (a *embedded) Enrol(r admin.ClientsRequest) (any, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	creds, users := a.public(), r.Users
	switch {
	case r.Action == admin.List:
		return a.list(r.Name), nil
	case r.Action == admin.Changes:
		return a.changes(r.Skip)
	case r.Action == admin.Directions:
		creds.Role = a.registry.roleOf(r.Name)
		return creds, nil
	case len(users) == 0: // one user, whose password the daemon makes
		creds.User, creds.Password = r.Name, transport.NewPassword()
		users = []admin.Entry{{Enrolment: transport.Enrolment{Name: r.Name, Role: r.Role, Models: r.Models, Hash: transport.HashPassword(creds.Password)}}}
	case r.Batch.Total > len(users):
		var err error
		if users, err = a.batch.add(r); users == nil {
			return struct{}{}, err
		}
	}
	change, err := a.registry.plan(r.Action, users, r.Who(), a.identity.Load().cfg.ModelNames())
	if err != nil {
		return nil, err
	}
	if r.Action == admin.Revoke {
		return a.revoke(change)
	}
	if err := a.registry.commit(change); err != nil {
		return nil, err
	}
	for _, g := range change.Granted {
		a.Broker.Enrol(g.Enrolment)
	}
	a.report(change)
	creds.Role = a.registry.roleOf(r.Name)
	return creds, nil
}

// batch gathers the users of a change that comes in several messages.
type batch struct {
	id    string
	users []admin.Entry
}

// add returns the users once all have come.
func (b *batch) add(r admin.ClientsRequest) ([]admin.Entry, error) {
	if r.Batch.Offset == 0 {
		*b = batch{id: r.Batch.ID}
	}
	switch {
	case r.Batch.Total > admin.MaxBatch:
		return nil, fmt.Errorf("one change takes up to %d users", admin.MaxBatch)
	case r.Batch.ID != b.id || r.Batch.Offset != len(b.users):
		return nil, errors.New("another change of many users began meanwhile, so this one was not made; try again")
	}
	if b.users = append(b.users, r.Users...); len(b.users) < r.Batch.Total {
		return nil, nil
	}
	users := b.users
	*b = batch{}
	return users, nil
}

func (a *embedded) Enrolled(model string) []string {
	a.mu.RLock()
	defer a.mu.RUnlock()
	names := make([]string, 0, len(a.registry.live))
	for _, e := range a.registry.live {
		if e.Role == transport.RoleClient && e.Covers(model) {
			names = append(names, e.Name)
		}
	}
	return names
}

// revoke cuts the users off first, so that they are out even if the disk fails.
func (a *embedded) revoke(c store.Change) (Revoked, error) {
	r := Revoked{endedNames(c)}
	a.Revoke(r.Names...)
	if err := a.registry.commit(c); err != nil {
		return Revoked{}, fmt.Errorf("the revocation lasts only until the daemon restarts, so revoke again: %w", err)
	}
	a.report(c)
	return r, nil
}

func endedNames(c store.Change) (names []string) {
	for _, id := range c.Ended {
		names = append(names, id.Name)
	}
	return names
}

func (a *embedded) report(c store.Change) {
	for _, note := range admin.Notes(store.Enrolments{c}) {
		fields := []zap.Field{logs.Event(c.Event), zap.String("by", c.By), zap.Strings("clients", note.Clients)}
		if len(note.Clients) == 1 {
			fields[2] = zap.String("client", note.Clients[0])
		}
		if len(c.Granted) == 1 {
			fields = append(fields, zap.String("role", string(c.Granted[0].Role)))
		}
		a.log.Info(note.Message, fields...)
	}
}

// list returns the page that follows a name.
func (a *embedded) list(after string) admin.ClientsPage {
	const pageSize = 2000
	at, taken := a.registry.find(after)
	if taken {
		at++
	}
	from := a.registry.live[at:]
	page, connections := admin.ClientsPage{More: len(from) > pageSize}, a.Connections()
	for _, e := range from[:min(len(from), pageSize)] {
		page.Clients = append(page.Clients, admin.Enrolled{Name: e.Name, Role: e.Role, Models: e.Models, Connected: len(connections[e.Name]) > 0})
	}
	return page
}

func (a *embedded) changes(skip int) (page admin.ChangesPage, err error) {
	journal, err := a.folder.Enrolments()
	notes, room := admin.Notes(journal), 500_000
	for _, note := range notes[min(max(skip, 0), len(notes)):] {
		if page.More = room < 0; page.More {
			break
		}
		page.Notes, room = append(page.Notes, note), room-3*len(note.Message)-300
	}
	return page, err
}
