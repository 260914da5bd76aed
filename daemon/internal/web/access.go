package web

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"go.uber.org/zap"

	"github.com/robustgd/robustgd/config"
	"github.com/robustgd/robustgd/daemon/internal/httpapi"
	"github.com/robustgd/robustgd/internal/logs"
	"github.com/robustgd/robustgd/transport"
)

// policy lets the page load only its own files. Trusted Types make the browser refuse to parse any string as HTML.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// withPolicy keeps other sites from using what a browser has fetched.
func withPolicy(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h := w.Header()
		h.Set("Content-Security-Policy", policy)
		h.Set("Cross-Origin-Resource-Policy", "same-origin")
		h.Set("X-Content-Type-Options", "nosniff")
		h.Set("Referrer-Policy", "no-referrer")
		h.Set("Cache-Control", "no-store")
		next.ServeHTTP(w, r)
	})
}

// requireLoopbackHost guards what no login of the daemon's own does. A web site can point its own name at 127.0.0.1,
// but the Host header then still carries that name.
func (s *Server) requireLoopbackHost(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if (s.options.Open || !s.needsLogin(r)) && !namesLoopback(r.Host) {
			http.Error(w, "this listener is on loopback, so the Host header must name that; a proxy that checks its own logins should send `Host: localhost`", http.StatusForbidden)
			return
		}
		next.ServeHTTP(w, r)
	})
}

// namesLoopback allows any port, since a tunnel has its own.
func namesLoopback(hostPort string) bool {
	host := (&url.URL{Host: hostPort}).Hostname()
	address, _ := netip.ParseAddr(host)
	return address.IsLoopback() || strings.EqualFold(host, "localhost")
}

var forwardingHeaders = []string{"Forwarded", "Via", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto", "X-Real-Ip"}

// proxied reports whether a request bears a mark that its first sender cannot remove. By default nginx adds no
// forwarding header, but it speaks HTTP/1.0 with a Connection header, which no browser or scraper does.
func proxied(r *http.Request) bool {
	has := func(name string) bool { return r.Header[name] != nil }
	return !r.ProtoAtLeast(1, 1) && has("Connection") || slices.ContainsFunc(forwardingHeaders, has)
}

func (s *Server) needsLogin(r *http.Request) bool {
	switch {
	case s.options.Login != config.LoginIfProxied:
		return s.options.Login == config.LoginAlways
	case s.options.Open && r.Host == "localhost":
		// With this Host a proxy says that it has checked a login itself. The embedded broker's clients may send any Host,
		// so a proxy in front of those may only be passing on a visitor's.
		return false
	}
	return proxied(r)
}

// loggedInKey marks a request that may see only the models of its user.
type loggedInKey struct{}

// authorise checks every request, so a revoked credential stops working on an open connection too.
func (s *Server) authorise(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !s.needsLogin(r) {
			next.ServeHTTP(w, r)
			return
		}
		name, password, given := r.BasicAuth()
		switch err := s.options.Authorise(name, password, transport.ModelsSubject); {
		case err == nil:
			next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), loggedInKey{}, true)))
		case errors.Is(err, httpapi.ErrLogin), errors.Is(err, httpapi.ErrForbidden): // after a 403, a browser would never ask again
			if given { // a browser first asks without one
				// The name stays out of the log, since people type passwords there.
				s.options.Log.Warn("an HTTP request had no monitor's or admin's credential", logs.Event("http_refused"), zap.String("from", r.RemoteAddr))
			}
			w.Header().Set("WWW-Authenticate", `Basic realm="robustgd", charset="UTF-8"`)
			http.Error(w, fmt.Sprintf("this needs the user and password that `robustgd client add NAME --role %s` prints", transport.RoleMonitor), http.StatusUnauthorized)
		default:
			http.Error(w, "the login cannot be checked just now; try again", http.StatusServiceUnavailable)
		}
	})
}

// visible returns the models that a request may see: after a login, those whose status its user could ask for on NATS.
func (s *Server) visible(r *http.Request) []*watched {
	if r.Context().Value(loggedInKey{}) == nil {
		return s.models()
	}
	name, password, _ := r.BasicAuth()
	return slices.DeleteFunc(s.models(), func(m *watched) bool {
		return s.options.Authorise(name, password, transport.Status.Subject(m.Name())) != nil
	})
}
