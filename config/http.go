package config

import (
	"github.com/robustgd/robustgd/internal/setting"
)

const usualHTTPPort = 9642

// HTTP is the listener for clients, the metrics, the probes and the page. It is off while Listen is empty.
type HTTP struct {
	Listen string
	Public bool // beyond loopback, so requests need a credential
	TLS    bool
}

type httpTable struct {
	Listen string `toml:"listen"`
	TLS    *bool  `toml:"tls"`
}

func (t httpTable) resolve(n NATS) (HTTP, error) {
	if t.Listen == "" {
		if t.TLS != nil {
			return HTTP{}, setting.Errorf("tls", "needs listen too")
		}
		return HTTP{}, nil
	}
	loopback, err := checkAddress("listen", t.Listen, usualHTTPPort)
	h := HTTP{Listen: t.Listen, Public: !loopback, TLS: setting.Or(t.TLS, !loopback)}
	switch {
	case err != nil:
		return HTTP{}, err
	case h.Public && n.URL != "":
		return HTTP{}, setting.Errorf("listen", "is open to the network, where a request needs a credential, and with nats.url the daemon has no users: "+
			"listen on 127.0.0.1, behind a proxy or an SSH tunnel if need be")
	case h.Public && n.Anonymous:
		return HTTP{}, setting.Errorf("listen", "is open to the network, and nats.anonymous is allowed only while every listener is on loopback: "+
			"listen on 127.0.0.1, or remove nats.anonymous")
	case h.TLS && n.URL != "":
		return HTTP{}, setting.Errorf("tls", "uses the embedded broker's certificate, and nats.url names an existing server: remove it")
	}
	return h, nil
}

// CheckHTTPAddress is the check of http.listen, for a flag that stands for it.
func CheckHTTPAddress(flag, address string) error {
	_, err := checkAddress(flag, address, usualHTTPPort)
	return err
}
