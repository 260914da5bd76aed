// Package shaper is a TCP proxy on loopback that behaves like a real link, for tests and benchmarks.
// It limits the rate, adds delay, and can hold back, lose, damage and cut what passes.
package shaper

import (
	"context"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// Shape describes a link, which is alike in both directions. The zero value is as fast as loopback.
type Shape struct {
	Mbits float64       // a second, shared by the link's connections; 0 for no limit
	RTT   time.Duration // half of it is added each way
}

// Link forwards the connections that it accepts to one target.
type Link struct {
	Up, Down Direction // towards the target, and back
	Accepted atomic.Int64
	Open     atomic.Int64 // connections that have not ended yet

	listener net.Listener
	running  sync.WaitGroup

	mu     sync.Mutex
	target string          // empty during an outage
	era    context.Context // of the connections since the last cut
	endEra context.CancelFunc
}

// Listen starts a link to the target, a host and port, on a free port.
func Listen(target string, shape Shape) (*Link, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	l := &Link{listener: listener, target: target, Up: Direction{shape: shape}, Down: Direction{shape: shape}}
	l.era, l.endEra = context.WithCancel(context.Background())
	l.running.Go(func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			l.running.Go(func() { l.serve(near) })
		}
	})
	return l, nil
}

// Address returns the host and port to dial.
func (l *Link) Address() string { return l.listener.Addr().String() }

// Cut breaks every connection, and loses what is under way.
func (l *Link) Cut() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.endEra()
	l.era, l.endEra = context.WithCancel(context.Background())
}

// Redirect cuts the link, and leads new connections to another target. With none, it turns them away.
func (l *Link) Redirect(target string) {
	l.mu.Lock()
	l.target = target
	l.mu.Unlock()
	l.Cut()
}

// Close cuts the link for good, and waits for its goroutines.
func (l *Link) Close() {
	l.listener.Close()
	l.Redirect("")
	l.running.Wait()
}

func (l *Link) serve(near net.Conn) {
	defer near.Close()
	l.mu.Lock()
	target, era := l.target, l.era
	l.mu.Unlock()
	if target == "" {
		return
	}
	far, err := new(net.Dialer).DialContext(era, "tcp", target)
	if err != nil {
		return
	}
	l.Accepted.Add(1)
	l.Open.Add(1)
	defer l.Open.Add(-1)
	ctx, cut := context.WithCancel(era)
	defer cut()
	context.AfterFunc(ctx, func() {
		_ = near.(*net.TCPConn).CloseWrite() // Close alone tells the peer nothing while a child that is starting shares the socket
		near.Close()
		far.Close()
	})
	var directions sync.WaitGroup
	directions.Go(func() { l.Up.carry(ctx, cut, far.(*net.TCPConn), near.(*net.TCPConn)) })
	directions.Go(func() { l.Down.carry(ctx, cut, near.(*net.TCPConn), far.(*net.TCPConn)) })
	directions.Wait()
}
