package transport

import (
	"cmp"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/url"
	"os"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nkeys"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// ConnectTimeout is how long either side allows for a login. nats.go's 2 s are too few for TLS on a busy gateway.
const ConnectTimeout = 15 * time.Second

// Credentials are what `robustgd client add` prints. With an anonymous daemon, URL alone will do.
type Credentials struct {
	URL      string `json:"url"`
	MQTT     string `json:"mqtt,omitzero"` // mqtt://host:port or mqtts://, if that listener is on
	HTTP     string `json:"http,omitzero"` // http://host:port or https://, if that listener is on
	User     string `json:"user,omitzero"`
	Password string `json:"password,omitzero"`
	// Role is there only for [RoleEvaluator], whose client works in another way.
	Role Role   `json:"role,omitzero"`
	CA   string `json:"ca,omitzero"` // PEM
	// HTTPCA takes the place of CA where only the HTTP listener has TLS, since CA makes a client demand TLS on NATS.
	HTTPCA string `json:"http_ca,omitzero"`
	// Pin is the [Fingerprint] of the one certificate to accept, whoever issued it and whatever it names.
	Pin string `json:"pin,omitzero"`

	// The rest are added by hand, for a NATS server or a proxy that asks for them.
	Cert           string `json:"cert,omitzero"`            // a client certificate, as PEM
	Key            string `json:"key,omitzero"`             // its private key, as PEM
	NATSCreds      string `json:"nats_creds,omitzero"`      // the text of a .creds file, which logs in instead of the password
	HandshakeFirst bool   `json:"handshake_first,omitzero"` // the server greets only after the TLS handshake
}

// ReadCredentials reads a file that holds the output of `robustgd client add`.
func ReadCredentials(path string) (Credentials, error) {
	var c Credentials
	data, err := os.ReadFile(path)
	if err != nil {
		return c, err
	}
	// PowerShell's > writes UTF-16. Either error could quote the password, so it is left out.
	data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil || json.Unmarshal(data, &c) != nil || c.URL == "" && c.HTTP == "" {
		return c, fmt.Errorf(`%s is not what "robustgd client add" prints: JSON with "url", "user" and "password"`, path)
	}
	return c, nil
}

// Options returns what [nats.Connect] needs, beside the URL, to connect as this user.
func (c Credentials) Options() ([]nats.Option, error) {
	var options []nats.Option
	if c.User != "" {
		options = append(options, nats.CustomInboxPrefix(InboxPrefix(c.User)))
	}
	if c.NATSCreds != "" {
		if _, err := nkeys.ParseDecoratedUserNKey([]byte(c.NATSCreds)); err != nil {
			return nil, errors.New(`the credentials' "nats_creds" must be the text of a NATS .creds file`)
		}
		options = append(options, nats.UserCredentialBytes([]byte(c.NATSCreds)))
	} else if c.User != "" {
		options = append(options, nats.UserInfo(c.User, c.Password))
	}
	if c.HandshakeFirst {
		options = append(options, nats.TLSHandshakeFirst())
	}
	if c.CA == "" && c.Pin == "" && c.Cert == "" && c.Key == "" {
		return options, nil
	}
	config, err := c.tls(c.CA, x509.NewCertPool())
	options = append(options, nats.Secure(config))
	if err == nil && config.RootCAs != nil { // so that the CA still counts beside a caller's own TLS settings
		options = append(options, nats.ClientTLSConfig(nil, func() (*x509.CertPool, error) { return config.RootCAs, nil }))
	}
	return options, err
}

// TLS returns this user's settings for HTTPS. A CA in the credentials is added to roots; without one, the system's are trusted.
func (c Credentials) TLS(roots *x509.CertPool) (*tls.Config, error) {
	return c.tls(cmp.Or(c.HTTPCA, c.CA), roots)
}

func (c Credentials) tls(ca string, roots *x509.CertPool) (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	switch {
	case c.Pin != "":
		config.InsecureSkipVerify = true // the pin is the stricter test
		config.VerifyConnection = func(state tls.ConnectionState) error {
			if Fingerprint(state.PeerCertificates[0].Raw) != c.Pin {
				return errors.New("the server's certificate is not the pinned one")
			}
			return nil
		}
	case ca != "":
		if !roots.AppendCertsFromPEM([]byte(ca)) {
			return nil, errors.New(`the credentials' "ca" holds no PEM certificate`)
		}
		config.RootCAs = roots
	}
	if c.Cert != "" || c.Key != "" {
		pair, err := tls.X509KeyPair([]byte(c.Cert), []byte(c.Key))
		if err != nil {
			return nil, fmt.Errorf(`the credentials' "cert" and "key" must be a certificate and its key, as PEM text: %w`, err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

// Fingerprint returns the SHA-256 of a DER certificate, in hexadecimal.
func Fingerprint(certificate []byte) string { return fmt.Sprintf("%x", sha256.Sum256(certificate)) }

// ConnectedURL returns where a connection leads, fit for a log. nats.go's redacted form keeps a token.
func ConnectedURL(nc *nats.Conn) string {
	u, err := url.Parse(nc.ConnectedUrl())
	if err != nil {
		return ""
	}
	u.User = nil
	return u.String()
}

// Persistent returns the options of a connection that never gives up, and that never sends a message late:
// one published while the link is down would name a round that has passed.
func Persistent() []nats.Option {
	return []nats.Option{
		nats.MaxReconnects(-1), nats.RetryOnFailedConnect(true), nats.IgnoreAuthErrorAbort(), nats.ReconnectBufSize(-1),
	}
}
