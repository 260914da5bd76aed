package natsbus

import (
	"context"
	"net"
)

// dialer gives up on servers that have not said anything yet, once the daemon is stopping. nats.go holds a
// connection's lock while it waits for a greeting, so a silent server would hold up every step of the stop.
type dialer struct{ serving context.Context }

// Dial implements [nats.CustomDialer].
func (d dialer) Dial(network, address string) (net.Conn, error) {
	conn, err := (&net.Dialer{Timeout: flushTimeout}).DialContext(d.serving, network, address)
	if err != nil {
		return nil, err
	}
	return &ungreeted{Conn: conn, serving: d.serving}, nil
}

// ungreeted is a connection whose first read ends with the daemon.
type ungreeted struct {
	net.Conn
	serving context.Context
	greeted bool
}

func (c *ungreeted) Read(p []byte) (int, error) {
	if !c.greeted {
		c.greeted = true
		defer context.AfterFunc(c.serving, func() { c.Close() })()
	}
	return c.Conn.Read(p)
}
