package main

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/robustgd/robustgd/daemon/admin"
	"github.com/robustgd/robustgd/daemon/cluster"
	"github.com/robustgd/robustgd/internal/jsonx"
	"github.com/robustgd/robustgd/transport"
)

type permissionsCommand struct {
	Client  []name `help:"Add a user with the client role; may be repeated." placeholder:"NAME"`
	Relay   []name `help:"Add a relay." placeholder:"NAME"`
	Monitor []name `help:"Add a monitor." placeholder:"NAME"`
	Admin   []name `help:"Add an admin." placeholder:"NAME"`
	configFlag
	jsonFlag
}

func (permissionsCommand) Help() string {
	return `With nats.url, that server must keep each client to its own subjects, or any of them can pose as another. This prints a block for its config. Each password is a variable, which you set above the block or in the server's environment.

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

func (c permissionsCommand) Run() error {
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
	for i, names := range [][]name{c.Client, c.Relay, c.Monitor, c.Admin} {
		for _, n := range plain(names) {
			add(n, transport.Enrolment{Name: n, Role: transport.Roles[i]}.Permissions(cfg.References()))
		}
	}
	if c.JSON {
		return printJSON(users)
	}

	fmt.Println("authorization {\n  users: [")
	for _, u := range users {
		variable := "PASSWORD_" + strings.Map(func(r rune) rune {
			if transport.ValidName(string(r)) {
				return r
			}
			return '_'
		}, u.User)
		fmt.Printf("    {\n      user: %s\n      password: $%s\n      permissions: {\n        publish: %s\n        subscribe: %s\n      }\n    }\n",
			jsonx.Marshal(u.User), strings.ReplaceAll(variable, "-", "_"), jsonx.Marshal(u.Permissions.Publish), jsonx.Marshal(u.Permissions.Subscribe))
	}
	fmt.Println("  ]\n}")
	return nil
}
