package access

import (
	"context"
	"errors"
	"net"

	"github.com/robustgd/robustgd/config"
	"github.com/robustgd/robustgd/internal/admin"
	"github.com/robustgd/robustgd/internal/store"
	"github.com/robustgd/robustgd/transport"
)

// Stopped enrols users while no daemon runs. Each call holds the state folder's lock.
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
