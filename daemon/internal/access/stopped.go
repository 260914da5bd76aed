package access

import (
	"context"
	"errors"
	"net"

	"github.com/robustgd/robustgd/config"
	"github.com/robustgd/robustgd/internal/admin"
	"github.com/robustgd/robustgd/internal/round"
	"github.com/robustgd/robustgd/internal/store"
	"github.com/robustgd/robustgd/transport"
)

// Stopped keeps the users while no daemon runs. Each change holds the state folder's lock.
type Stopped struct{ Config *config.Config }

func (s Stopped) locked(do func(*registry) error) error {
	if s.Config.NATS.URL != "" {
		return errNoUsers
	}
	folder := store.Folder(s.Config.StateDir)
	unlock, err := folder.Lock()
	if err != nil {
		return err
	}
	r, err := openRegistry(folder)
	if err = errors.Join(folder.CheckWhole(), err); err == nil {
		err = do(r)
	}
	return errors.Join(err, folder.HandOverAccess(), unlock())
}

// Directions is [admin.Conn.Directions]. It makes the CA if the daemon has not yet.
func (s Stopped) Directions(_ context.Context, name string) (c transport.Credentials, err error) {
	err = s.locked(func(r *registry) error {
		id, err := newIdentity(s.Config)
		if err == nil {
			c = id.directions(publicHost, portOf(s.Config.NATS.Listen), portOf(s.Config.NATS.MQTT), portOf(s.Config.HTTP.Listen))
			c.Role = r.roleOf(name)
		}
		return err
	})
	return c, err
}

// Clients is [admin.Conn.Clients]. It only reads, so it takes no lock.
func (s Stopped) Clients(context.Context) ([]admin.Enrolled, error) {
	if s.Config.NATS.URL != "" {
		return nil, errNoUsers
	}
	folder := store.Folder(s.Config.StateDir)
	r, err := openRegistry(folder)
	if err = errors.Join(folder.CheckWhole(), err); err != nil {
		return nil, err
	}
	users := make([]admin.Enrolled, len(r.live))
	for i, g := range r.live {
		users[i] = admin.Enrolled{Name: g.Name, Role: g.Role, Models: g.Models}
	}
	for _, name := range s.Config.ModelNames() {
		stored := folder.Model(name)
		snapshot, _, err := stored.Load()
		if err != nil {
			return nil, err
		} else if snapshot == nil {
			continue
		}
		roster, _ := stored.Roster() // without it the snapshot still has the latest clients, as for a daemon
		known := round.NewCollector(round.Settings{})
		known.Restore(snapshot.Rounds, roster)
		for i := range users {
			seen := known.Find(users[i].Name)
			users[i].AddSighting(seen.Heard, seen.LastSeen)
		}
	}
	return users, nil
}

// portOf returns the port of a checked address, or nil for a listener that is off.
func portOf(listen string) *net.TCPAddr {
	_, port, err := net.SplitHostPort(listen)
	if err != nil {
		return nil
	}
	number, _ := net.LookupPort("tcp", port)
	return &net.TCPAddr{Port: number}
}

// Change is [admin.Conn.Change].
func (s Stopped) Change(_ context.Context, action admin.Action, users []admin.Entry) error {
	return s.locked(func(r *registry) error {
		change, err := r.plan(action, users, admin.LocalOperator().Who(), s.Config.ModelNames())
		if err == nil {
			err = r.commit(change)
		}
		if err != nil || action != admin.Revoke {
			return err
		}
		return r.folder.NoteRevoked(endedNames(change))
	})
}
