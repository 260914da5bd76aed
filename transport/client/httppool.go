package client

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/robustgd/robustgd/transport"
)

// A server may close a connection that has been idle for longer than this, so it is looked at before its next use.
const surelyOpen = time.Second

// httpPool makes requests to one of a model's servers, and moves on to the next when that one fails.
// It tells the daemon's responses from a proxy's.
type httpPool struct {
	*session
	life    context.Context // its end closes every connection
	servers []*httpServer   // the first is in use
	idle    []*httpConn
	down    bool // the last request failed
}

// httpReply is what the daemon answered: a frame, JSON, or neither if a wait was over.
type httpReply struct {
	json  []byte
	frame *httpBody // which must be closed
}

// httpBody is a response's body. Closing it keeps the connection for another request, if all has been read.
type httpBody struct {
	*http.Response
	pool   *httpPool
	conn   *httpConn
	ended  bool
	detach func() bool // from the context
}

func (b *httpBody) Read(p []byte) (int, error) {
	n, err := b.Body.Read(p)
	b.ended = errors.Is(err, io.EOF)
	return n, err
}

func (b *httpBody) close() {
	if b.detach() && b.ended && !b.Close {
		b.conn.usedAt = time.Now()
		b.pool.idle = append(b.pool.idle, b.conn)
	} else {
		b.conn.close()
	}
}

func (p *httpPool) do(ctx context.Context, r httpRequest) (httpReply, error) {
	conn, err := p.start(ctx, r)
	if err != nil {
		return httpReply{}, err
	}
	return p.finish(ctx, conn)
}

// start sends a request, and returns the connection on which its response will come.
func (p *httpPool) start(ctx context.Context, r httpRequest) (*httpConn, error) {
	conn, err := p.connection(ctx)
	if err != nil {
		p.distrust(err)
		return nil, p.failed(ctx, "cannot reach the daemon; still trying", err)
	}
	// A server that refuses a body may answer and hang up before it has read it all. Other failures show in finish too.
	if err := conn.send(ctx, r); err != nil && !conn.arrived(ctx, glance) {
		conn.close()
	}
	return conn, nil
}

func (p *httpPool) connection(ctx context.Context) (*httpConn, error) {
	for len(p.idle) > 0 {
		conn := p.idle[len(p.idle)-1]
		p.idle = p.idle[:len(p.idle)-1]
		if conn.server == p.servers[0] && (time.Since(conn.usedAt) < surelyOpen || !conn.arrived(ctx, glance)) {
			return conn, nil
		}
		conn.close()
	}
	return dialHTTP(ctx, p.life, p.servers[0])
}

// finish reads the response to what start sent.
func (p *httpPool) finish(ctx context.Context, conn *httpConn) (httpReply, error) {
	body := &httpBody{pool: p, conn: conn, detach: context.AfterFunc(ctx, conn.close)}
	var err error
	if body.Response, err = conn.response(); err != nil { //nolint:bodyclose // httpBody.close does
		body.close()
		return httpReply{}, p.broken(ctx, err)
	}
	status := body.StatusCode
	if status < http.StatusMultipleChoices && body.Header.Get("Content-Type") == "application/octet-stream" {
		p.answered()
		return httpReply{frame: body}, nil
	}

	const longestJSON = 64 << 20 // a list of half a million tensors
	data, err := io.ReadAll(io.LimitReader(body, longestJSON))
	body.close()
	switch {
	case err != nil:
		return httpReply{}, p.broken(ctx, err)
	case status == http.StatusUnauthorized:
		p.loginRefused()
		return httpReply{}, errLost
	case status == http.StatusNoContent:
		data = nil
	case bytes.Contains(data, []byte("HTTP request to an HTTPS server")): // net/http's words
		p.fail(fmt.Errorf("%s speaks HTTPS: begin the URL with https://", conn.server.url.Host))
		return httpReply{}, p.stopped(ctx)
	case !isDaemons(data):
		return httpReply{}, p.failed(ctx, "cannot reach the daemon behind its proxy; still trying", &statusError{conn.server.url.String(), status})
	case status == http.StatusForbidden:
		p.fail(fmt.Errorf("%w: they are for another model, name or role: %w", ErrPermission, p.readRefusal(data)))
		return httpReply{}, p.stopped(ctx)
	case status == http.StatusServiceUnavailable: // another daemon may lead the model
		p.nextServer()
	}
	p.answered()
	return httpReply{json: data}, nil
}

func (p *httpPool) answered() {
	if p.down {
		p.connected(p.servers[0].url.String())
	}
	p.down = false
	p.failedLogins.Store(0)
	p.observe(Unreachable, nil)
}

// errBroken is the errLost of a request that had begun.
var errBroken = errors.New("lost the connection")

func (p *httpPool) broken(ctx context.Context, err error) error {
	return p.failed(ctx, "lost the connection; reconnecting", fmt.Errorf("%w: %w", errBroken, err))
}

// failed returns errLost, unless trying again cannot help.
func (p *httpPool) failed(ctx context.Context, message string, cause error) error {
	if err := p.stopped(ctx); err != nil {
		return err
	}
	if status, ok := errors.AsType[*statusError](cause); ok && !status.passes() {
		return fmt.Errorf("no robustgd daemon answers: %w", cause)
	}
	for _, conn := range p.idle { // they have probably broken too
		conn.close()
	}
	p.idle, p.down = nil, true
	p.nextServer()
	p.unreachable(message, cause)
	return fmt.Errorf("%w: %w", errLost, cause)
}

func (p *httpPool) nextServer() { p.servers = append(p.servers[1:], p.servers[0]) }

// discardFrame closes a frame that is not wanted. If it was of one value, the connection is kept.
func (r httpReply) discardFrame() {
	if r.frame != nil {
		_, _ = io.CopyN(io.Discard, r.frame, 2*transport.FrameOverhead)
		r.frame.close()
	}
}
