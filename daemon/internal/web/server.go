// Package web is the HTTP listener. It serves the daemon's metrics, its two probes and a read-only page.
package web

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/klauspost/compress/gzhttp"
	"go.uber.org/zap"

	"github.com/robustgd/robustgd/config"
	"github.com/robustgd/robustgd/daemon/internal/model"
	"github.com/robustgd/robustgd/daemon/internal/runner"
	"github.com/robustgd/robustgd/internal/admin"
	"github.com/robustgd/robustgd/internal/experiment"
	"github.com/robustgd/robustgd/internal/logs"
	"github.com/robustgd/robustgd/internal/store"
)

const (
	// stuckAfter is far longer than a step or a save of the largest model.
	stuckAfter = 2 * time.Minute
	// checkEvery starts the clock on a loop that is stuck while nobody asks.
	checkEvery = 15 * time.Second
)

// Daemon is what the server reports on. No method waits for a step.
type Daemon interface {
	Link() Link
	Entrance() Entrance
}

// Link is the state of the daemon's connections to NATS.
type Link struct {
	Up                  bool
	Denied              error // what the server forbids, if that is why the link is not up
	Reconnects, Dropped uint64
	LeadFailures        uint64 // a model that nobody can lead has no metrics and raises no alert, so only this shows it

	Embedded      bool // only then is the rest known
	Connections   int
	SlowConsumers int64
}

// Entrance says how clients get in.
type Entrance struct {
	URLs  []string `json:"urls"`  // as seen from the daemon's machine; none if the NATS server is not the daemon's
	Enrol bool     `json:"enrol"` // clients need credentials from the daemon
}

// Model is one model's loop. The methods that return an error may take as long as a step or a write.
type Model interface {
	Name() string
	CanSave() bool
	Gauges() (runner.Gauges, error)
	Rows() ([]experiment.Row, error)
	Status() (admin.Status, error)
	List(model.Query) (model.Listing, error)
	Alerts() ([]store.Alert, error)
}

// Options configure a [Server].
type Options struct {
	Listen  string
	Login   config.Login
	TLS     *tls.Config // nil for none
	Version string
	Daemon  Daemon
	Models  func() []Model // those that the daemon runs now, by name
	// Authorise is that of [httpapi.Users].
	Authorise func(user, password, subject string) error
	// Open says that clients need no credential that the daemon knows of, so that their Host header is checked too.
	Open           bool
	MaxConnections func() int
	Log            *zap.Logger // for trouble that anyone who connects can cause
}

// Server is a bound listener.
type Server struct {
	options     Options
	listener    net.Listener
	connections connections

	mu      sync.Mutex
	watched map[Model]*watched
}

// Listen binds the address. Requests wait until [Server.Serve].
func Listen(o Options) (*Server, error) {
	listener, err := net.Listen("tcp", o.Listen)
	if err != nil {
		return nil, fmt.Errorf("http.listen: %w", err)
	}
	s := newServer(o)
	s.listener, s.connections = batchingListener{listener.(*net.TCPListener)}, connections{limit: o.MaxConnections, open: map[net.Conn]*connection{}}
	if o.TLS != nil {
		s.listener = tls.NewListener(s.listener, o.TLS)
	}
	return s, nil
}

func newServer(o Options) *Server { return &Server{options: o} }

// models keeps the latest answers of those that are still running.
func (s *Server) models() (models []*watched) {
	s.mu.Lock()
	defer s.mu.Unlock()
	running := map[Model]*watched{}
	for _, m := range s.options.Models() {
		if running[m] = s.watched[m]; running[m] == nil {
			running[m] = watch(m)
		}
		models = append(models, running[m])
	}
	s.watched = running
	return models
}

// Addr returns the address that the server really listens on.
func (s *Server) Addr() *net.TCPAddr { return s.listener.Addr().(*net.TCPAddr) }

// Close frees the address of a server that never served.
func (s *Server) Close() { _ = s.listener.Close() } // after Serve it is closed already

// Serve answers requests until ctx ends, and has clients answer those under /v1/.
// A listener that fails is logged, and is no reason to stop training.
func (s *Server) Serve(ctx context.Context, clients http.Handler) {
	server := &http.Server{
		Handler: s.withClients(clients), ErrorLog: zap.NewStdLog(s.options.Log.With(logs.Event("http_error"))),
		ReadTimeout: 10 * time.Second, WriteTimeout: time.Minute, IdleTimeout: 150 * time.Second, MaxHeaderBytes: 16 << 10,
		BaseContext: func(net.Listener) context.Context { return ctx }, ConnContext: s.connections.accept, ConnState: s.connections.noteState,
	}
	defer func() {
		grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
		defer cancel()
		_ = server.Shutdown(grace) // those that have not finished by then are cut
		server.Close()
	}()
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(s.listener) }()
	for ticks := time.Tick(checkEvery); ; {
		for _, m := range s.models() {
			m.gauges.ask()
		}
		select {
		case <-ticks:
		case <-ctx.Done():
			return
		case err := <-failed:
			s.options.Log.Error("the HTTP listener is closed until the daemon restarts: "+err.Error(), logs.Event("http_error"))
			return
		}
	}
}

// withClients adds the clients' paths. Beside credentials they take any Host header, as a proxy may pass on its own.
func (s *Server) withClients(clients http.Handler) http.Handler {
	if s.options.Open {
		clients = withPolicy(s.requireLoopbackHost(clients))
	}
	rest := s.handler()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.URL.Path, "/v1/") {
			clients.ServeHTTP(w, r)
		} else {
			rest.ServeHTTP(w, r)
		}
	})
}

func (s *Server) handler() http.Handler {
	guarded := http.NewServeMux()
	guarded.HandleFunc("GET /metrics", s.metrics)
	guarded.Handle("GET /page.json", gzhttp.GzipHandler(http.HandlerFunc(s.pageData)))
	guarded.Handle("GET /clients.json", gzhttp.GzipHandler(http.HandlerFunc(s.findClients)))
	guarded.Handle("GET /", pageFiles())

	all := http.NewServeMux()
	all.Handle("GET /healthz", probe(s.health))
	all.Handle("GET /readyz", probe(s.readiness))
	all.Handle("/", s.authorise(guarded))
	return withPolicy(s.requireLoopbackHost(all))
}
