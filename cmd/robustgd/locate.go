package main

import (
	"context"
	"fmt"

	"github.com/nats-io/nats.go"

	"github.com/robustgd/robustgd/config"
	"github.com/robustgd/robustgd/daemon/admin"
	"github.com/robustgd/robustgd/transport"
)

// configFlag is embedded in every command that reads the config.
type configFlag struct {
	Config string `help:"The config file. Default: ./robustgd.toml, then /etc/robustgd/robustgd.toml." placeholder:"FILE" short:"c"`
}

func (f configFlag) load() (*config.Config, error) { return f.read(config.Load) }

// locate is load for a command that needs only to find the daemon or its state.
func (f configFlag) locate() (*config.Config, error) { return f.read(config.Locate) }

func (f configFlag) read(how func(path string) (*config.Config, error)) (*config.Config, error) {
	path, err := config.Find(f.Config)
	if err != nil {
		return nil, usageError{err}
	}
	cfg, err := how(path)
	if err != nil {
		return nil, usageError{err}
	}
	return cfg, nil
}

// daemonFlags is embedded in every command that talks to a running daemon.
type daemonFlags struct {
	configFlag
	Creds string `help:"Reach the daemon with what 'client add' printed for a monitor or admin, in place of a config." placeholder:"FILE"`
}

func (f daemonFlags) dial(options ...nats.Option) (*admin.Conn, error) {
	if f.Creds == "" {
		cfg, err := f.locate()
		if err != nil {
			return nil, err
		}
		return admin.Dial(cfg, options...)
	}
	creds, err := transport.ReadCredentials(f.Creds)
	if err != nil {
		return nil, usageError{err}
	}
	return admin.DialAs(creds, options...)
}

// name is a model's or a client's name on the command line. It is checked before it can become part of a subject.
type name string

func (n *name) UnmarshalText(text []byte) error {
	if *n = name(text); !transport.ValidName(string(text)) {
		return fmt.Errorf("%q is not %s", text, transport.NameRule)
	}
	return nil
}

// orAll returns this model, or all of the daemon's if none was named.
func (n name) orAll(ctx context.Context, conn *admin.Conn) ([]string, error) {
	if n != "" {
		return []string{string(n)}, nil
	}
	return conn.Models(ctx)
}

func plain(names []name) (all []string) {
	for _, n := range names {
		all = append(all, string(n))
	}
	return all
}
