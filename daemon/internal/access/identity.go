package access

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"slices"

	"github.com/robustgd/robustgd/config"
	"github.com/robustgd/robustgd/internal/broker"
	"github.com/robustgd/robustgd/internal/store"
)

// identity is how the daemon's listeners appear to others. A reload replaces it.
type identity struct {
	cfg              *config.Config
	nats, mqtt, http hosts
	cert             tls.Certificate // of every listener that uses TLS
	ca               string          // that clients must trust; "" for a public one
}

// hosts are the one that goes into clients' credentials, and the one for programs on this machine.
type hosts struct{ public, local string }

func newIdentity(cfg *config.Config) (id *identity, err error) {
	id, n := &identity{cfg: cfg}, cfg.NATS
	names := slices.Clone(n.Advertise)
	for h, listen := range map[*hosts]string{&id.nats: n.Listen, &id.mqtt: n.MQTT, &id.http: cfg.HTTP.Listen} {
		if listen == "" {
			continue
		}
		if h.public, h.local, err = DialledHosts(listen, n.Advertise); err != nil {
			return nil, err
		}
		names = append(names, h.public, h.local)
	}
	switch {
	case n.Cert != "":
		id.cert, id.ca, err = operatorIssued(n)
	case n.TLS || cfg.HTTP.TLS:
		id.cert, id.ca, err = selfIssued(store.Folder(cfg.StateDir), names)
	}
	if err != nil {
		return nil, fmt.Errorf("preparing TLS: %w", err)
	}
	return id, nil
}

// DialledHosts returns the host that goes into clients' credentials, and the one for commands on this machine.
func DialledHosts(listen string, advertise []string) (public, local string, err error) {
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
