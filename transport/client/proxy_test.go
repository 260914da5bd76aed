package client_test

import (
	"context"
	"net"
	"net/url"
	"sync"
	"sync/atomic"
	"testing"

	"golang.org/x/time/rate"

	"github.com/robustgd/robustgd/transport"
)

// proxy stands between one client and a daemon. It counts bytes, and can throttle, damage, cut and redirect them.
type proxy struct {
	creds    transport.Credentials // lead through the proxy
	up, down direction
	accepted atomic.Int64

	mu     sync.Mutex
	target string
	conns  []net.Conn
}

type direction struct {
	limiter *rate.Limiter
	bytes   atomic.Int64
	flipAt  atomic.Int64 // flip a bit of this byte, unless 0
	cutAt   atomic.Int64 // cut the connection at this byte, unless 0
}

const proxyChunk = 8 << 10

func newProxy(t *testing.T, creds transport.Credentials, bytesPerSecond rate.Limit) *proxy {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	p := &proxy{creds: creds}
	p.creds.URL = "nats://" + listener.Addr().String()
	p.up.limiter, p.down.limiter = rate.NewLimiter(bytesPerSecond, proxyChunk), rate.NewLimiter(bytesPerSecond, proxyChunk)
	p.redirect(t, creds.URL)
	t.Cleanup(func() { listener.Close(); p.cut() })
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			p.serve(t.Context(), near)
		}
	}()
	return p
}

func (p *proxy) serve(ctx context.Context, near net.Conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	far, err := net.Dial("tcp", p.target)
	if err != nil {
		near.Close()
		return
	}
	p.accepted.Add(1)
	p.conns = append(p.conns, near, far)
	go p.up.carry(ctx, far, near)
	go p.down.carry(ctx, near, far)
}

func (d *direction) carry(ctx context.Context, to, from net.Conn) {
	defer to.Close()
	defer from.Close()
	for buffer := make([]byte, proxyChunk); ; {
		n, err := from.Read(buffer)
		if err != nil || d.limiter.WaitN(ctx, n) != nil {
			return
		}
		end := d.bytes.Add(int64(n))
		start := end - int64(n)
		if at := d.flipAt.Load(); at > start && at <= end {
			buffer[at-start-1] ^= 1
		}
		if at := d.cutAt.Load(); at > start && at <= end {
			return
		}
		if _, err := to.Write(buffer[:n]); err != nil {
			return
		}
	}
}

// redirect cuts the client off, and sends it to another daemon when it comes back.
func (p *proxy) redirect(t *testing.T, daemonURL string) {
	t.Helper()
	u, err := url.Parse(daemonURL)
	check(t, err)
	p.mu.Lock()
	p.target = u.Host
	p.mu.Unlock()
	p.cut()
}

func (p *proxy) cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, conn := range p.conns {
		conn.Close()
	}
	p.conns = nil
}
