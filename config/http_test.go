package config

import (
	"strings"
	"testing"
)

func parseHTTP(nats, http string) (*Config, error) {
	return Parse(testPath, []byte("[http]\n"+http+"\n"+withNATS(nats)))
}

func TestHTTP(t *testing.T) {
	for _, c := range []struct {
		nats, http string
		want       HTTP
	}{
		{"", "", HTTP{}},
		{"anonymous = true", "listen = 'localhost:0'", HTTP{Listen: "localhost:0"}},
		{"url = 'a'", "listen = '[::1]:1'", HTTP{Listen: "[::1]:1"}},
		{"", "listen = '127.0.0.1:1'\ntls = true", HTTP{Listen: "127.0.0.1:1", TLS: true}},
		{"", "listen = '127.0.0.1:1'\nlogin = true", HTTP{Listen: "127.0.0.1:1", Login: LoginAlways}},
		{"", "listen = '127.0.0.1:1'\nlogin = false", HTTP{Listen: "127.0.0.1:1", Login: LoginNever}},
		{"", "listen = ':1'", HTTP{Listen: ":1", Public: true, TLS: true}},
		{"tls = false", "listen = 'gw.lan:1'", HTTP{Listen: "gw.lan:1", Public: true, TLS: true}},
		{"", "listen = '0.0.0.0:1'\ntls = false", HTTP{Listen: "0.0.0.0:1", Public: true}},
	} {
		if cfg, err := parseHTTP(c.nats, c.http); err != nil || cfg.HTTP != c.want {
			t.Errorf("%q with %q: got %+v, %v; want %+v", c.http, c.nats, cfg, err, c.want)
		}
	}
}

func TestHTTPMistakes(t *testing.T) {
	for _, c := range []struct{ nats, http, want string }{
		{"", "listen = '9642'", `line 2: http.listen must be a host and a port from 0 to 65535, as in "127.0.0.1:9642"`},
		{"", "listen = 'http://localhost:1'", "http.listen must be a host and a port"},
		{"", "tls = true", "http.tls needs listen too"},
		{"", "login = true", "http.login needs listen too"},
		{"", "listen = ':1'\nlogin = false", "line 3: http.login can be false only on loopback"},
		{"anonymous = true", "listen = 'localhost:1'\nlogin = true", "nats.anonymous turns logins off"},
		{"url = 'a'", "listen = ':1'", "with nats.url the daemon has no users"},
		{"anonymous = true", "listen = ':1'", "nats.anonymous is allowed only while every listener is on loopback"},
		{"url = 'a'", "listen = 'localhost:1'\ntls = true", "line 3: http.tls uses the embedded broker's certificate"},
	} {
		if _, err := parseHTTP(c.nats, c.http); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%q with %q: got %v, want %q", c.http, c.nats, err, c.want)
		}
	}
}
