package client

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"

	"github.com/robustgd/robustgd/transport"
)

// httpServer is one of a model's daemons, or a reverse proxy in front of them.
type httpServer struct {
	url     *url.URL    // without a password
	proxy   *url.URL    // from the environment; may be nil
	tls     *tls.Config // nil for http://
	prefix  string      // of every request's target
	headers string      // of every request
}

func isHTTP(address string) bool {
	scheme, _, _ := strings.Cut(strings.ToLower(strings.TrimSpace(address)), "://")
	return scheme == "http" || scheme == "https"
}

func newHTTPServer(address string, to target) (*httpServer, error) {
	u, err := url.Parse(strings.TrimSpace(address))
	if err != nil || !isHTTP(address) || u.Hostname() == "" { // err would quote a password
		return nil, errors.New("cannot use the URL: each server must be like https://host:8443")
	}
	user := u.User
	if to.creds.User != "" {
		user = url.UserPassword(to.creds.User, to.creds.Password)
	}
	u.User = nil
	s := &httpServer{
		url:     u,
		prefix:  strings.TrimSuffix(u.EscapedPath(), "/") + "/v1/" + to.model + "/",
		headers: "Host: " + u.Host + "\r\n" + basicAuth("Authorization", user),
	}
	switch s.proxy, err = http.ProxyFromEnvironment(&http.Request{URL: u}); {
	case err != nil, s.proxy != nil && !isHTTP(s.proxy.String()):
		return nil, fmt.Errorf("%s_PROXY must be like http://host:3128", strings.ToUpper(u.Scheme))
	case u.Scheme == "https":
		roots, _ := x509.SystemCertPool() // a reverse proxy may have a public certificate
		if s.tls, err = to.creds.TLS(cmp.Or(roots, x509.NewCertPool())); err != nil {
			return nil, err
		}
		s.tls.ServerName = u.Hostname()
	case s.proxy != nil:
		s.prefix = "http://" + u.Host + s.prefix
		s.headers += basicAuth("Proxy-Authorization", s.proxy.User)
	}
	return s, nil
}

// basicAuth returns a header line, or nothing for no user.
func basicAuth(header string, user *url.Userinfo) string {
	if user == nil {
		return ""
	}
	password, _ := user.Password()
	return header + ": Basic " + base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password)) + "\r\n"
}

func hostAndPort(u *url.URL) string {
	return net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme]))
}

// dial returns a connection that takes requests, and beside it the TCP connection that carries it.
func (s *httpServer) dial(ctx context.Context) (conn, tcp net.Conn, err error) {
	ctx, cancel := context.WithTimeout(ctx, transport.ConnectTimeout)
	defer cancel()
	if tcp, err = new(net.Dialer).DialContext(ctx, "tcp", hostAndPort(cmp.Or(s.proxy, s.url))); err != nil {
		return nil, nil, err
	}
	stop := context.AfterFunc(ctx, func() { tcp.Close() })
	conn, err = s.secure(ctx, tcp)
	if !stop() {
		err = context.Cause(ctx)
	}
	if err != nil {
		tcp.Close()
	}
	return conn, tcp, err
}

// secure makes the TLS handshakes and the tunnel, as far as the server and its proxy need them.
func (s *httpServer) secure(ctx context.Context, conn net.Conn) (net.Conn, error) {
	if s.proxy != nil && s.proxy.Scheme == "https" {
		conn = tls.Client(conn, &tls.Config{ServerName: s.proxy.Hostname()})
	}
	if s.tls == nil {
		return conn, nil
	}
	if s.proxy != nil {
		if err := s.tunnel(conn); err != nil {
			return nil, err
		}
	}
	secured := tls.Client(conn, s.tls)
	return secured, secured.HandshakeContext(ctx)
}

func (s *httpServer) tunnel(conn net.Conn) error {
	_, err := fmt.Fprintf(conn, "CONNECT %s HTTP/1.1\r\nHost: %[1]s\r\n%s\r\n", hostAndPort(s.url), basicAuth("Proxy-Authorization", s.proxy.User))
	if err != nil {
		return err
	}
	// The reader can be dropped, since the server says nothing before the client's TLS greeting.
	response, err := http.ReadResponse(bufio.NewReader(conn), &http.Request{Method: http.MethodConnect}) //nolint:bodyclose // its body is the tunnel
	if err == nil && response.StatusCode != http.StatusOK {
		return &statusError{from: "the proxy " + s.proxy.Host, status: response.StatusCode}
	}
	return err
}

// statusError is an HTTP response that does not come from the daemon.
type statusError struct {
	from   string
	status int
}

func (e *statusError) Error() string {
	return fmt.Sprintf("%s answers %d %s", e.from, e.status, http.StatusText(e.status))
}

// passes reports whether the same request may succeed later.
func (e *statusError) passes() bool {
	return e.status >= http.StatusInternalServerError || e.status == http.StatusRequestTimeout || e.status == http.StatusTooManyRequests
}
