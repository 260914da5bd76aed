package config

import (
	"cmp"
	"crypto/tls"
	"net/netip"
	"os"
	"strings"

	"github.com/robustgd/robustgd/internal/setting"
)

const defaultListen = "127.0.0.1:4222"

// NATS says which broker to use: the embedded one on Listen, or an existing one at URL. The other is empty.
type NATS struct {
	Listen    string
	URL       string // may hold a password, so it is not for messages
	MQTT      string // the embedded broker's MQTT listener; "" is off
	Anonymous bool
	Advertise []string // host names and addresses, without ports
	TLS       bool     // the listeners use TLS, or the connection to URL must

	User, PasswordFile, Creds string
	HandshakeFirst            bool  // the server at URL greets only after the TLS handshake
	MaxPayload                int64 // of the servers beyond the one at URL; 0 if none is smaller

	// With Listen, Cert and Key are the operator's own server certificate, and CA is what clients
	// should trust. With URL they are the client's.
	CA, Cert, Key string
}

// MinPayload is the least [NATS.MaxPayload].
const MinPayload = 4096

// Payload returns the size of the largest message, given the limit of the server at URL.
func (n NATS) Payload(limit int64) int64 { return min(limit, cmp.Or(n.MaxPayload, limit)) }

type natsTable struct {
	Listen       string   `toml:"listen"`
	URL          string   `toml:"url"`
	MQTT         string   `toml:"mqtt"`
	Anonymous    bool     `toml:"anonymous"`
	Advertise    []string `toml:"advertise"`
	TLS          *bool    `toml:"tls"`
	User         string   `toml:"user"`
	PasswordFile string   `toml:"password_file"`
	Creds        string   `toml:"creds"`
	CA           string   `toml:"ca"`
	Cert         string   `toml:"cert"`
	Key          string   `toml:"key"`

	HandshakeFirst bool  `toml:"handshake_first"`
	MaxPayload     int64 `toml:"max_payload"`
}

// resolve quotes no address in its errors, since one with a password may be under the wrong key.
func (t natsTable) resolve(home folder, written *place) (NATS, error) {
	n := NATS{
		Listen: t.Listen, URL: t.URL, MQTT: t.MQTT, Anonymous: t.Anonymous, Advertise: t.Advertise,
		User: t.User, PasswordFile: t.PasswordFile, Creds: t.Creds, CA: t.CA, Cert: t.Cert, Key: t.Key,
		HandshakeFirst: t.HandshakeFirst, MaxPayload: t.MaxPayload,
	}
	var err error
	if t.URL == "" {
		n.Listen = cmp.Or(t.Listen, defaultListen)
		err = n.resolveEmbedded(t.TLS, written)
	} else {
		err = n.resolveExternal(t.TLS, written)
	}
	if err := cmp.Or(err, together(written, "cert", "key")); err != nil {
		return NATS{}, err
	}
	for _, file := range n.files() {
		if *file.path, err = home.locate(file.key, *file.path); err != nil {
			return NATS{}, err
		}
	}
	return n, nil
}

func (n *NATS) resolveEmbedded(useTLS *bool, written *place) error {
	if key := firstOf(written, "user", "password_file", "creds"); key != "" {
		return setting.Errorf(key, `applies only with url; the embedded broker's users come from "robustgd client add"`)
	}
	if key := firstOf(written, "handshake_first", "max_payload"); key != "" {
		return setting.Errorf(key, "applies only with url")
	}
	loopback, err := n.checkListener("listen", n.Listen, 4222)
	if err != nil {
		return err
	}
	if n.MQTT != "" {
		mqttLoopback, err := n.checkListener("mqtt", n.MQTT, 1883)
		if err != nil {
			return err
		}
		if n.MQTT == n.Listen && !strings.HasSuffix(n.MQTT, ":0") {
			return setting.Errorf("mqtt", "needs a port of its own, and listen has this one")
		}
		loopback = loopback && mqttLoopback
	}
	for _, name := range n.Advertise {
		if address, _ := netip.ParseAddr(name); !isHost(name) || address.IsUnspecified() {
			return setting.Errorf("advertise", `must list the names or addresses that clients dial, with no scheme or port, as in ["gw.lan", "10.0.0.2"]`)
		}
	}
	if n.CA != "" && n.Cert == "" {
		return setting.Errorf("ca", "applies only with cert and key; without them the daemon makes its own CA")
	}
	if n.TLS = setting.Or(useTLS, !loopback || n.Cert != ""); !n.TLS && n.Cert != "" {
		return setting.Errorf("tls", "is false, so cert would not be used: remove one of them")
	}
	return nil
}

// checkListener is checkAddress for a listener of the broker.
func (n *NATS) checkListener(key, listen string, usualPort int) (loopback bool, err error) {
	if loopback, err = checkAddress(key, listen, usualPort); err == nil && n.Anonymous && !loopback {
		return false, setting.Errorf("anonymous", "is allowed only on loopback, and %s is open to the network: "+
			`remove it and enrol clients with "robustgd client add", or listen on 127.0.0.1`, key)
	}
	return loopback, err
}

func (n *NATS) resolveExternal(useTLS *bool, written *place) error {
	if n.Listen != "" {
		return setting.Errorf("url", "and listen exclude each other: listen starts the embedded broker, and url names an existing one")
	}
	if key := firstOf(written, "anonymous", "advertise", "mqtt"); key != "" {
		return setting.Errorf(key, "applies only to the embedded broker, and url names an existing one")
	}
	if written.has("max_payload") && n.MaxPayload < MinPayload {
		return setting.Errorf("max_payload", "is in bytes, and must be at least %d, not %d", MinPayload, n.MaxPayload)
	}
	login, impliesTLS := firstOf(written, "user", "password_file"), n.CA != "" || n.Cert != "" || n.HandshakeFirst
	if login != "" && n.Creds != "" {
		return setting.Errorf("creds", "and %s exclude each other: keep one way to log in", login)
	}
	for server := range strings.SplitSeq(n.URL, ",") {
		u, ok := parseServer(strings.TrimSpace(server))
		if !ok {
			return setting.Errorf("url", `must be like "nats://host:4222" (or tls://, ws://, wss://), with commas between servers; `+
				"a password is best kept in password_file")
		}
		if u.User != nil && login != "" {
			return setting.Errorf(login, "and a user in url exclude each other: keep one way to log in")
		}
		impliesTLS = impliesTLS || u.Scheme == "tls" || u.Scheme == "wss"
	}
	if n.TLS = setting.Or(useTLS, impliesTLS); !n.TLS && impliesTLS {
		return setting.Errorf("tls", "is false, but url, ca or cert asks for TLS, or handshake_first does: remove one of them")
	}
	return together(written, "user", "password_file")
}

type namedFile struct {
	key  string
	path *string
}

func (n *NATS) files() []namedFile {
	return []namedFile{{"password_file", &n.PasswordFile}, {"creds", &n.Creds}, {"ca", &n.CA}, {"cert", &n.Cert}, {"key", &n.Key}}
}

func (n *NATS) checkFiles() error {
	for _, file := range n.files() {
		if *file.path == "" {
			continue
		}
		if _, err := os.ReadFile(*file.path); err != nil {
			return setting.Errorf(file.key, "cannot be read: %v", err)
		}
	}
	if n.Cert != "" {
		if _, err := tls.LoadX509KeyPair(n.Cert, n.Key); err != nil {
			return setting.Errorf("cert", "and key must be a matching pair of PEM files: %v", err)
		}
	}
	return nil
}
