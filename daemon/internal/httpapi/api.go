// Package httpapi is the adapter for clients over HTTP, under /v1/. docs/protocol.md describes it.
package httpapi

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/robustgd/robustgd/daemon/internal/runner"
	"github.com/robustgd/robustgd/refusal"
	"github.com/robustgd/robustgd/transport"
)

const (
	// longestWait for the next round is well inside a proxy's timeout.
	longestWait = 25 * time.Second
	// stallLimit is how long a transfer may make no headway.
	stallLimit = time.Minute
	// floodPause delays the refusal of a client that is past its allowance.
	floodPause = 100 * time.Millisecond
	// maxRequests bounds what one client has under way. It leaves room for those on connections that have died.
	maxRequests = 8
)

// Users knows who may use which subject. A request may do what its user could do on NATS.
type Users interface {
	// Authorise returns nil if the user may publish on a subject, and else [ErrLogin], [ErrForbidden], or why that is not known.
	Authorise(user, password, subject string) error
	// Changes rises whenever a user that was authorised may no longer be.
	Changes() uint64
	// Observes reports whether a name is that of a user who reads parameters but sends no gradients.
	Observes(name string) bool
	// User returns the enrolment of a name, if the daemon keeps them.
	User(name string) (transport.Enrolment, bool)
}

// The verdicts of [Users.Authorise].
var (
	ErrLogin     = errors.New("this needs the user and password that `robustgd client add` prints")
	ErrForbidden = errors.New("this credential's name, role or models do not allow that")
)

// Listener has the connection behind a request's context.
type Listener interface {
	// Admit is told of each request that will be served, and returns what to call at its end.
	Admit(context.Context) (done func())
	// Batch joins the connection's writes until flush is called.
	Batch(context.Context) (flush func())
	// Serial is higher for a newer connection.
	Serial(context.Context) uint64
}

// Options configure the handler.
type Options struct {
	Models   runner.Directory
	Users    Users
	Listener Listener
	Log      *zap.Logger // for trouble that anyone who connects can cause
}

type api struct {
	Options
	buffered atomic.Int64 // bytes of large bodies that are held in memory

	mu      sync.Mutex
	clients map[clientKey]*client // those with a request under way
}

type clientKey struct{ model, name string }

// client is what one client has under way.
type client struct {
	requests int
	upload   *upload // the latest, until it ends
}

// Handler serves /v1/.
func Handler(o Options) http.Handler {
	a := &api{Options: o, clients: map[clientKey]*client{}}
	mux := http.NewServeMux()
	mux.Handle("GET /v1/{model}/info", a.route(transport.Info, (*request).info))
	mux.Handle("GET /v1/{model}/params", a.route(transport.Get, (*request).params))
	mux.Handle("POST /v1/{model}/grad", a.route(transport.Grad, (*request).gradient))
	mux.Handle("GET /v1/{model}/model", a.route(transport.Model, (*request).params))
	mux.Handle("POST /v1/{model}/report", a.route(transport.Report, (*request).report))
	mux.Handle("POST /v1/{model}/cohort", a.route(transport.Cohort, (*request).cohort))
	// An anonymous daemon must not take a gradient from a web page.
	return http.NewCrossOriginProtection().Handler(mux)
}

// route serves the requests that stand for one kind of message.
func (a *api) route(kind transport.Kind, serve func(*request)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		q := newRequest(a, w, r, kind)
		if !q.authorise() {
			return
		}
		var running bool
		if q.runner, running = a.Models.Find(q.key.model); !running {
			why, _ := a.Models.Absent(q.key.model)
			q.drain()
			q.refuse(why)
			return
		}
		why, _ := q.runner.Throttle(q.key.name)
		if why == nil {
			defer a.leave(q.key)
			q.client, why = a.enter(q.key)
		}
		if why != nil {
			time.Sleep(floodPause)
			q.refuse(why)
			return
		}
		// Only now, so that no client keeps more connections from being closed than it may have requests.
		defer a.Listener.Admit(r.Context())()
		serve(q)
	}
}

// enter counts a request, which must then leave. Readers without a name share no limit.
func (a *api) enter(key clientKey) (*client, *refusal.Error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	c := a.clients[key]
	if c == nil {
		c = &client{}
		a.clients[key] = c
	}
	c.requests++
	if c.requests > maxRequests && key.name != "" {
		return c, refusal.New(refusal.Busy, "%s has %d requests under way; try again", key.name, maxRequests)
	}
	return c, nil
}

func (a *api) leave(key clientKey) {
	a.mu.Lock()
	defer a.mu.Unlock()
	c := a.clients[key]
	c.requests--
	if c.requests == 0 {
		delete(a.clients, key)
	}
}
