package access

import (
	"cmp"
	"crypto/tls"
	"net"
	"strconv"
	"sync"
	"sync/atomic"

	"go.uber.org/zap"

	"github.com/robustgd/robustgd/config"
	"github.com/robustgd/robustgd/daemon/internal/httpapi"
	"github.com/robustgd/robustgd/daemon/internal/natsbus"
	"github.com/robustgd/robustgd/internal/admin"
	"github.com/robustgd/robustgd/internal/broker"
	"github.com/robustgd/robustgd/internal/logs"
	"github.com/robustgd/robustgd/internal/store"
	"github.com/robustgd/robustgd/transport"
)

// embedded is the broker inside the daemon, whose users are the enrolments of the state folder.
type embedded struct {
	natsbus.Embedded
	folder store.Folder
	log    *zap.Logger

	identity      atomic.Pointer[identity]
	http          *net.TCPAddr // nil while that listener is off
	adminPassword string

	mu       sync.RWMutex
	registry *registry
	batch    batch
}

// startEmbedded starts the broker, and leaves the commands a credential for it.
func startEmbedded(cfg *config.Config, log *zap.Logger) (a *embedded, err error) {
	a = &embedded{folder: store.Folder(cfg.StateDir), log: log}
	options := broker.Options{
		Listen: cfg.NATS.Listen, MQTT: cfg.NATS.MQTT, Anonymous: cfg.NATS.Anonymous,
		References: cfg.References(), Limits: limits(cfg), Log: logs.Throttled(log),
	}
	if a.registry, err = openRegistry(a.folder); err != nil {
		return nil, err
	}
	for _, g := range a.registry.live {
		options.Users = append(options.Users, g.Enrolment)
	}

	// The password outlives a restart, so that `alerts --follow` does. Nothing else depends on a damaged one.
	stored, _ := a.folder.Admin()
	a.adminPassword = cmp.Or(stored.Password, transport.NewPassword())
	options.Users = append(options.Users,
		transport.Enrolment{Name: admin.User, Role: transport.RoleAdmin, Hash: transport.HashPassword(a.adminPassword)})

	id, err := newIdentity(cfg)
	if err != nil {
		return nil, err
	}
	a.identity.Store(id)
	if cfg.NATS.TLS {
		options.TLS = a.TLS()
	}
	if a.Broker, err = broker.Start(options); err != nil {
		return nil, err
	}
	if err := a.present(id); err != nil {
		a.Stop()
		return nil, err
	}
	return a, nil
}

func (a *embedded) Prepare(cfg *config.Config) (func() error, error) {
	id, err := newIdentity(cfg)
	return func() error {
		a.SetReferences(cfg.References())
		a.SetLimits(limits(cfg))
		return a.present(id)
	}, err
}

// TLS follows the identity.
func (a *embedded) TLS() *tls.Config {
	current := func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return &a.identity.Load().cert, nil }
	return &tls.Config{GetCertificate: current, MinVersion: tls.VersionTLS12}
}

func (a *embedded) NoteHTTP(bound *net.TCPAddr) { a.http = bound }

func (a *embedded) Authorise(user, password, subject string) error {
	switch loggedIn, allowed := a.MayPublish(user, password, subject); {
	case !loggedIn:
		return httpapi.ErrLogin
	case !allowed:
		return httpapi.ErrForbidden
	}
	return nil
}

func (a *embedded) Certificate() tls.Certificate { return a.identity.Load().cert }

func (a *embedded) Counts() (int, int64, bool) {
	connections, slow := a.Broker.Counts()
	return connections, slow, true
}

// present shows an identity to new connections, and brings the commands' credential up to date.
func (a *embedded) present(id *identity) error {
	a.identity.Store(id)
	own := transport.Credentials{URL: a.Local().URL, User: admin.User, Password: a.adminPassword}
	if id.cfg.NATS.TLS {
		own.CA = id.ca
	}
	if id.cfg.NATS.Cert != "" {
		// The operator's certificate need not name this address, nor its CA be at hand, so the commands pin it.
		own.Pin = transport.Fingerprint(id.cert.Certificate[0])
	}
	if stored, _ := a.folder.Admin(); own == stored {
		return nil
	}
	return a.folder.SaveAdmin(own)
}

// public returns credentials without a user, for other machines.
func (a *embedded) public() transport.Credentials {
	return a.directions(publicHost)
}

func publicHost(h hosts) string { return h.public }

func (a *embedded) Local() transport.Credentials {
	return a.directions(func(h hosts) string { return h.local })
}

func (a *embedded) directions(pick func(hosts) string) transport.Credentials {
	id := a.identity.Load()
	var mqtt *net.TCPAddr
	if id.cfg.NATS.MQTT != "" {
		mqtt = a.MQTTAddr()
	}
	return id.directions(pick, a.Addr(), mqtt, a.http)
}

// directions returns credentials without a user. A listener that is off has no address.
func (id *identity) directions(pick func(hosts) string, nats, mqtt, http *net.TCPAddr) (c transport.Credentials) {
	natsScheme, mqttScheme := "nats://", "mqtt://"
	if id.cfg.NATS.TLS {
		natsScheme, mqttScheme, c.CA = "tls://", "mqtts://", id.ca
	}
	c.URL = JoinURL(natsScheme, pick(id.nats), nats)
	if mqtt != nil {
		c.MQTT = JoinURL(mqttScheme, pick(id.mqtt), mqtt)
	}
	if http != nil {
		scheme := "http://"
		if id.cfg.HTTP.TLS {
			scheme = "https://"
		}
		if id.cfg.HTTP.TLS && !id.cfg.NATS.TLS {
			c.HTTPCA = id.ca
		}
		c.HTTP = JoinURL(scheme, pick(id.http), http)
	}
	return c
}

// JoinURL returns the URL of a listener under a host's name.
func JoinURL(scheme, host string, bound *net.TCPAddr) string {
	return scheme + net.JoinHostPort(host, strconv.Itoa(bound.Port))
}
