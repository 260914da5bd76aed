package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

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
	err := c.withEnroller(func(e enroller) error { return e.Change(ctx, admin.Revoke, users) })
	if err != nil {
		return err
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
	conn, models, err := c.dialModels(ctx, c.Model)
	if err != nil {
		return err
	}
	defer conn.Close()
	released := map[string]bool{}
	for _, model := range models {
		for clients := range slices.Chunk(plain(c.Names), 1000) { // which fit into one message
			result, err := conn.Control(ctx, model, admin.ControlRequest{Action: admin.Release, Clients: clients})
			switch {
			case err != nil:
			case c.JSON:
				err = printJSON(result)
			default:
				for _, client := range result.Released {
					released[client] = true
					fmt.Printf("%s: released %s\n", model, client)
				}
			}
			if err != nil {
				return err
			}
		}
	}
	for _, client := range plain(c.Names) {
		if !released[client] && !c.JSON {
			fmt.Printf("%s: %s was neither quarantined nor suspect, silent or ignored\n", firstFew(models), client)
		}
	}
	return nil
}

type clientListCommand struct {
	daemonFlags
	jsonFlag
}

func (c clientListCommand) Run(ctx context.Context) error {
	var users []admin.Enrolled
	err := c.withEnroller(func(e enroller) (err error) {
		users, err = e.Clients(ctx)
		return err
	})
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
		if u.Role == transport.RoleClient && !u.Heard {
			unseen = "never"
		}
		fmt.Fprintf(t, "%s\t%s\t%s\t%t\t%s\n", u.Name, u.Role, cmp.Or(strings.Join(u.Models, ", "), "all"), u.Connected, ago(u.LastSeen, unseen))
	}
	return t.Flush()
}
