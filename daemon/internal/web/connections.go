package web

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"sync"
)

// connections bounds the open connections. When there are too many it closes one that serves no client's request,
// strangers' first, so that connections which only linger keep nobody out.
type connections struct {
	limit func() int

	mu    sync.Mutex
	open  map[net.Conn]*connection
	clock uint64 // counts events, to order the connections by
}

type connection struct {
	socket   *batchingConn
	openedAt uint64
	usedAt   uint64
	loggedIn bool // a client has, at some time
	serving  bool
}

type connectionKey struct{}

// accept is the server's ConnContext.
func (c *connections) accept(ctx context.Context, conn net.Conn) context.Context {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.clock++
	fresh := &connection{socket: socketOf(conn), openedAt: c.clock, usedAt: c.clock}
	if len(c.open) < c.limit() || c.evict() {
		c.open[conn] = fresh
	} else {
		fresh.socket.Close()
	}
	return context.WithValue(ctx, connectionKey{}, fresh)
}

func (c *connections) evict() bool {
	var victim net.Conn
	var worst *connection
	for conn, k := range c.open {
		if !k.serving && (worst == nil || k.goesBefore(worst)) {
			victim, worst = conn, k
		}
	}
	if victim != nil {
		worst.socket.Close()
		delete(c.open, victim)
	}
	return victim != nil
}

func (k *connection) goesBefore(other *connection) bool {
	if k.loggedIn != other.loggedIn {
		return other.loggedIn
	}
	return k.usedAt < other.usedAt
}

// socketOf returns what lies beneath TLS. Closing that skips a farewell which can block.
func socketOf(conn net.Conn) *batchingConn {
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn()
	}
	return conn.(*batchingConn)
}

// noteState is the server's ConnState.
func (c *connections) noteState(conn net.Conn, state http.ConnState) {
	if state == http.StateClosed {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.open, conn)
	}
}

// Serial returns a number for a request's connection, which is higher for a newer one.
func (s *Server) Serial(ctx context.Context) uint64 {
	return ctx.Value(connectionKey{}).(*connection).openedAt
}

// Admit keeps the connection of a client's request open until done is called.
func (s *Server) Admit(ctx context.Context) (done func()) {
	c, k := &s.connections, ctx.Value(connectionKey{}).(*connection)
	mark := func(serving bool) {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.clock++
		k.usedAt, k.loggedIn, k.serving = c.clock, true, serving
	}
	mark(true)
	return func() { mark(false) }
}
