package config

import (
	"path/filepath"
	"reflect"
	"strings"
	"testing"
)

func withNATS(keys string) string { return "[nats]\n" + keys + "\n" + oneModel }

func TestNATS(t *testing.T) {
	for keys, want := range map[string]NATS{
		"listen = 'localhost:0'\nanonymous = true":  {Listen: "localhost:0", Anonymous: true},
		"listen = '[::1]:1'\nanonymous = true":      {Listen: "[::1]:1", Anonymous: true},
		"mqtt = '127.0.0.1:1883'\nanonymous = true": {Listen: defaultListen, MQTT: "127.0.0.1:1883", Anonymous: true},
		"mqtt = ':8883'":                                   {Listen: defaultListen, MQTT: ":8883", TLS: true},
		"mqtt = ':1883'\ntls = false":                      {Listen: defaultListen, MQTT: ":1883"},
		"listen = ':1'\nmqtt = '[::1]:2'":                  {Listen: ":1", MQTT: "[::1]:2", TLS: true},
		"tls = true":                                       {Listen: defaultListen, TLS: true},
		"listen = ':4222'":                                 {Listen: ":4222", TLS: true},
		"listen = 'gw.lan:4222'":                           {Listen: "gw.lan:4222", TLS: true},
		"listen = '0.0.0.0:1'\ntls = false":                {Listen: "0.0.0.0:1"},
		"listen = '[::]:1'\nadvertise = ['gw.lan', '::1']": {Listen: "[::]:1", TLS: true, Advertise: []string{"gw.lan", "::1"}},
		"cert = 'c.pem'\nkey = '/k.pem'\nca = 'a.pem'":     {Listen: defaultListen, TLS: true, Cert: "/srv/fleet/c.pem", Key: "/k.pem", CA: "/srv/fleet/a.pem"},

		"url = 'nats://a:1, b:2'":                          {URL: "nats://a:1, b:2"},
		"url = 'nats://me:p%2Fw@a'":                        {URL: "nats://me:p%2Fw@a"},
		"url = 'tls://a'\ncreds = 'me.creds'":              {URL: "tls://a", TLS: true, Creds: "/srv/fleet/me.creds"},
		"url = 'nats://a'\nca = '/a.pem'":                  {URL: "nats://a", TLS: true, CA: "/a.pem"},
		"url = 'nats://a'\ntls = true":                     {URL: "nats://a", TLS: true},
		"url = 'nats://a'\nuser = 'me'\npassword_file='p'": {URL: "nats://a", User: "me", PasswordFile: "/srv/fleet/p"},
	} {
		if got := parse(t, withNATS(keys)).NATS; !reflect.DeepEqual(got, want) {
			t.Errorf("%s:\n got %+v\nwant %+v", keys, got, want)
		}
	}
}

// The last line of each is the one to blame.
func TestNATSMistakes(t *testing.T) {
	for keys, want := range map[string]string{
		"listen = 'a:1'\nurl = 'nats://a'":              "url and listen exclude each other",
		"listen = ':1'\nanonymous = true":               "anonymous is allowed only on loopback",
		"listen = '[::]:1'\nanonymous = true":           "anonymous is allowed only on loopback",
		"listen = 'localhost.lan:1'\nanonymous = true":  "anonymous is allowed only on loopback",
		"mqtt = '0.0.0.0:1'\nanonymous = true":          "anonymous is allowed only on loopback, and mqtt is open",
		"mqtt = 'mqtt://a:1883'":                        "mqtt must be a host and a port",
		"mqtt = '127.0.0.1:4222'":                       "mqtt needs a port of its own",
		"url = 'a'\nmqtt = '127.0.0.1:1883'":            "mqtt applies only to the embedded broker",
		"listen = '127.0.0.1'":                          "listen must be a host and a port",
		"listen = '127.0.0.1:65536'":                    "listen must be a host and a port",
		"listen = 'a b:1'":                              "listen must be a host and a port",
		"advertise = ['gw.lan:4222']":                   "advertise must list",
		"advertise = ['0.0.0.0']":                       "advertise must list",
		"user = 'me'":                                   "user applies only with url",
		"creds = 'c'":                                   "creds applies only with url",
		"ca = 'a'":                                      "ca applies only with cert and key",
		"cert = 'c'":                                    "cert needs key too",
		"key = 'k'":                                     "key needs cert too",
		"cert = 'c'\nkey = 'k'\ntls = false":            "tls is false",
		"url = 'tls://a'\ntls = false":                  "tls is false",
		"url = 'a'\nanonymous = true":                   "anonymous applies only to the embedded broker",
		"url = 'a'\nadvertise = []":                     "advertise applies only to the embedded broker",
		"url = 'a'\nuser = 'me'":                        "user needs password_file too",
		"url = 'a'\nuser = 'me'\ncreds = 'c'":           "creds and user exclude each other",
		"url = 'me:pw@a'\npassword_file = 'p'":          "password_file and a user in url exclude each other",
		"url = 'http://a'":                              "url must be like",
		"url = 'nats://a,'":                             "url must be like",
		"url = 'nats://a'\npassword = 'in plain sight'": "password is unknown; the nearest known key is password_file",
	} {
		wantMistake(t, withNATS(keys), 2+strings.Count(keys, "\n"), "nats."+want)
	}
}

func TestNoMessageShowsAPassword(t *testing.T) {
	const address = "nats://me:hunter2@a:1"
	for _, keys := range []string{
		"url = " + address,
		"url = '" + address,
		"url = ['" + address + "']",
		"url = '" + address + "x'",
		"url = 'nats://me:hunter2%zz@a'",
		"url = 'nats://me:1/hunter2@a'",
		"url = '" + address + "'\nurl = '" + address + "'",
		"url = '" + address + "'\nlisten = 'a:1'",
		"urls = '" + address + "'",
		"listen = '" + address + "'",
		"mqtt = '" + address + "'",
		"advertise = ['" + address + "']",
	} {
		if _, err := Parse(testPath, []byte(withNATS(keys))); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v", keys, err)
		}
	}
}

func TestOnlyCheckReadsTheDaemonsFiles(t *testing.T) {
	path := filepath.Join(t.TempDir(), "c.toml")
	for keys, want := range map[string]string{
		"url = 'a'\ncreds = 'absent'":     "line 3: nats.creds cannot be read",
		"cert = 'c.toml'\nkey = 'c.toml'": "line 2: nats.cert and key must be a matching pair",
	} {
		write(t, path, withNATS(keys))
		if _, err := Load(path); err != nil {
			t.Error(err)
		}
		if _, err := Check(path); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
