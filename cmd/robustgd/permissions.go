package main

import (
	"cmp"
	"context"
	"fmt"
	"regexp"

	"github.com/robustgd/robustgd/internal/admin"
	"github.com/robustgd/robustgd/internal/cluster"
	"github.com/robustgd/robustgd/internal/jsonx"
	"github.com/robustgd/robustgd/transport"
)

type permissionsCommand struct {
	Client    []name `help:"Add a user with the client role; may be repeated." placeholder:"NAME"`
	Relay     []name `help:"Add a relay." placeholder:"NAME"`
	Monitor   []name `help:"Add a monitor." placeholder:"NAME"`
	Admin     []name `help:"Add an admin." placeholder:"NAME"`
	Evaluator []name `help:"Add an evaluator." placeholder:"NAME"`
	configFlag
	jsonFlag
}

func (permissionsCommand) Help() string {
	return `With nats.url, that server must keep each client to its own subjects, or any of them can pose as another. This prints a block for its config. Each password is a variable, which you set at the top of the same file or in the server's environment.

Example:

	robustgd permissions --client site-a --client site-b --monitor ops > robustgd-users.conf`
}

// natsUser is an entry of a NATS server's authorization block, whose syntax takes JSON.
type natsUser struct {
	User        string `json:"user"`
	Permissions struct {
		Publish   natsRule `json:"publish"`
		Subscribe natsRule `json:"subscribe"`
	} `json:"permissions"`
}

type natsRule struct {
	Allow []string `json:"allow"`
	Deny  []string `json:"deny,omitempty"`
}

func (c permissionsCommand) Run(context.Context) error {
	cfg, err := c.load()
	if err != nil {
		return err
	}

	var users []natsUser
	add := func(name string, p transport.Permissions) {
		u := natsUser{User: name}
		u.Permissions.Publish, u.Permissions.Subscribe = natsRule{p.Publish, p.DenyPublish}, natsRule{p.Subscribe, p.DenySubscribe}
		users = append(users, u)
	}
	own := transport.DaemonPermissions(admin.User)
	if more := cluster.Permissions(); cfg.JetStream {
		own.Publish, own.Subscribe = append(own.Publish, more.Publish...), append(own.Subscribe, more.Subscribe...)
	}
	add(cmp.Or(cfg.NATS.User, "robustgd"), own)
	for i, names := range [][]name{c.Client, c.Relay, c.Monitor, c.Admin, c.Evaluator} {
		for _, n := range plain(names) {
			add(n, transport.Enrolment{Name: n, Role: transport.Roles[i]}.Permissions(cfg.References()))
		}
	}
	if err := checkUsers(users); err != nil {
		return usageError{err}
	}
	if c.JSON {
		return printJSON(users)
	}

	fmt.Println("# Set these here or in the server's environment. This file cannot see the variables of one that includes it.")
	for _, u := range users {
		fmt.Printf("# %s: \"...\"\n", u.variable())
	}
	fmt.Println("authorization {\n  users: [")
	for _, u := range users {
		fmt.Printf("    {\n      user: %s\n      password: $%s\n      permissions: {\n        publish: %s\n        subscribe: %s\n      }\n    }\n",
			jsonx.Marshal(u.User), u.variable(), jsonx.Marshal(u.Permissions.Publish), jsonx.Marshal(u.Permissions.Subscribe))
	}
	fmt.Println("  ]\n}")
	return nil
}

var notInVariable = regexp.MustCompile(`\W`)

// variable names the user's password, in a way that a shell can set too.
func (u natsUser) variable() string { return "PASSWORD_" + notInVariable.ReplaceAllString(u.User, "_") }

// checkUsers refuses names that would let one user act as another. The first user is the daemon.
func checkUsers(users []natsUser) error {
	owners := map[string]string{}
	for i, u := range users {
		switch owner, taken := owners[u.variable()]; {
		case i > 0 && (u.User == users[0].User || u.User == admin.User): // the latter would read the commands' inboxes
			return fmt.Errorf("the name %s is the daemon's own", u.User)
		case owner == u.User:
			return fmt.Errorf("%s is named twice, and a user has one role", u.User)
		case taken:
			return fmt.Errorf("%s and %s would share the password %s: rename one", owner, u.User, u.variable())
		}
		owners[u.variable()] = u.User
	}
	return nil
}
