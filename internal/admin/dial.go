package admin

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"

	"github.com/nats-io/nats.go"

	"github.com/robustgd/robustgd/config"
	"github.com/robustgd/robustgd/internal/store"
	"github.com/robustgd/robustgd/transport"
)

// ErrNotRunning says that no daemon runs on the config's state.
var ErrNotRunning = errors.New("the daemon is not running")

// Dial connects to the daemon that runs on a config.
func Dial(cfg *config.Config, extra ...nats.Option) (*Conn, error) {
	folder := store.Folder(cfg.StateDir)
	if cfg.JetStream {
		return dialAny(cfg, extra)
	} else if running, err := folder.InUse(); err != nil {
		return nil, err
	} else if !running {
		return nil, fmt.Errorf("%w on the state folder %s; start it with `robustgd serve`", ErrNotRunning, folder)
	}

	if cfg.NATS.URL != "" {
		return dialExternal(cfg, extra)
	}
	creds, err := folder.Admin()
	if err != nil {
		return nil, err
	}
	return DialAs(creds, extra...)
}

func dialExternal(cfg *config.Config, extra []nats.Option) (*Conn, error) {
	options, err := ExternalOptions(cfg.NATS)
	if err != nil {
		return nil, err
	}
	conn, err := connect(cfg.NATS.URL, append(options, extra...))
	if err == nil {
		conn.models, conn.settings = cfg.ModelNames(), cfg.NATS
	}
	return conn, err
}

// dialAny asks whether there is a daemon, since it may be on any machine.
func dialAny(cfg *config.Config, extra []nats.Option) (*Conn, error) {
	conn, err := dialExternal(cfg, extra)
	if err != nil {
		return nil, err
	}
	if _, err := conn.request(context.Background(), transport.ModelsSubject, struct{}{}); err != nil {
		conn.Close()
		if errors.Is(err, errNoDaemon) {
			err = fmt.Errorf("%w on any machine; start one with `robustgd serve`", ErrNotRunning)
		}
		return nil, err
	}
	return conn, nil
}

// DialAs connects with the credentials of a monitor or an admin.
func DialAs(creds transport.Credentials, extra ...nats.Option) (*Conn, error) {
	options, err := creds.Options()
	if err != nil {
		return nil, err
	}
	return connect(creds.URL, append(options, extra...))
}

// ExplainSilence adds the usual cause to the error of a server that accepts a connection and then says nothing.
func ExplainSilence(err error) error {
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "read" && op.Timeout() {
		return fmt.Errorf("the server sent no greeting; if it begins with TLS, set handshake_first: %w", op.Err)
	}
	return err
}

// ExternalOptions returns how the daemon, and the commands beside it, log in to an existing NATS server.
func ExternalOptions(n config.NATS) ([]nats.Option, error) {
	var options []nats.Option
	if n.User != "" {
		password, err := os.ReadFile(n.PasswordFile)
		if err != nil {
			return nil, fmt.Errorf("nats.password_file: %w", err)
		}
		// Editors add a line ending, and some a byte-order mark.
		options = append(options, nats.UserInfo(n.User, strings.Trim(string(password), "\ufeff\r\n")))
	}
	if n.Creds != "" {
		options = append(options, nats.UserCredentials(n.Creds))
	}
	if n.TLS {
		options = append(options, nats.Secure())
	}
	if n.HandshakeFirst {
		options = append(options, nats.TLSHandshakeFirst())
	}
	if n.CA != "" {
		options = append(options, nats.RootCAs(n.CA))
	}
	if n.Cert != "" {
		options = append(options, nats.ClientCert(n.Cert, n.Key))
	}
	// Clients' inboxes are _INBOX.<user>.>, and no client can have this name.
	return append(options, nats.CustomInboxPrefix(transport.InboxPrefix(User))), nil
}
