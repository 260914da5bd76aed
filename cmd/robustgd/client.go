package main

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/robustgd/robustgd/internal/admin"
	"github.com/robustgd/robustgd/transport"
)

type clientCommand struct {
	Add     clientAddCommand     `cmd:"" help:"Enrol a user, and print its credentials."`
	List    clientListCommand    `cmd:"" help:"List the enrolled users."`
	Revoke  clientRevokeCommand  `cmd:"" help:"Remove a user, and cut it off at once."`
	Rotate  clientRotateCommand  `cmd:"" help:"Give a user a new password, and print its credentials."`
	Release clientReleaseCommand `cmd:"" help:"Lift a client's quarantine, and clear the alerts about it."`
}

func (clientCommand) Help() string {
	return `Examples:

	robustgd client add site-a > site-a.json
	robustgd client list
	robustgd client revoke site-a`
}

// userArgs are the arguments of every command about one user.
type userArgs struct {
	Name name `arg:"" help:"The user's name."`
	daemonFlags
	jsonFlag
}

// enrol sends a request about the user. Credentials are printed as JSON, with or without the flag.
func (a userArgs) enrol(ctx context.Context, r admin.ClientsRequest) error {
	conn, err := a.dial()
	if err != nil {
		return err
	}
	defer conn.Close()
	r.Name = string(a.Name)
	creds, err := conn.Enrol(ctx, r)
	switch {
	case err != nil:
		return err
	case r.Action != admin.Revoke:
		return printJSON(creds)
	case a.JSON:
		return printJSON(map[string]string{"revoked": r.Name})
	}
	fmt.Printf("Revoked %s.\n", r.Name)
	return nil
}

type clientAddCommand struct {
	userArgs
	Role  transport.Role `default:"client" enum:"client,relay,monitor,admin" help:"What it may do: ${enum}."`
	Model []name         `help:"Keep it to this model; may be repeated. Default: all models." placeholder:"M"`
}

func (clientAddCommand) Help() string {
	return `The password is shown this once: the daemon keeps only its hash.

Examples:

	robustgd client add site-a --model digits > site-a.json
	robustgd client add grafana --role monitor > monitor.json`
}

func (c clientAddCommand) Run(ctx context.Context) error {
	return c.enrol(ctx, admin.ClientsRequest{Action: admin.Add, Role: c.Role, Models: plain(c.Model)})
}

type clientRevokeCommand struct{ userArgs }

func (c clientRevokeCommand) Run(ctx context.Context) error {
	return c.enrol(ctx, admin.ClientsRequest{Action: admin.Revoke})
}

type clientRotateCommand struct{ userArgs }

func (c clientRotateCommand) Run(ctx context.Context) error {
	return c.enrol(ctx, admin.ClientsRequest{Action: admin.Rotate})
}

type clientReleaseCommand struct {
	userArgs
	Model name `help:"Release it in this model alone. Default: all models." placeholder:"M"`
}

func (c clientReleaseCommand) Run(ctx context.Context) error {
	return control(ctx, c.daemonFlags, c.jsonFlag, c.Model, admin.ControlRequest{Action: admin.Release, Client: string(c.Name)},
		"released "+string(c.Name), string(c.Name)+" was neither quarantined nor suspect")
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
