package client

import (
	"bufio"
	"context"
	"errors"
	"net"
	"net/http"
	"os"
	"strconv"
	"time"
)

const (
	// stallTimeout ends a transfer that has stopped moving. The daemon answers every wait well within it.
	stallTimeout = time.Minute
	// writeBytes go out under one deadline, so a link needs about 4 KB/s. A large request goes out in quarters,
	// since [pieceSize] makes one only after a piece of a quarter its size has taken under a second.
	writeBytes = 256 << 10
	// A round of a small model takes one write and one read.
	bufferBytes = 16 << 10
	// glance is the shortest wait in which Go is sure to look at a socket.
	glance = time.Millisecond
)

// httpConn is an HTTP/1.1 connection on which sending a request and reading its response are separate calls, both on
// the user's goroutine. So a gradient can be sent now, and the parameters that answer it be read later, straight into place.
type httpConn struct {
	server *httpServer
	conn   net.Conn
	in     *bufio.Reader
	head   []byte // room for the start of a request
	close  func()

	usedAt  time.Time // when the last request was sent, or its response ended
	waiting bool      // arrived has set the deadline
}

// dialHTTP returns a connection that closes when life ends.
func dialHTTP(ctx, life context.Context, server *httpServer) (*httpConn, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(life, cancel)()
	conn, tcp, err := server.dial(ctx)
	if err != nil {
		return nil, err
	}
	c := &httpConn{server: server, conn: conn}
	c.in = bufio.NewReaderSize(c, bufferBytes)
	stop := context.AfterFunc(life, func() { tcp.Close() })
	c.close = func() {
		stop()
		tcp.Close()
	}
	return c, nil
}

func (c *httpConn) Read(p []byte) (int, error) {
	if !c.waiting {
		_ = c.conn.SetReadDeadline(time.Now().Add(stallTimeout)) // it fails only where the read will
	}
	return c.conn.Read(p)
}

// write sends up to most bytes at a time. It joins small parts to their neighbours, since each packet of its own would wake the server.
func (c *httpConn) write(parts [][]byte, most int) (err error) {
	for len(parts) > 0 && err == nil {
		var batch net.Buffers
		for room := most; room > 0 && len(parts) > 0; {
			n := min(len(parts[0]), room)
			batch, room = append(batch, parts[0][:n]), room-n
			if parts[0] = parts[0][n:]; len(parts[0]) == 0 {
				parts = parts[1:]
			}
		}
		_ = c.conn.SetWriteDeadline(time.Now().Add(stallTimeout))
		_, err = batch.WriteTo(c.conn)
	}
	return err
}

// httpRequest is a POST if it has a body, and otherwise a GET.
type httpRequest struct {
	target string // what follows /v1/MODEL/
	body   [][]byte
	from   int // the first byte wanted of the response
}

func (c *httpConn) send(ctx context.Context, r httpRequest) error {
	defer context.AfterFunc(ctx, c.close)()
	method, headers, length := "GET ", "", 0
	for _, part := range r.body {
		length += len(part)
	}
	switch {
	case r.body != nil:
		method, headers = "POST ", "Content-Type: application/octet-stream\r\nContent-Length: "+strconv.Itoa(length)+"\r\n"
	case r.from > 0:
		headers = "Range: bytes=" + strconv.Itoa(r.from) + "-\r\n"
	}
	c.head = c.head[:0]
	for _, text := range []string{method, c.server.prefix, r.target, " HTTP/1.1\r\n", c.server.headers, headers, "\r\n"} {
		c.head = append(c.head, text...)
	}
	body := r.body
	for ; len(body) > 0 && len(c.head)+len(body[0]) <= bufferBytes; body = body[1:] { // TLS would make a record of each part
		c.head = append(c.head, body[0]...)
	}
	err := c.write(append([][]byte{c.head}, body...), max(writeBytes, length/4))
	c.usedAt = time.Now()
	return err
}

// arrived waits until a response begins or the connection breaks, and reports whether either happened.
// If the patience or ctx ends first, the connection stays usable.
func (c *httpConn) arrived(ctx context.Context, patience time.Duration) bool {
	_ = c.conn.SetReadDeadline(time.Now().Add(patience))
	defer context.AfterFunc(ctx, func() { _ = c.conn.SetReadDeadline(time.Now()) })()
	c.waiting = true
	_, err := c.in.Peek(1)
	c.waiting = false
	return !errors.Is(err, os.ErrDeadlineExceeded)
}

// response skips the informational responses that a proxy may send first.
func (c *httpConn) response() (*http.Response, error) {
	for {
		response, err := http.ReadResponse(c.in, nil)
		if err != nil || response.StatusCode >= http.StatusOK {
			return response, err
		}
	}
}
