package config

import (
	"github.com/robustgd/robustgd/internal/setting"
)

const usualHTTPPort = 9642

// HTTP is the listener for clients, the metrics, the probes and the page. It is off while Listen is empty.
type HTTP struct {
	Listen string
	Public bool // beyond loopback, where every request needs a login
	TLS    bool
	Login  Login // on loopback
}

// Login says which requests for the page and the metrics need a monitor's or an admin's login.
type Login int

// The values of http.login: unset, true and false.
const (
	LoginIfProxied Login = iota
	LoginAlways
	LoginNever
)

type httpTable struct {
	Listen string `toml:"listen"`
	TLS    *bool  `toml:"tls"`
	Login  *bool  `toml:"login"`
}

func (t httpTable) resolve(n NATS) (HTTP, error) {
	if t.Listen == "" {
		if t.TLS != nil {
			return HTTP{}, setting.Errorf("tls", "needs listen too")
		}
		if t.Login != nil {
			return HTTP{}, setting.Errorf("login", "needs listen too")
		}
		return HTTP{}, nil
	}
	loopback, err := checkAddress("listen", t.Listen, usualHTTPPort)
	h := HTTP{Listen: t.Listen, Public: !loopback, TLS: setting.Or(t.TLS, !loopback)}
	if setting.Or(t.Login, false) {
		h.Login = LoginAlways
	} else if t.Login != nil {
		h.Login = LoginNever
	}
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
	case h.Public && h.Login == LoginNever:
		return HTTP{}, setting.Errorf("login", "can be false only on loopback, and listen is open to the network")
	case n.Anonymous && h.Login == LoginAlways:
		return HTTP{}, setting.Errorf("login", "is true, but nats.anonymous turns logins off: remove one of them")
	}
	return h, nil
}

// CheckHTTPAddress is the check of http.listen, for a flag that stands for it.
func CheckHTTPAddress(flag, address string) error {
	_, err := checkAddress(flag, address, usualHTTPPort)
	return err
}
