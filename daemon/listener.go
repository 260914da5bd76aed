package daemon

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"slices"
	"strconv"

	"go.uber.org/zap"

	"github.com/robustgd/robustgd/config"
	"github.com/robustgd/robustgd/daemon/admin"
	"github.com/robustgd/robustgd/daemon/logs"
	"github.com/robustgd/robustgd/daemon/store"
	"github.com/robustgd/robustgd/transport"
	"github.com/robustgd/robustgd/transport/broker"
)

// startBroker starts the embedded NATS server, and leaves the commands a credential for it.
func startBroker(cfg *config.Config, log *zap.Logger) (*access, error) {
	a := &access{folder: store.Folder(cfg.StateDir), log: log}
	options := broker.Options{Listen: cfg.NATS.Listen, MQTT: cfg.NATS.MQTT, Anonymous: cfg.NATS.Anonymous, Log: logs.Throttled(log)}
	for _, m := range cfg.Models {
		a.models = append(a.models, m.Name)
		options.Models = append(options.Models, broker.Model{Name: m.Name, Reference: m.Reference, Lanes: broker.Lanes(m.Clients, m.Size)})
	}
	var err error
	if a.enrolled, err = a.folder.Enrolments(); err != nil {
		return nil, err
	}
	slices.SortFunc(a.enrolled, func(x, y transport.Enrolment) int { return compareName(x, y.Name) })

	// The password outlives a restart, so that `alerts --follow` does. Nothing else depends on a damaged one.
	stored, _ := a.folder.Admin()
	own := transport.Credentials{User: admin.User, Password: cmp.Or(stored.Password, transport.NewPassword())}
	options.Users = append(slices.Clone(a.enrolled),
		transport.Enrolment{Name: own.User, Role: transport.RoleAdmin, Hash: transport.HashPassword(own.Password)})

	public, local, err := dialledHosts(cfg.NATS.Listen, cfg.NATS.Advertise)
	publicMQTT, localMQTT, errMQTT := dialledHosts(cmp.Or(cfg.NATS.MQTT, cfg.NATS.Listen), cfg.NATS.Advertise)
	if err := cmp.Or(err, errMQTT); err != nil {
		return nil, err
	}
	natsScheme, mqttScheme := "nats://", "mqtt://"
	if cfg.NATS.TLS {
		natsScheme, mqttScheme = "tls://", "mqtts://"
		hosts := append([]string{public, local, publicMQTT, localMQTT}, cfg.NATS.Advertise...)
		if options.TLS, a.ca, err = serverTLS(cfg.NATS, a.folder, hosts); err != nil {
			return nil, err
		}
	}
	if a.broker, err = broker.Start(options); err != nil {
		return nil, err
	}

	url := func(scheme, host string, bound *net.TCPAddr) string {
		return scheme + net.JoinHostPort(host, strconv.Itoa(bound.Port))
	}
	a.publicURL, a.localURL = url(natsScheme, public, a.broker.Addr()), url(natsScheme, local, a.broker.Addr())
	if cfg.NATS.MQTT != "" {
		a.publicMQTT, a.localMQTT = url(mqttScheme, publicMQTT, a.broker.MQTTAddr()), url(mqttScheme, localMQTT, a.broker.MQTTAddr())
	}
	if own.URL, own.CA = a.localURL, a.ca; cfg.NATS.Cert != "" {
		// The operator's certificate need not name this address, nor its CA be at hand, so the commands pin it.
		own.Pin = transport.Fingerprint(options.TLS.Certificates[0].Certificate[0])
	}
	if own != stored {
		if err := a.folder.SaveAdmin(own); err != nil {
			a.broker.Stop()
			return nil, err
		}
	}
	return a, nil
}

// mqttField says where devices on this machine find the MQTT listener, if it is on.
func (d *daemon) mqttField() zap.Field {
	if d.cfg.NATS.MQTT == "" {
		return zap.Skip()
	}
	return zap.String("mqtt", d.access.localMQTT)
}

// dialledHosts returns the host that goes into clients' credentials, and the one for commands on this machine.
func dialledHosts(listen string, advertise []string) (public, local string, err error) {
	if local, _, err = net.SplitHostPort(listen); err != nil {
		return "", "", err
	}
	public = local
	if local == "" || net.ParseIP(local).IsUnspecified() {
		local = "127.0.0.1"
		public, err = os.Hostname()
	}
	if len(advertise) > 0 {
		return advertise[0], local, nil
	}
	return public, local, err
}

// serverTLS returns the listener's settings, and the CA that clients must trust ("" for a public one).
func serverTLS(n config.NATS, folder store.Folder, hosts []string) (*tls.Config, string, error) {
	load := func() (tls.Certificate, string, error) { return selfIssued(folder, hosts) }
	if n.Cert != "" {
		load = func() (tls.Certificate, string, error) { return operatorIssued(n) }
	}
	cert, ca, err := load()
	if err != nil {
		return nil, "", fmt.Errorf("preparing TLS: %w", err)
	}
	return &tls.Config{Certificates: []tls.Certificate{cert}, MinVersion: tls.VersionTLS12}, ca, nil
}

func operatorIssued(n config.NATS) (tls.Certificate, string, error) {
	cert, err := tls.LoadX509KeyPair(n.Cert, n.Key)
	if err != nil || n.CA == "" {
		return cert, "", err
	}
	ca, err := os.ReadFile(n.CA)
	return cert, string(ca), err
}

func selfIssued(folder store.Folder, hosts []string) (tls.Certificate, string, error) {
	ca, err := folder.Authority()
	if errors.Is(err, fs.ErrNotExist) {
		var cert, key []byte
		if cert, key, err = broker.NewAuthority(); err == nil {
			ca = store.Authority{Cert: string(cert), Key: string(key)}
			err = folder.SaveAuthority(ca)
		}
	}
	if err != nil {
		return tls.Certificate{}, "", err
	}
	hosts = append(hosts, "localhost", "127.0.0.1", "::1")
	slices.Sort(hosts)
	cert, err := broker.IssueCertificate([]byte(ca.Cert), []byte(ca.Key), slices.Compact(hosts))
	return cert, ca.Cert, err
}
