package broker

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/robustgd/robustgd/transport"
)

// DaemonUser is the name of the daemon's own connections. It cannot be enrolled.
const DaemonUser = "robustgd"

// users authenticates connections, in place of the server's own table, which it would check again
// for every connected client at each change.
type users struct {
	anonymous      bool
	daemonPassword string

	changes atomic.Uint64

	mu         sync.Mutex
	references map[string]string // by model
	enrolled   map[string]transport.Enrolment
	live       map[string][]uint64 // each user's connections, oldest first; some may have closed
}

func newUsers(o Options) *users {
	u := &users{
		anonymous: o.Anonymous, daemonPassword: transport.NewPassword(),
		references: o.References, enrolled: map[string]transport.Enrolment{}, live: map[string][]uint64{},
	}
	for _, e := range o.Users {
		u.enrolled[e.Name] = e
	}
	u.enrolled[DaemonUser] = transport.Enrolment{Name: DaemonUser, Hash: transport.HashPassword(u.daemonPassword)}
	return u
}

// Check implements [server.Authentication].
func (b *Broker) Check(c server.ClientAuthentication) bool {
	u, given := b.users, c.GetOpts()
	// The server would list a connection under its nkey and not its user, where no revocation finds it.
	if c.Kind() != server.CLIENT || given.Nkey != "" {
		return false
	}
	e, _ := b.User(given.Username)
	ok := e.Accepts(given.Password)
	isDaemon := ok && e.Name == DaemonUser
	var p transport.Permissions
	switch {
	case isDaemon:
		p.DenyPublish = []string{transport.Grad.ClientSubject("*", "*")}
	case u.anonymous && given.Username != DaemonUser: // whose connections no limit closes
		p.DenyPublish = transport.Announcements()
	case ok:
		u.mu.Lock()
		p = e.Permissions(u.references)
		u.mu.Unlock()
	default:
		return false
	}
	c.RegisterUser(&server.User{Username: given.Username, Permissions: &server.Permissions{
		Publish:   &server.SubjectPermission{Allow: p.Publish, Deny: p.DenyPublish},
		Subscribe: &server.SubjectPermission{Allow: p.Subscribe, Deny: p.DenySubscribe},
	}})

	if !isDaemon {
		b.admit(e, c.GetID())
	}
	return true
}

// MayPublish says what a connection would find: whether a user logs in, and whether it may then publish on a client's subject.
func (b *Broker) MayPublish(name, password, subject string) (loggedIn, allowed bool) {
	u := b.users
	if u.anonymous {
		return true, true
	}
	u.mu.Lock()
	e, references := u.enrolled[name], u.references
	u.mu.Unlock()
	if !e.Accepts(password) {
		return false, false
	}
	p, covers := e.Permissions(references), func(pattern string) bool { return server.SubjectsCollide(subject, pattern) }
	return true, slices.ContainsFunc(p.Publish, covers) && !slices.ContainsFunc(p.DenyPublish, covers)
}

// User returns the enrolment of a name.
func (b *Broker) User(name string) (transport.Enrolment, bool) {
	b.users.mu.Lock()
	defer b.users.mu.Unlock()
	e, ok := b.users.enrolled[name]
	return e, ok
}

// Enrol adds a user. If it replaces one, the connections of that one are cut.
func (b *Broker) Enrol(e transport.Enrolment) {
	b.users.mu.Lock()
	_, replaces := b.users.enrolled[e.Name]
	b.users.enrolled[e.Name] = e
	b.users.mu.Unlock()
	if replaces {
		b.disconnect(e.Name)
	}
}

// Revoke removes users and cuts their connections.
func (b *Broker) Revoke(names ...string) {
	b.users.mu.Lock()
	for _, name := range names {
		delete(b.users.enrolled, name)
		delete(b.users.live, name)
	}
	b.users.mu.Unlock()
	b.disconnect(names...)
}

// SetReferences maps each model that has a reference to that client, for which no relay may speak. After a
// change the relays are cut, and get their new permissions as they connect again.
func (b *Broker) SetReferences(references map[string]string) {
	var relays []string
	u := b.users
	u.mu.Lock()
	if !maps.Equal(u.references, references) {
		u.references = references
		for name, e := range u.enrolled {
			if e.Role == transport.RoleRelay {
				relays = append(relays, name)
			}
		}
	}
	u.mu.Unlock()
	for _, name := range relays {
		b.disconnect(name)
	}
}

// Connections returns the ids of the open connections, by user.
func (b *Broker) Connections() map[string][]uint64 {
	byUser := map[string][]uint64{}
	for _, c := range b.connections() {
		byUser[c.AuthorizedUser] = append(byUser[c.AuthorizedUser], c.Cid)
	}
	return byUser
}

// Changes counts the times that a user has lost its password or permissions.
func (b *Broker) Changes() uint64 { return b.users.changes.Load() }

func (b *Broker) disconnect(names ...string) {
	b.users.changes.Add(1)
	connections := b.Connections()
	for _, name := range names {
		for _, id := range connections[name] {
			_ = b.server.DisconnectClientByID(id) // an error means that it has already gone
		}
	}
}
