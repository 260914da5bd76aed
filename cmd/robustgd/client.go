package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/robustgd/robustgd/daemon"
	"github.com/robustgd/robustgd/internal/admin"
	"github.com/robustgd/robustgd/transport"
)

type clientCommand struct {
	Add     clientAddCommand     `cmd:"" help:"Enrol a user, or all in a file, and print the credentials."`
	List    clientListCommand    `cmd:"" help:"List the enrolled users."`
	Revoke  clientRevokeCommand  `cmd:"" help:"Remove users, and cut them off at once."`
	Rotate  clientRotateCommand  `cmd:"" help:"Give a user a new password, and print its credentials."`
	Release clientReleaseCommand `cmd:"" help:"Lift clients' quarantines, and clear the alerts about them."`
}

func (clientCommand) Help() string {
	return `Examples:

	robustgd client add site-a --out site-a.json
	robustgd client list
	robustgd client revoke site-a site-b`
}

// usersArgs are the arguments of a command about some users.
type usersArgs struct {
	Names []name `arg:"" help:"The users' names." name:"name"`
	daemonFlags
	jsonFlag
}

type clientRevokeCommand struct{ usersArgs }

func (clientRevokeCommand) Help() string {
	return `It revokes all of them or none. The daemon may be running or stopped.

Example:

	robustgd client revoke $(cat retired.txt)`
}

func (c clientRevokeCommand) Run(ctx context.Context) error {
	var users []admin.Entry
	names := slices.Compact(slices.Sorted(slices.Values(plain(c.Names))))
	for _, name := range names {
		users = append(users, admin.Entry{Enrolment: transport.Enrolment{Name: name}})
	}
	stopped := false
	err := c.withEnroller(func(e enroller) error {
		_, stopped = e.(daemon.Stopped)
		return e.Change(ctx, admin.Revoke, users)
	})
	if err != nil {
		return err
	}
	if stopped {
		fmt.Fprintln(os.Stderr, "robustgd: the daemon is stopped, so its models keep their records of these names; once it runs, `robustgd client release` clears any alert about them")
	}
	if !c.JSON {
		fmt.Printf("Revoked %s.\n", firstFew(names))
		return nil
	}
	for _, u := range users {
		err = cmp.Or(err, printJSON(map[string]string{"revoked": u.Name}))
	}
	return err
}

type clientReleaseCommand struct {
	usersArgs
	Model name `help:"Release them in this model alone. Default: all models." placeholder:"M"`
}

func (c clientReleaseCommand) Run(ctx context.Context) error {
	for _, client := range plain(c.Names) {
		request := admin.ControlRequest{Action: admin.Release, Client: client}
		if err := control(ctx, c.daemonFlags, c.jsonFlag, c.Model, request, "released "+client, client+" was neither quarantined nor suspect, silent or ignored"); err != nil {
			return err
		}
	}
	return nil
}

type clientListCommand struct {
	daemonFlags
	jsonFlag
}

func (c clientListCommand) Run(ctx context.Context) error {
	conn, err := c.dial()
	if err != nil {
		return err
	}
	defer conn.Close()
	users, err := conn.Clients(ctx)
	switch {
	case err != nil:
		return err
	case c.JSON:
		return printJSON(users)
	}
	t := newTable()
	fmt.Fprintln(t, "NAME\tROLE\tMODELS\tCONNECTED\tLAST SEEN")
	for _, u := range users {
		unseen := "-" // no model hears the others under their own names
		if u.Role == transport.RoleClient {
			unseen = "never"
		}
		fmt.Fprintf(t, "%s\t%s\t%s\t%t\t%s\n", u.Name, u.Role, cmp.Or(strings.Join(u.Models, ", "), "all"), u.Connected, ago(u.LastSeen, unseen))
	}
	return t.Flush()
}
