package cluster_test

import (
	"net"
	"strings"
	"sync"
	"testing"
)

// proxy stands between one daemon and every server. While a direction is locked, its bytes are held back.
type proxy struct {
	url      string
	up, down sync.RWMutex

	mu    sync.Mutex
	conns []net.Conn
}

func startProxy(t testing.TB, to servers) *proxy {
	p := &proxy{}
	var addresses []string
	for _, n := range to {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		must(t, err)
		t.Cleanup(func() { listener.Close() })
		addresses = append(addresses, listener.Addr().String())
		go p.accept(listener, n.address)
	}
	t.Cleanup(p.reset)
	p.url = strings.Join(addresses, ",")
	return p
}

func (p *proxy) accept(listener net.Listener, target string) {
	for {
		near, err := listener.Accept()
		if err != nil {
			return
		}
		far, err := net.Dial("tcp", target)
		if err != nil {
			near.Close()
			continue
		}
		p.mu.Lock()
		p.conns = append(p.conns, near, far)
		p.mu.Unlock()
		go relay(far, near, &p.up)
		go relay(near, far, &p.down)
	}
}

func relay(to, from net.Conn, gate *sync.RWMutex) {
	defer to.Close()
	for buffer := make([]byte, 64<<10); ; {
		n, err := from.Read(buffer)
		gate.RLock()
		gate.RUnlock() //nolint:staticcheck // it only waits for the gate to open
		if _, failed := to.Write(buffer[:n]); err != nil || failed != nil {
			return
		}
	}
}

// reset drops every connection, with what was held back.
func (p *proxy) reset() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, conn := range p.conns {
		conn.Close()
	}
	p.conns = nil
}
