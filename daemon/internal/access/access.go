// Package access decides how others reach the daemon: its NATS server, its users and its certificate.
package access

import (
	"crypto/tls"
	"errors"
	"net"

	"go.uber.org/zap"

	"github.com/robustgd/robustgd/config"
	"github.com/robustgd/robustgd/daemon/internal/httpapi"
	"github.com/robustgd/robustgd/daemon/internal/natsbus"
	"github.com/robustgd/robustgd/internal/admin"
	"github.com/robustgd/robustgd/transport"
)

// Server is the daemon's NATS server with its users: the embedded broker, or an existing server.
type Server interface {
	natsbus.Server
	httpapi.Users

	// Enrol carries out an operator's request about the users. One goroutine calls it.
	Enrol(admin.ClientsRequest) (any, error)
	// Enrolled returns the users of the role client that may train a model, in order. Any goroutine may call it.
	Enrolled(model string) []string
	// Prepare checks a new config, and returns how to put it in force.
	Prepare(*config.Config) (apply func() error, err error)

	// Local returns where programs on this machine connect. It is zero for an existing server.
	Local() transport.Credentials
	// NoteHTTP says where the HTTP listener is, for the credentials. Call it before Enrol.
	NoteHTTP(*net.TCPAddr)
	// TLS returns the settings for a listener of the daemon's own.
	TLS() *tls.Config
	// Certificate returns the one of nats.cert, or an empty one if that cannot be read just now.
	Certificate() tls.Certificate
	// Counts returns the open connections, and how many were found too slow, if that is known.
	Counts() (connections int, slowConsumers int64, known bool)
	Stop()
}

// Start picks the server that a config asks for.
func Start(cfg *config.Config, log *zap.Logger) (Server, error) {
	if cfg.NATS.URL != "" {
		return existing{natsbus.Existing{Settings: cfg.NATS}, newLogins(cfg.NATS)}, nil
	}
	return startEmbedded(cfg, log)
}

// existing is the server of nats.url, whose users and listeners are its own business.
type existing struct {
	natsbus.Existing
	*logins
}

var errNoUsers = errors.New("with nats.url, users belong to that server; `robustgd permissions` prints what to give them")

func (existing) Enrol(r admin.ClientsRequest) (any, error) {
	if r.Action == admin.Changes {
		return admin.ChangesPage{}, nil
	}
	return nil, errNoUsers
}

func (existing) Prepare(*config.Config) (func() error, error) {
	return func() error { return nil }, nil
}

// Certificate reads the files again, as each new connection does.
func (e existing) Certificate() tls.Certificate {
	cert, _, _ := operatorIssued(e.Settings)
	return cert
}

func (existing) Enrolled(string) []string     { return nil }
func (existing) Local() transport.Credentials { return transport.Credentials{} }
func (existing) NoteHTTP(*net.TCPAddr)        {}
func (existing) TLS() *tls.Config             { return nil }
func (existing) Counts() (int, int64, bool)   { return 0, 0, false }
