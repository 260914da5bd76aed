package web

import (
	"context"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"go.uber.org/zap"

	"github.com/robustgd/robustgd/internal/logs"
	"github.com/robustgd/robustgd/transport"
)

// policy lets the page load only its own files. Trusted Types make the browser refuse to parse any string as HTML.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// guard keeps other sites away from a browser that can reach the daemon.
func (s *Server) guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h := w.Header()
		h.Set("Content-Security-Policy", policy)
		h.Set("Cross-Origin-Resource-Policy", "same-origin")
		h.Set("X-Content-Type-Options", "nosniff")
		h.Set("Referrer-Policy", "no-referrer")
		h.Set("Cache-Control", "no-store")
		// A site can point its own name at 127.0.0.1, but the Host header then still carries that name.
		if !s.options.Public && !namesLoopback(r.Host) {
			http.Error(w, "this listener is on loopback, so the Host header must be localhost or a loopback address", http.StatusForbidden)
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

// userKey leads to the enrolment behind a request. On loopback there is none, and the zero one covers every model.
type userKey struct{}

// authorise checks every request, so a revoked credential stops working on an open connection too.
func (s *Server) authorise(next http.Handler) http.Handler {
	if !s.options.Public {
		return next
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		name, password, given := r.BasicAuth()
		user, _ := s.options.Daemon.User(name)
		if user.Accepts(password) && (user.Role == transport.RoleMonitor || user.Role == transport.RoleAdmin) {
			next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), userKey{}, user)))
			return
		}
		if given { // a browser first asks without one
			// The name stays out of the log, since people type passwords there.
			s.options.Log.Warn("an HTTP request had no monitor's or admin's credential", logs.Event("http_refused"), zap.String("from", r.RemoteAddr))
		}
		// A wrong role gets 401 too, or a browser would never ask again.
		w.Header().Set("WWW-Authenticate", `Basic realm="robustgd", charset="UTF-8"`)
		http.Error(w, fmt.Sprintf("this needs the user and password that `robustgd client add NAME --role %s` prints", transport.RoleMonitor), http.StatusUnauthorized)
	})
}

// visible returns the models that a request may see.
func (s *Server) visible(r *http.Request) []*watched {
	user, _ := r.Context().Value(userKey{}).(transport.Enrolment)
	return slices.DeleteFunc(s.models(), func(m *watched) bool { return !user.Covers(m.Name()) })
}
