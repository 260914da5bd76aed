package main

import (
	"context"
	"errors"

	"github.com/nats-io/nats.go"

	"github.com/robustgd/robustgd/config"
	"github.com/robustgd/robustgd/internal/admin"
	"github.com/robustgd/robustgd/internal/store"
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

// openStore opens the config's state without a daemon.
func (f configFlag) openStore() (stored store.Store, done func(), err error) {
	cfg, err := f.locate()
	if err != nil {
		return nil, nil, err
	}
	return admin.OpenStore(cfg)
}

// daemonFlags is embedded in every command that talks to a running daemon.
type daemonFlags struct {
	configFlag
	Creds string `help:"Reach the daemon with the credentials of a user whose role allows this, in place of a config." placeholder:"FILE"`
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

// dialModels is dial for a command about one model, or about all of the daemon's if none was named.
func (f daemonFlags) dialModels(ctx context.Context, model name, options ...nats.Option) (*admin.Conn, []string, error) {
	conn, err := f.dial(options...)
	if err != nil {
		return nil, nil, err
	}
	if model != "" {
		return conn, []string{string(model)}, nil
	}
	models, err := conn.Models(ctx)
	if err != nil {
		conn.Close()
		return nil, nil, err
	}
	return conn, models, nil
}

// onlyStored reports whether a daemon's failure leaves the store to read: none runs, or its config no longer has the model.
func (f daemonFlags) onlyStored(err error) bool {
	return errors.Is(err, admin.ErrNotRunning) || f.Creds == "" && admin.IsUnknownModel(err)
}
