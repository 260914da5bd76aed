package main

import (
	"context"
	"errors"

	"github.com/robustgd/robustgd/daemon"
	"github.com/robustgd/robustgd/internal/admin"
	"github.com/robustgd/robustgd/transport"
)

// enroller keeps the users: a running daemon, or the state folder of a stopped one.
type enroller interface {
	Clients(context.Context) ([]admin.Enrolled, error)
	Directions(ctx context.Context, name string) (transport.Credentials, error)
	Change(context.Context, admin.Action, []admin.Entry) error
}

// newcomer is a user that is about to get a password.
type newcomer struct {
	admin.Entry
	password string // made here, unless a factory has
}

// prepare makes the users' credentials, and returns the function that puts them in force. So they can be stored first.
func (f daemonFlags) prepare(ctx context.Context, action admin.Action, users []newcomer) (all []transport.Credentials, commit func() error, err error) {
	entries := make([]admin.Entry, len(users))
	err = f.withEnroller(func(e enroller) error {
		directions, err := e.Directions(ctx, users[0].Name)
		for i, u := range users {
			creds := directions
			if u.Role == transport.RoleEvaluator {
				creds.Role = u.Role
			}
			creds.User, creds.Password = u.Name, u.password
			if u.password == "" {
				creds.Password = transport.NewPassword()
			}
			u.Hash = transport.HashPassword(creds.Password)
			all, entries[i] = append(all, creds), u.Entry
		}
		return err
	})
	return all, func() error { return f.withEnroller(func(e enroller) error { return e.Change(ctx, action, entries) }) }, err
}

func (f daemonFlags) withEnroller(do func(enroller) error) error {
	conn, err := f.dial()
	if err == nil {
		defer conn.Close()
		return do(conn)
	} else if !errors.Is(err, admin.ErrNotRunning) {
		return err
	}
	cfg, err := f.locate()
	if err != nil {
		return err
	}
	return do(daemon.Stopped{Config: cfg})
}
