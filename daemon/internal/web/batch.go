package web

import (
	"context"
	"net"
	"sync"
)

// batchBytes holds two records of TLS.
const batchBytes = 36 << 10

var batches = sync.Pool{New: func() any { return new([batchBytes]byte) }}

// batchingListener gives each connection the means to join writes.
type batchingListener struct{ *net.TCPListener }

func (l batchingListener) Accept() (net.Conn, error) {
	conn, err := l.AcceptTCP()
	if err != nil {
		return nil, err
	}
	return &batchingConn{TCPConn: conn}, nil
}

// batchingConn can join small writes. net/http splits a response after 4 KiB, and TLS every 16 KiB. Each part would
// cost a system call, and wake the client.
type batchingConn struct {
	*net.TCPConn

	mu   sync.Mutex
	held []byte // nil outside a batch
}

func (c *batchingConn) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.held != nil && len(c.held)+len(p) <= batchBytes:
		c.held = append(c.held, p...)
		return len(p), nil
	case len(c.held) == 0:
		return c.TCPConn.Write(p)
	}
	n, err := (&net.Buffers{c.held, p}).WriteTo(c.TCPConn)
	written := max(int(n)-len(c.held), 0)
	c.held = c.held[:0]
	return written, err
}

// Batch joins the writes on a request's connection until flush is called.
func (s *Server) Batch(ctx context.Context) (flush func()) {
	c, buffer := ctx.Value(connectionKey{}).(*connection).socket, batches.Get().(*[batchBytes]byte)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.held = buffer[:0]
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if len(c.held) > 0 {
			if _, err := c.TCPConn.Write(c.held); err != nil {
				c.Close() // the server takes the response for sent, and would keep the connection
			}
		}
		c.held = nil
		batches.Put(buffer)
	}
}
