package daemon

import (
	"cmp"
	"crypto/tls"
	"net"
	"slices"
	"strconv"
	"sync/atomic"

	"go.uber.org/zap"

	"github.com/robustgd/robustgd/config"
	"github.com/robustgd/robustgd/internal/admin"
	"github.com/robustgd/robustgd/internal/broker"
	"github.com/robustgd/robustgd/internal/logs"
	"github.com/robustgd/robustgd/internal/store"
	"github.com/robustgd/robustgd/transport"
)

// startBroker starts the embedded NATS server, and leaves the commands a credential for it.
func startBroker(inForce *atomic.Pointer[config.Config], log *zap.Logger) (a *access, err error) {
	cfg := inForce.Load()
	a = &access{cfg: inForce, folder: store.Folder(cfg.StateDir), log: log}
	options := broker.Options{Listen: cfg.NATS.Listen, MQTT: cfg.NATS.MQTT, Anonymous: cfg.NATS.Anonymous, References: cfg.References(), Log: logs.Throttled(log)}
	if a.enrolled, err = a.folder.Enrolments(); err != nil {
		return nil, err
	}
	slices.SortFunc(a.enrolled, func(x, y transport.Enrolment) int { return compareName(x, y.Name) })

	// The password outlives a restart, so that `alerts --follow` does. Nothing else depends on a damaged one.
	stored, _ := a.folder.Admin()
	a.adminPassword = cmp.Or(stored.Password, transport.NewPassword())
	options.Users = append(slices.Clone(a.enrolled),
		transport.Enrolment{Name: admin.User, Role: transport.RoleAdmin, Hash: transport.HashPassword(a.adminPassword)})

	id, err := newIdentity(cfg)
	if err != nil {
		return nil, err
	}
	if a.identity.Store(id); cfg.NATS.TLS {
		options.TLS = a.serverTLS()
	}
	if a.broker, err = broker.Start(options); err != nil {
		return nil, err
	}
	if err := a.present(id); err != nil {
		a.broker.Stop()
		return nil, err
	}
	return a, nil
}

// serverTLS returns a listener's settings, which follow the identity.
func (a *access) serverTLS() *tls.Config {
	current := func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return &a.identity.Load().cert, nil }
	return &tls.Config{GetCertificate: current, MinVersion: tls.VersionTLS12}
}

// present shows an identity to new connections, and brings the commands' credential up to date.
func (a *access) present(id *identity) error {
	a.identity.Store(id)
	own := a.local()
	if own.User, own.Password, own.MQTT = admin.User, a.adminPassword, ""; a.cfg.Load().NATS.Cert != "" {
		// The operator's certificate need not name this address, nor its CA be at hand, so the commands pin it.
		own.Pin = transport.Fingerprint(id.cert.Certificate[0])
	}
	if stored, _ := a.folder.Admin(); own == stored {
		return nil
	}
	return a.folder.SaveAdmin(own)
}

// public returns credentials without a user, for other machines.
func (a *access) public() transport.Credentials {
	return a.directions(func(h hosts) string { return h.public })
}

// local is the same for this one.
func (a *access) local() transport.Credentials {
	return a.directions(func(h hosts) string { return h.local })
}

func (a *access) directions(pick func(hosts) string) (c transport.Credentials) {
	id, n := a.identity.Load(), a.cfg.Load().NATS
	natsScheme, mqttScheme := "nats://", "mqtt://"
	if n.TLS {
		natsScheme, mqttScheme, c.CA = "tls://", "mqtts://", id.ca
	}
	if c.URL = joinURL(natsScheme, pick(id.nats), a.broker.Addr()); n.MQTT != "" {
		c.MQTT = joinURL(mqttScheme, pick(id.mqtt), a.broker.MQTTAddr())
	}
	return c
}

func joinURL(scheme, host string, bound *net.TCPAddr) string {
	return scheme + net.JoinHostPort(host, strconv.Itoa(bound.Port))
}

// mqttField says where devices on this machine find the MQTT listener, if it is on.
func (d *daemon) mqttField() zap.Field {
	if d.cfg.Load().NATS.MQTT == "" {
		return zap.Skip()
	}
	return zap.String("mqtt", d.access.local().MQTT)
}
