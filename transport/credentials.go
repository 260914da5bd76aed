package transport

import (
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
	CA       string `json:"ca,omitzero"` // PEM
	// Pin is the [Fingerprint] of the one certificate to accept, whoever issued it and whatever it names.
	Pin string `json:"pin,omitzero"`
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
	if err != nil || json.Unmarshal(data, &c) != nil || c.URL == "" {
		return c, fmt.Errorf(`%s is not what "robustgd client add" prints: JSON with "url", "user" and "password"`, path)
	}
	return c, nil
}

// Options returns what [nats.Connect] needs, beside the URL, to connect as this user.
func (c Credentials) Options() ([]nats.Option, error) {
	var options []nats.Option
	if c.User != "" {
		options = append(options, nats.UserInfo(c.User, c.Password), nats.CustomInboxPrefix(InboxPrefix(c.User)))
	}
	switch {
	case c.Pin != "":
		options = append(options, nats.Secure(&tls.Config{
			InsecureSkipVerify: true, // the pin is the stricter test
			VerifyConnection: func(state tls.ConnectionState) error {
				if Fingerprint(state.PeerCertificates[0].Raw) != c.Pin {
					return errors.New("the server's certificate is not the pinned one")
				}
				return nil
			},
		}))
	case c.CA != "":
		roots := x509.NewCertPool()
		if !roots.AppendCertsFromPEM([]byte(c.CA)) {
			return nil, errors.New(`the credentials' "ca" holds no PEM certificate`)
		}
		options = append(options, nats.ClientTLSConfig(nil, func() (*x509.CertPool, error) { return roots, nil }))
	}
	return options, nil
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
