package mqtt

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
	"sync"
	"time"

	"github.com/robustgd/robustgd/internal/jsonx"
)

// upstream is the NATS side of a session. It does without nats.go, which would queue messages for a slow device
// itself, each subscription apart. Here they stay in order, in the broker, which bounds them in bytes.
type upstream struct {
	conn net.Conn
	in   *bufio.Reader

	reading sync.Mutex
	ahead   []byte // what keepAlive has read

	// pongs says, for each PING, whether the server took everything since the one before. It closes with the connection.
	pongs chan bool
}

var errLogin = errors.New("wrong user name or password")

func newUpstream(conn net.Conn) *upstream {
	u := &upstream{conn: conn, pongs: make(chan bool, 1)}
	u.in = bufio.NewReader(u)
	return u
}

func (u *upstream) Read(p []byte) (int, error) {
	u.reading.Lock()
	defer u.reading.Unlock()
	if len(u.ahead) == 0 {
		return u.conn.Read(p)
	}
	n := copy(p, u.ahead)
	u.ahead = u.ahead[n:]
	return n, nil
}

// keepAlive keeps the server from closing a connection whose device is slow, which is for the gateway to judge.
// The server gives up once a whole write deadline has moved no byte, or when its pings, which wait behind the
// backlog, go unanswered. So this answers in advance, and takes one byte unless receive is reading.
func (u *upstream) keepAlive() error {
	if u.reading.TryLock() {
		// Receive meets any error but the timeout too.
		var next [1]byte
		_ = u.conn.SetReadDeadline(time.Now().Add(100 * time.Millisecond))
		n, _ := u.conn.Read(next[:])
		_ = u.conn.SetReadDeadline(time.Time{})
		u.ahead = append(u.ahead, next[:n]...)
		u.reading.Unlock()
	}
	return u.awaitProcessed()
}

// awaitProcessed returns once the server has acted on all that was sent, without waiting for the backlog as confirm does.
// A PONG has no other effect than a sign of life, and the pipe takes it only when the server reads again.
func (u *upstream) awaitProcessed() error { return u.send("PONG\r\n") }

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
