package mqtt

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"

	"github.com/robustgd/robustgd/internal/jsonx"
)

// upstream is the NATS side of a session. It does without nats.go, which would queue messages for a slow device
// itself, each subscription apart. Here they stay in order, in the broker, which bounds them in bytes.
type upstream struct {
	conn net.Conn
	in   *bufio.Reader
	// pongs says, for each PING, whether the server took everything since the one before. It closes with the connection.
	pongs chan bool
}

var errLogin = errors.New("wrong user name or password")

func newUpstream(conn net.Conn) *upstream {
	return &upstream{conn: conn, in: bufio.NewReader(conn), pongs: make(chan bool, 1)}
}

// logIn needs receive to be running. It returns errLogin unless the server keeps the connection.
// The connection is named after the address of the device, so that the broker can find its socket.
func (u *upstream) logIn(user, password string, device net.Addr) error {
	// The server may hang up before it has read it all, and confirm then fails.
	_ = u.send("CONNECT %s\r\n", jsonx.Marshal(map[string]any{
		"user": user, "pass": password, "name": device.String(), "verbose": false,
	}))
	if ok, _ := u.confirm(); !ok {
		return errLogin
	}
	return nil
}

// send writes once, so that the two goroutines of a session never interleave.
func (u *upstream) send(format string, args ...any) error {
	_, err := fmt.Fprintf(u.conn, format, args...)
	return err
}

func (u *upstream) publish(subject string, payload []byte) error {
	return u.send("PUB %s %d\r\n%s\r\n", subject, len(payload), payload)
}

func (u *upstream) subscribe(s subscription) error { return u.send("SUB %s %s\r\n", s.subject, s.id) }

func (u *upstream) unsubscribe(s subscription) error { return u.send("UNSUB %s\r\n", s.id) }

// confirm waits until the server has acted on all that was sent, and reports whether it refused nothing
// since the last call.
func (u *upstream) confirm() (bool, error) {
	if err := u.send("PING\r\n"); err != nil {
		return false, err
	}
	ok, open := <-u.pongs
	if !open {
		return false, io.ErrClosedPipe
	}
	return ok, nil
}

// receive hands each message to deliver, until either fails.
func (u *upstream) receive(deliver func(subject string, payload []byte) error) error {
	defer close(u.pongs)
	for refused := false; ; {
		line, err := u.in.ReadBytes('\n')
		if err != nil {
			return err
		}
		switch fields := bytes.Fields(line); string(fields[0]) {
		case "MSG": // subject, subscription, perhaps a reply-to, size
			err = u.receiveMessage(string(fields[1]), string(fields[len(fields)-1]), deliver)
		case "PING":
			err = u.send("PONG\r\n")
		case "PONG":
			u.pongs <- !refused
			refused = false
		case "-ERR": // the server logs the cause itself
			refused = true
		}
		if err != nil {
			return err
		}
	}
}

func (u *upstream) receiveMessage(subject, digits string, deliver func(string, []byte) error) error {
	size, err := strconv.Atoi(digits)
	if err != nil {
		return err
	}
	payload := make([]byte, size+len("\r\n"))
	if _, err := io.ReadFull(u.in, payload); err != nil {
		return err
	}
	return deliver(subject, payload[:size])
}
