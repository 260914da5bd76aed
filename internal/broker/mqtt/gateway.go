// Package mqtt lets MQTT 3.1 and 3.1.1 devices use the embedded broker.
//
// Each device gets a NATS connection inside the process, logged in with the device's own user name and password.
// So permissions, revocation and the limits on slow readers are the broker's, and are the same for both protocols.
//
// Nothing outlives a connection: there are no sessions, retained messages or wills, and client ids mean nothing.
// That is why nats-server's own MQTT listener is not used. It needs JetStream, writes to disk at every connect,
// stores what clients ask it to, and lets any user evict another by taking its client id.
package mqtt

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"syscall"
	"time"

	"go.uber.org/zap"
)

// Options configure a [Gateway].
type Options struct {
	Listen string      // host and port; port 0 picks a free one
	TLS    *tls.Config // nil for none
	// Dial opens a connection to the NATS server.
	Dial             func() (net.Conn, error)
	MaxPayload       int
	HandshakeTimeout time.Duration
	// Heartbeat must be well below the server's write deadline and ping interval.
	Heartbeat time.Duration
	Log       *zap.Logger // devices can cause any number of lines, so throttle it
}

// Gateway is a running MQTT listener.
type Gateway struct {
	options  Options
	listener net.Listener
	cancel   context.CancelFunc
	running  sync.WaitGroup
}

// Start returns once the gateway is listening.
func Start(o Options) (*Gateway, error) {
	listener, err := net.Listen("tcp", o.Listen)
	if err != nil {
		return nil, fmt.Errorf("the MQTT listener cannot start: %w", err)
	}
	o.Log = o.Log.With(zap.String("event", "mqtt"))
	ctx, cancel := context.WithCancel(context.Background())
	g := &Gateway{options: o, listener: listener, cancel: cancel}
	g.running.Go(func() { g.accept(ctx) })
	return g, nil
}

// Addr returns the address that the gateway really listens on.
func (g *Gateway) Addr() *net.TCPAddr { return g.listener.Addr().(*net.TCPAddr) }

// Stop closes every connection, and waits until they have ended.
func (g *Gateway) Stop() {
	g.cancel()
	g.listener.Close()
	g.running.Wait()
}

func (g *Gateway) accept(ctx context.Context) {
	for {
		socket, err := g.listener.Accept()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil: // out of file descriptors, most likely, which passes
			g.options.Log.Warn("accepting an MQTT connection: " + err.Error())
			time.Sleep(100 * time.Millisecond)
		default:
			g.running.Go(func() { g.serve(ctx, socket) })
		}
	}
}

func (g *Gateway) serve(ctx context.Context, socket net.Conn) {
	defer context.AfterFunc(ctx, func() { socket.Close() })()
	s := &session{options: &g.options, device: newDevice(socket, g.options.TLS)}
	defer socket.Close()
	if err := s.run(); err != nil && !isHangUp(err) {
		s.warn("closed: %v", err)
	}
}

// isHangUp reports whether one side simply went away, which is how many sensors go to sleep.
func isHangUp(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrClosedPipe) || errors.Is(err, net.ErrClosed) ||
		errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)
}
