package httpapi_test

import (
	"bufio"
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/robustgd/robustgd/internal/daemontest"
	"github.com/robustgd/robustgd/internal/must"
	"github.com/robustgd/robustgd/refusal"
	"github.com/robustgd/robustgd/transport"
)

// large is a size whose frames go straight into their slots, and are written in several pieces.
const large = 200_000

// start runs a model m whose step subtracts the mean of so many gradients.
func start(t *testing.T, natsKeys string, size, clients int) *daemontest.Daemon {
	return daemontest.Start(t, fmt.Sprintf("[nats]\n%s\n[http]\nlisten = '127.0.0.1:0'\n[model.m]\nsize = %d\nclients = %d\nmin_clients = %[3]d\n"+
		"aggregator = 'mean'\noptimizer = {method = 'gd', eta = 1}\n", natsKeys, size, clients))
}

// user sends requests for the model m.
type user struct {
	transport.Credentials
	t      *testing.T
	client *http.Client
}

func enrol(t *testing.T, d *daemontest.Daemon, name string, role transport.Role, models ...string) user {
	u := user{d.Enrol(name, role, models...), t, &http.Client{Transport: &http.Transport{}}}
	t.Cleanup(u.client.CloseIdleConnections)
	return u
}

type response struct {
	*http.Response
	t    *testing.T
	body []byte
}

// do posts a body, or gets if there is none. headers are names and values.
func (u user) do(path string, body []byte, headers ...string) response {
	u.t.Helper()
	method := http.MethodGet
	if body != nil {
		method = http.MethodPost
	}
	r, err := http.NewRequestWithContext(u.t.Context(), method, u.HTTP+"/v1/m/"+path, bytes.NewReader(body))
	must.OK(u.t, err)
	if u.User != "" {
		r.SetBasicAuth(u.User, u.Password)
	}
	for header := range slices.Chunk(headers, 2) {
		r.Header.Set(header[0], header[1])
	}
	if host := r.Header.Get("Host"); host != "" {
		r.Host = host
	}
	answer, err := u.client.Do(r)
	must.OK(u.t, err)
	defer answer.Body.Close()
	data, err := io.ReadAll(answer.Body)
	must.OK(u.t, err)
	return response{answer, u.t, data}
}

// later is do in the background.
func (u user) later(path string, body []byte) <-chan response {
	answered := make(chan response, 1)
	go func() {
		defer close(answered)
		answered <- u.do(path, body)
	}()
	return answered
}

// begin sends a request with only the first bytes of its body, on a connection of its own.
func (u user) begin(line string, body []byte, sent int) net.Conn {
	return u.beginOn(u.dial(), line, body, sent)
}

func (u user) dial() net.Conn {
	conn, err := net.Dial("tcp", strings.TrimPrefix(u.HTTP, "http://"))
	must.OK(u.t, err)
	u.t.Cleanup(func() { conn.Close() })
	return conn
}

func (u user) beginOn(conn net.Conn, line string, body []byte, sent int) net.Conn {
	_, err := fmt.Fprintf(conn, "%s HTTP/1.1\r\nHost: localhost\r\nAuthorization: Basic %s\r\nContent-Length: %d\r\n\r\n%s",
		line, base64.StdEncoding.EncodeToString([]byte(u.User+":"+u.Password)), len(body), body[:sent])
	must.OK(u.t, err)
	return conn
}

// finish reads the response to begin.
func (u user) finish(conn net.Conn) (response, error) {
	answer, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		return response{}, err
	}
	defer answer.Body.Close()
	data, err := io.ReadAll(answer.Body)
	return response{answer, u.t, data}, err
}

// expect checks a status and a refusal's code, which is "" for an acknowledgement.
func (r response) expect(status int, code refusal.Code) (a transport.Answer) {
	r.t.Helper()
	if err := json.Unmarshal(r.body, &a); err != nil || r.StatusCode != status || a.Code != code || a.OK != (code == "") {
		r.t.Fatalf("got %d %.300q, want %d %q", r.StatusCode, r.body, status, code)
	}
	return a
}

// expectParams checks for a whole frame whose values are all the same.
func (r response) expectParams(round uint64, value float32) {
	r.t.Helper()
	f, why := transport.ParseFrame(r.body)
	if why != nil || f.Round != round || len(f.Values) != f.Total || slices.ContainsFunc(f.Values, func(v float32) bool { return v != value }) {
		r.t.Fatalf("got %d %.100q (%v), want round %d with %v", r.StatusCode, r.body, why, round, value)
	}
}

// frame returns the values from offset to end of a gradient whose values are all the same.
func frame(round uint64, size, offset, end int, value float32) []byte {
	return transport.Frame{Round: round, Total: size, Offset: offset, Values: slices.Repeat([]float32{value}, end-offset)}.Append(nil)
}

func whole(round uint64, size int, value float32) []byte { return frame(round, size, 0, size, value) }

func awaitClient(t *testing.T, d *daemontest.Daemon, name string) {
	daemontest.Eventually(t, name+" is known", func() bool {
		_, known := d.Status("m").Clients[name]
		return known
	})
}

func awaitGradients(t *testing.T, d *daemontest.Daemon, count int) {
	daemontest.Eventually(t, "the gradients are in", func() bool { return d.Status("m").Have == count })
}

// isAnswered reports whether the daemon has sent something on a connection, or has closed it. It may take a byte.
func isAnswered(conn net.Conn) bool {
	_ = conn.SetReadDeadline(time.Now().Add(20 * time.Millisecond))
	_, err := conn.Read(make([]byte, 1))
	_ = conn.SetReadDeadline(time.Time{})
	return !errors.Is(err, os.ErrDeadlineExceeded)
}
